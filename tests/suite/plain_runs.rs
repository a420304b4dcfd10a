//! The plain family of runs: reuse, growth and reallocation.

use std::cell::Cell;
use std::ptr::NonNull;

use segpool::{Pool, PoolConfig, UserAllocator};

use crate::model::source::{PLACEMENTS, Source};
use crate::support::{Fuse, offset, panic_text, scaled, take, watched};

const MIB: usize = 1 << 20;

/// Grows each of `runs` by a chunk at a time, in turns, and returns the chunks that were copied.
fn grow_in_turns(pool: &mut Pool<impl UserAllocator>, runs: usize, to: usize) -> usize {
    let runs = take_runs(pool, runs, 1);
    grow_among(pool, runs, to, |_| ())
}

/// The same for given runs of one chunk, with `traffic` before each round.
fn grow_among<A: UserAllocator>(
    pool: &mut Pool<A>,
    mut runs: Vec<NonNull<u8>>,
    to: usize,
    mut traffic: impl FnMut(&mut Pool<A>),
) -> usize {
    let mut copied = 0;
    for length in 1..to {
        traffic(pool);
        for run in &mut runs {
            // SAFETY: it is a run of `length`.
            let moved = unsafe { pool.realloc_run(*run, length, length + 1) }.unwrap();
            copied += usize::from(std::mem::replace(run, moved) != moved) * length;
        }
    }
    copied
}

fn take_runs(pool: &mut Pool<impl UserAllocator>, count: usize, n: usize) -> Vec<NonNull<u8>> {
    (0..count).map(|_| pool.malloc_run(n).unwrap()).collect()
}

#[test]
fn a_freed_run_serves_the_next_of_its_length() {
    let mut pool = Pool::with_sizes(16, 100, 0);
    let runs = take_runs(&mut pool, 5, 7);
    // SAFETY: each is freed once, and nothing is freed for 0.
    unsafe {
        pool.free_run(runs[1], 7);
        pool.free_run(runs[3], 7);
        pool.free_run(NonNull::dangling(), 0);
    }
    assert_eq!((pool.malloc_run(0), pool.stats().in_use), (None, 21));
    assert_eq!(take_runs(&mut pool, 2, 7), [runs[3], runs[1]]);
}

#[test]
fn a_limit_counts_only_the_blocks_that_must_stay() {
    let mut pool = Pool::with_config(PoolConfig::new(MIB).byte_limit(64 * MIB));
    let run = pool.malloc_run(30).unwrap();
    // SAFETY: it was just taken.
    unsafe { pool.free_run(run, 30) };
    let before = (pool.stats(), pool.next_size());
    for hopeless in [64, usize::MAX / MIB, usize::MAX] {
        assert_eq!(
            (
                pool.malloc_run(hopeless),
                pool.malloc_run_aligned(hopeless, 64)
            ),
            (None, None)
        );
    }
    assert_eq!(
        (pool.ordered_malloc_n(40), (pool.stats(), pool.next_size())),
        (None, before)
    );
    assert!(pool.malloc_run(40).is_some());
}

#[test]
fn growth_by_choice_leaves_a_quarter_of_the_limit() {
    for limit in (300..1500).step_by(100) {
        let mut pool = Pool::with_config(PoolConfig::new(64).next_size(300).chunk_limit(limit));
        for run in take_runs(&mut pool, 30, 10).into_iter().take(2) {
            // SAFETY: it was taken with that length.
            unsafe { pool.free_run(run, 10) };
        }
        assert!(pool.malloc_run(20).is_some());
        let capacity = pool.stats().capacity;
        assert!(
            capacity == 300 || capacity <= limit / 4 * 3,
            "{capacity} of {limit}"
        );
    }
}

#[test]
fn bad_alignments_and_overflowing_lengths_are_refused() {
    let mut pool = Pool::new(12);
    let run = pool.malloc_run(2).unwrap();
    for align in [0, 3, 1 << (usize::BITS - 1)] {
        assert_eq!(pool.malloc_run_aligned(1, align), None);
    }
    for new_n in [0, usize::MAX / 12 + 2, usize::MAX] {
        // SAFETY: it is still a run of 2.
        assert_eq!(unsafe { pool.realloc_run(run, 2, new_n) }, None);
    }
    assert_eq!(pool.stats().in_use, 2);
}

#[test]
fn a_run_grown_a_chunk_at_a_time_copies_and_holds_little() {
    for (max_size, to) in [(256, 1000), (0, 1000), (1, 543), (0, 33)] {
        let mut pool = Pool::with_sizes(4096, 32, max_size);
        assert!(grow_in_turns(&mut pool, 1, to) <= 2 * to);
        assert!(pool.stats().peak_bytes_held <= (4 * to + 32) * 4096);
    }
}

#[test]
fn runs_that_grow_in_turns_leave_each_other_room() {
    let to = scaled(10_000);
    for (runs, next_size) in [(2, 32), (2, 100 * to), (7, 32), (7, 100 * to)] {
        let copied = grow_in_turns(&mut Pool::with_sizes(8, next_size, 0), runs, to);
        assert!(copied <= 6 * runs * to, "{copied}");
    }
}

#[test]
fn other_allocations_do_not_keep_landing_behind_a_growing_run() {
    let to = scaled(3000);
    for (placement, n) in PLACEMENTS.into_iter().flat_map(|at| [(at, 1), (at, 3)]) {
        let config = PoolConfig::new(8).max_size(64);
        let mut pool = Pool::with_allocator(config, Source::new(placement));
        let run = take_runs(&mut pool, 1, 1);
        let copied = grow_among(&mut pool, run, to, |pool| _ = take_runs(pool, 1, n));
        let stats = pool.stats();
        assert!(copied <= 8 * to, "{copied}");
        assert!(stats.peak_bytes_held <= 6 * stats.bytes_in_use, "{stats:?}");
    }
}

#[test]
fn a_run_does_not_slide_down_for_each_chunk_freed_below_it() {
    let to = scaled(3000);
    let mut pool = Pool::with_sizes(8, to, 0);
    let mut stack = take(&mut pool, to);
    let run = stack.split_off(to - 1);
    // SAFETY: each is freed once.
    let pop = |pool: &mut Pool| unsafe { pool.free(stack.pop().unwrap()) };
    assert!(grow_among(&mut pool, run, to, pop) <= 4 * to);
}

#[test]
fn a_source_that_panics_leaves_the_run_and_the_pool_whole() {
    for calls in 0..3 {
        let config = PoolConfig::new(8).next_size(4).max_size(4);
        let fuse = Cell::new(Fuse::NEVER);
        let mut pool = Pool::with_allocator(config, Fuse(&fuse));
        let runs = take_runs(&mut pool, 3, 4);
        fuse.set(calls);
        // SAFETY: two runs are freed, and the third stays in use until it has moved.
        unsafe {
            runs[1..].iter().for_each(|&run| pool.free_run(run, 4));
            runs[0].write(7);
            assert_eq!(panic_text(|| pool.realloc_run(runs[0], 4, 9)), "blown");
            pool.validate();
            assert_eq!(pool.stats().in_use, 4);
            assert_eq!(pool.realloc_run(runs[0], 4, 9).unwrap().read(), 7);
        }
    }
}

#[test]
fn a_run_in_a_full_pool_grows_into_the_room_below_it() {
    let mut pool = Pool::with_config(PoolConfig::new(8).chunk_limit(32));
    let whole = pool.malloc_run(32).unwrap();
    // SAFETY: chunks 10 to 30 stay in use, and then move.
    unsafe {
        pool.free_run(whole, 10);
        pool.free_run(offset(whole, 30 * 8), 2);
        offset(whole, 29 * 8).write(7);
        assert_eq!(pool.realloc_run(offset(whole, 80), 20, 33), None);
        assert_eq!(pool.realloc_run(offset(whole, 80), 20, 31), Some(whole));
        assert_eq!(offset(whole, 19 * 8).read(), 7);
    }
    assert_eq!(pool.stats().in_use, 31);
}

#[test]
fn more_runs_than_the_lists_hold_all_come_back() {
    let mut pool = Pool::new(8);
    let runs = take_runs(&mut pool, scaled(80_000), 3);
    for turn in 0..runs.len() {
        // SAFETY: 7919 is prime, so each is freed once.
        unsafe { pool.free_run(runs[turn * 7919 % runs.len()], 3) };
    }
    pool.validate();
    assert!(pool.stats().in_use == 0 && pool.release_memory() && pool.stats().blocks == 0);
}

#[test]
fn only_the_first_word_of_a_free_chunk_is_written() {
    let (mut pool, _source) = watched(PoolConfig::new(32).next_size(64));
    let run = pool.malloc_run(64).unwrap();
    // SAFETY: the run is ours whenever it is written or read, and each part is freed once.
    unsafe {
        run.write_bytes(9, 64 * 32);
        (0..16).for_each(|part| pool.free_run(offset(run, part * 128), 4));
        assert_eq!(pool.malloc_run(64), Some(run));
        assert!((0..64 * 32).all(|byte| byte % 32 < 8 || offset(run, byte).read() == 9));
    }
}

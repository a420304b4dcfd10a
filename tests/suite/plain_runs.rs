//! The plain family of runs: reuse, growth and reallocation.

use std::cell::Cell;
use std::ptr::NonNull;

use segpool::{Pool, PoolConfig, UserAllocator};

use crate::model::source::{PLACEMENTS, Source};
use crate::support::{Fuse, granted, offset, panic_text, scaled, take, watched};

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
fn one_long_run_gets_its_own_block_and_many_share() {
    let config = PoolConfig::new(8);
    let (mut pool, source) = watched(config);
    take_runs(&mut pool, 1, 1000);
    take_runs(&mut pool, 1, 1);
    assert_eq!(granted(&source, config), [1000, 32]);
    take_runs(&mut pool, 300, 1000);
    assert!(pool.stats().blocks < 30 && pool.stats().capacity < 330_000 && pool.next_size() == 64);
}

#[test]
fn many_small_blocks_do_not_make_a_long_runs_block_larger() {
    let config = PoolConfig::new(8).next_size(4);
    let (mut pool, source) = watched(config);
    for _ in 0..100 {
        take_runs(&mut pool, 1, 4);
        pool.set_next_size(4);
    }
    source.take_events();
    take_runs(&mut pool, 1, 50);
    assert_eq!(granted(&source, config), [50]);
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

#[test]
fn what_is_kept_of_long_runs_stays_packed() {
    for placement in PLACEMENTS {
        let mut pool = Pool::with_allocator(PoolConfig::new(8), Source::new(placement));
        let (mut kept, mut seed) = (std::collections::VecDeque::new(), 1u32);
        for _ in 0..scaled(30_000) {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let (run, n) = (
                pool.malloc_run(3000).unwrap(),
                20 + (seed >> 16) as usize % 180,
            );
            // SAFETY: it has just been taken.
            assert!(unsafe { pool.resize_in_place(run, 3000, n) });
            kept.push_back((run, n));
            if let Some((oldest, n)) = (kept.len() > 30).then(|| kept.pop_front()).flatten() {
                // SAFETY: each is freed once.
                unsafe { pool.free_run(oldest, n) };
            }
        }
        assert!(pool.stats().capacity <= 7 * 3000, "{:?}", pool.stats());
    }
}

#[test]
fn a_shortened_run_does_not_draw_others_into_a_long_runs_block() {
    let mut pool = Pool::with_config(PoolConfig::new(8).next_size(2048).chunk_limit(10_240));
    let (short, _next) = (pool.malloc_run(106).unwrap(), pool.malloc_run(100));
    let long = pool.malloc_run(8192).unwrap();
    // SAFETY: each call gets a live run with its length.
    unsafe {
        assert!(pool.resize_in_place(long, 8192, 10));
        pool.ordered_free_n(long, 10);
        assert!(pool.malloc_run(100).is_some() && pool.resize_in_place(short, 106, 100));
    }
    assert!(pool.malloc_run(100).is_some());
    assert_eq!(pool.malloc_run(8192), Some(long));
}

#[test]
fn an_empty_block_that_a_long_run_looked_at_still_counts_towards_a_limit() {
    let mut pool = Pool::with_config(PoolConfig::new(8).next_size(1).chunk_limit(320));
    let (first, second) = (pool.malloc_run(100).unwrap(), pool.malloc_run(100).unwrap());
    // SAFETY: each call gets the length that its run has.
    unsafe {
        assert!(pool.resize_in_place(second, 100, 1));
        assert_eq!(pool.malloc_run(200), None);
        assert!(pool.resize_in_place(first, 100, 0));
    }
    assert!(pool.malloc_run(200).is_some());
}

#[test]
#[cfg(all(feature = "std", target_pointer_width = "64"))]
#[cfg_attr(miri, ignore = "too long")]
fn a_pool_crowded_with_long_runs_at_scale_grows_by_choice_within_bounds() {
    const LIVE: usize = 10_000;
    let spare_share = |chunk_limit| {
        let mut pool = Pool::with_config(PoolConfig::new(8).chunk_limit(chunk_limit));
        let mut state = 1u64;
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        let mut runs = vec![(NonNull::dangling(), 0); LIVE];
        for turn in 0..10 * LIVE {
            let (run, n) = &mut runs[if turn < LIVE { turn } else { below(LIVE) }];
            // SAFETY: it is replaced at once.
            unsafe { pool.free_run(*run, *n) };
            *n = 1 + below(1000);
            *run = pool.malloc_run(*n).unwrap();
        }
        pool.validate();
        let stats = pool.stats();
        assert_eq!(stats.in_use, runs.iter().map(|run| run.1).sum());
        100 * stats.capacity / stats.in_use - 100
    };
    assert!(spare_share(8_000_000) < 25);
    // Checked builds settle the lists at every search, so few runs wait there.
    let least = if cfg!(any(debug_assertions, feature = "checked")) {
        0
    } else {
        30
    };
    assert!((least..45).contains(&spare_share(usize::MAX)));
}

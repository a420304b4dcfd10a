//! Sizes at which the index is deep, and at which a linear walk would never finish.

use segpool::{Pool, PoolConfig};

use crate::model::source::{PLACEMENTS, Source};
use crate::support::{offset, scaled, take};

#[test]
fn many_small_blocks_stay_in_address_order() {
    let blocks = scaled(100_000);
    for placement in PLACEMENTS {
        let config = PoolConfig::new(8).next_size(2).max_size(2);
        let mut pool = Pool::with_allocator(config, Source::with_arena(placement, blocks * 1024));
        let mut chunks = take(&mut pool, 2 * blocks);
        for turn in 0..chunks.len() {
            let chunk = chunks[turn * 7919 % chunks.len()];
            assert!(pool.is_from(chunk.as_ptr()));
            // SAFETY: 7919 is prime, so each is freed once.
            unsafe { pool.ordered_free(chunk) };
        }
        pool.validate();
        chunks.sort();
        assert_eq!(take(&mut pool, blocks), chunks[..blocks]);
        assert!(pool.release_memory());
        assert_eq!(pool.stats().blocks, blocks / 2);
        pool.validate();
    }
}

#[test]
fn holes_one_chunk_too_short_are_passed_over() {
    for (length, holes) in [(2, 100_000), (65, 100_000), (300, 100_000), (5000, 2000)] {
        let holes = scaled(holes);
        let mut pool = Pool::with_sizes(1, (holes + 1) * length, 0);
        let stride = pool.alloc_size();
        let base = pool.ordered_malloc_n(holes * length * stride).unwrap();
        let hole = |index: usize| offset(base, index * length * stride);
        // SAFETY: the holes are disjoint parts of the run, and each run taken is freed once.
        unsafe {
            (0..holes).for_each(|index| pool.ordered_free_n(hole(index), (length - 1) * stride));
            for _ in 0..holes {
                assert_eq!(pool.ordered_malloc_n(length * stride), Some(hole(holes)));
                pool.ordered_free_n(hole(holes), length * stride);
            }
            pool.ordered_free(offset(hole(holes / 2), (length - 1) * stride));
        }
        assert_eq!(
            pool.ordered_malloc_n(length * stride),
            Some(hole(holes / 2))
        );
        pool.validate();
    }
}

#[test]
fn a_long_run_freed_in_any_order_is_found_whole() {
    let chunks = scaled(300_000);
    let mut pool = Pool::with_sizes(8, chunks, 0);
    for step in [1, chunks - 1, 7919] {
        let run = pool
            .ordered_malloc_n_within_capacity(chunks)
            .or_else(|| pool.ordered_malloc_n(chunks))
            .unwrap();
        for turn in 0..chunks {
            assert_eq!(pool.ordered_malloc_n_within_capacity(chunks), None);
            // SAFETY: `step` shares no factor with `chunks`, so each is freed once.
            unsafe {
                pool.ordered_free(offset(
                    run,
                    (turn as u64 * step as u64 % chunks as u64) as usize * 8,
                ))
            };
        }
        pool.validate();
    }
    assert_eq!(pool.stats().blocks, 1);
}

#[test]
fn shortening_a_long_run_does_not_send_the_next_search_along_it() {
    let chunks = scaled(1 << 20);
    let mut pool = Pool::with_sizes(8, chunks + 1, 0);
    let taken = take(&mut pool, chunks + 1);
    // SAFETY: each is freed once.
    taken[..chunks]
        .iter()
        .for_each(|&chunk| unsafe { pool.ordered_free(chunk) });
    for (index, &chunk) in taken[..chunks / 4].iter().enumerate() {
        assert_eq!(
            pool.ordered_malloc_n_within_capacity(chunks - index + 1),
            None
        );
        assert_eq!(pool.malloc(), Some(chunk));
    }
}

#[test]
fn a_short_run_joins_two_long_ones() {
    let mut pool = Pool::with_sizes(8, 1000, 0);
    let whole = pool.ordered_malloc_n(1000).unwrap();
    // SAFETY: three disjoint parts of the run.
    unsafe {
        pool.ordered_free_n(whole, 400);
        pool.ordered_free_n(offset(whole, 402 * 8), 598);
        // A failed search makes the bounds on both exact.
        assert_eq!(pool.ordered_malloc_n_within_capacity(600), None);
        pool.ordered_free_n(offset(whole, 400 * 8), 2);
    }
    assert_eq!(pool.ordered_malloc_n_within_capacity(1000), Some(whole));
}

#[test]
fn the_block_trees_stay_balanced_as_blocks_go_one_by_one() {
    let blocks = scaled(600);
    for placement in PLACEMENTS {
        let config = PoolConfig::new(8).next_size(1).max_size(1);
        let mut pool = Pool::with_allocator(config, Source::new(placement));
        let chunks = take(&mut pool, blocks);
        for turn in 0..blocks {
            // SAFETY: 7919 is prime, so each is freed once.
            unsafe { pool.free(chunks[turn * 7919 % blocks]) };
            assert!(pool.release_memory());
            pool.validate();
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
#[ignore = "needs 17 GB of address space; .ci/release runs it"]
fn runs_too_long_for_a_summary_lane_are_still_measured() {
    const LONG: usize = 1 << 31;
    let mut pool = Pool::with_sizes(8, LONG + 10, 0);
    let first = pool.ordered_malloc_n(10).unwrap();
    assert_eq!(pool.ordered_malloc_n_within_capacity(LONG + 1), None);
    assert_eq!(
        pool.ordered_malloc_n_within_capacity(LONG),
        Some(offset(first, 80))
    );
}

#[test]
fn every_hole_is_found_again_as_blocks_are_spread_over_the_directory() {
    let blocks = scaled(1500);
    for placement in PLACEMENTS {
        let config = PoolConfig::new(8).next_size(3).max_size(3);
        let mut pool = Pool::with_allocator(config, Source::with_arena(placement, blocks * 1024));
        let mut holes = Vec::new();
        for turn in 0..blocks {
            let run = pool.ordered_malloc_n(3).unwrap();
            if turn % 7 == 0 {
                // SAFETY: the start of the run.
                unsafe { pool.ordered_free_n(run, 2) };
                holes.push(run);
            }
            pool.validate();
        }
        holes.sort();
        let found = std::iter::from_fn(|| pool.ordered_malloc_n_within_capacity(2));
        assert_eq!(found.collect::<Vec<_>>(), holes);
    }
}

#[test]
fn management_calls_before_every_operation_do_not_walk_the_pool() {
    let mut pool = Pool::with_sizes(8, 2, 2);
    for turn in 0..scaled(100_000) {
        pool.reserve(1);
        take(&mut pool, 1);
        assert!(!pool.release_memory() && pool.trim() == 0 && pool.stats().in_use == turn + 1);
    }
}

#[test]
fn refusals_do_not_walk_the_free_list() {
    let chunks = scaled(100_000);
    let source = Source::new(PLACEMENTS[0]);
    let mut pool = Pool::with_allocator(PoolConfig::new(8).next_size(chunks), source.clone());
    let taken = take(&mut pool, chunks);
    // SAFETY: each is freed once.
    taken[1..]
        .iter()
        .for_each(|&chunk| unsafe { pool.free(chunk) });
    source.refuse_next(usize::MAX);
    for _ in 0..chunks {
        assert!(
            pool.ordered_malloc_n(2 * chunks).is_none() && pool.try_reserve(usize::MAX).is_err()
        );
        source.take_events();
    }
    assert!((0..chunks).all(|_| pool.malloc_run(chunks).is_none()));
}

#[test]
fn a_refusal_at_a_limit_does_not_count_the_empty_blocks_again() {
    let chunks = 2 * scaled(30_000);
    let config = PoolConfig::new(8).next_size(2).max_size(2);
    let mut pool = Pool::with_config(config.chunk_limit(chunks));
    let taken = take(&mut pool, chunks);
    for &chunk in &taken[1..] {
        // SAFETY: each is freed once.
        unsafe { pool.free_run(chunk, 1) };
        // In the end enough chunks are free, but one shares its block with the survivor.
        assert_eq!(pool.malloc_run(chunks - 1), None);
    }
    assert!((0..chunks).all(|_| pool.malloc_run(chunks - 1).is_none()));
    assert!(pool.stats().capacity == chunks && pool.malloc_run(chunks - 2).is_some());
}

#[test]
fn an_aligned_refusal_skips_the_holes_that_are_too_short() {
    let holes = scaled(50_000);
    let mut pool = Pool::with_config(
        PoolConfig::new(8)
            .next_size(2 * holes)
            .chunk_limit(2 * holes),
    );
    for chunk in take(&mut pool, 2 * holes).into_iter().step_by(2) {
        // SAFETY: each is freed once.
        unsafe { pool.ordered_free(chunk) };
    }
    assert!((0..holes).all(|_| {
        pool.ordered_malloc_n_aligned(2, 64)
            .or(pool.malloc_run_aligned(2, 64))
            .is_none()
    }));
}

#[test]
fn a_refusal_at_a_limit_stays_quick_while_a_block_fills_and_empties() {
    let blocks = scaled(50_000);
    let config = PoolConfig::new(8).next_size(1).max_size(1);
    let mut pool = Pool::with_config(config.chunk_limit(blocks));
    take(&mut pool, blocks);
    pool.reset();
    take(&mut pool, 1);
    for _ in 0..blocks {
        let chunk = pool.malloc().unwrap();
        // SAFETY: it was just taken.
        unsafe { pool.free(chunk) };
        assert_eq!(pool.malloc_run(blocks), None);
    }
}

#[test]
fn empty_blocks_that_cannot_hold_an_aligned_run_go_back() {
    let blocks = scaled(20_000);
    let mut pool = Pool::with_sizes(64, 4, 4);
    take(&mut pool, 4 * blocks);
    pool.reset();
    for _ in 0..blocks {
        assert_eq!(
            pool.malloc_run_aligned(2, 4096).unwrap().addr().get() % 4096,
            0
        );
    }
    assert!(pool.stats().blocks <= blocks && !pool.release_memory());
}

#[test]
fn a_long_run_is_resized_without_being_scanned() {
    let (long, steps) = (scaled(1 << 23), scaled(50_000));
    let chunks = long + steps;
    let mut pool = Pool::with_config(PoolConfig::new(8).next_size(chunks).chunk_limit(chunks));
    let run = pool.malloc_run(long).unwrap();
    // SAFETY: each call gets the length that the run has.
    unsafe {
        assert!((long..chunks).all(|n| pool.realloc_run(run, n, n + 1) == Some(run)));
        assert!((0..steps).all(|_| pool.realloc_run(run, chunks, chunks + 1).is_none()));
        assert!(
            (long..chunks)
                .rev()
                .all(|n| pool.resize_in_place(run, n + 1, n))
        );
    }
}

#[test]
fn settling_empty_run_lists_does_not_walk_the_free_list() {
    let chunks = scaled(100_000);
    let mut pool = Pool::new(8);
    let run = pool.ordered_malloc_n(2).unwrap();
    // SAFETY: each chunk is freed once, and the run is taken again each time.
    unsafe {
        for chunk in take(&mut pool, chunks) {
            pool.free(chunk);
        }
        for _ in 0..chunks {
            pool.free_run(run, 2);
            assert_eq!(pool.malloc_run(2), Some(run));
            pool.reserve(1);
        }
    }
}

type TakeAligned = fn(&mut Pool, usize, usize) -> Option<std::ptr::NonNull<u8>>;
const ALIGNED_FAMILIES: [TakeAligned; 2] =
    [Pool::malloc_run_aligned, Pool::ordered_malloc_n_aligned];

#[test]
fn strictly_aligned_runs_share_blocks() {
    for take_aligned in ALIGNED_FAMILIES {
        for (size, n, align) in [(40, 2, 1024), (40, 40, 4096), (64, 1, 4096)] {
            let mut pool = Pool::new(size);
            assert!((0..scaled(10_000)).all(|_| take_aligned(&mut pool, n, align).is_some()));
            assert!(pool.stats().blocks <= 24, "{:?}", pool.stats());
        }
    }
}

#[test]
#[cfg(feature = "std")]
fn a_full_pool_does_not_try_every_misaligned_hole_again() {
    let holes = scaled(100_000);
    for take_aligned in ALIGNED_FAMILIES {
        let mut pool = Pool::with_config(PoolConfig::new(128).chunk_limit(8 * holes));
        let run = pool.ordered_malloc_n_aligned(8 * holes, 1024).unwrap();
        let chunk = |hole: usize, number: usize| offset(run, hole * 1024 + number * 128);
        // SAFETY: disjoint parts of the run, and runs that have just been taken.
        unsafe {
            (0..holes).for_each(|hole| pool.ordered_free_n(chunk(hole, 3), 3));
            for turn in 0..holes {
                let hole = turn * 7919 % holes;
                pool.free(chunk(hole, 6));
                for (n, align) in [(2, 1024), (3, 512), (3, 2048)] {
                    // The freed chunk makes room for just this one.
                    let expected = (align == 512).then(|| chunk(hole, 4));
                    assert_eq!(take_aligned(&mut pool, n, align), expected);
                }
                pool.ordered_free_n(chunk(hole, 4), 2);
            }
        }
        pool.validate();
    }
}

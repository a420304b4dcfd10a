//! What a `RangePool` asks of the heap, and what it does when that refuses.

use segpool::{RangeError, RangePool};

use crate::heap::{HELD, LARGEST, REFUSE_FROM, REQUESTS};
use crate::random::Random;

fn assert_within_bound(pool: &RangePool, held_before: usize) {
    let bytes = HELD.get().wrapping_sub(held_before) + size_of::<RangePool>();
    let capacity = pool.capacity() / pool.unit();
    assert!(
        (capacity / 4..=capacity * 3 / 8 + 16 * 1024).contains(&bytes),
        "{bytes} bytes for {capacity} units"
    );
}

#[test]
fn bookkeeping_is_three_bits_a_unit_at_any_scale() {
    let before = HELD.get();
    // Just past a power of 8, the summary has a new level.
    for capacity in (0..25).flat_map(|log| [-1, 0, 1].map(|more| (1 << log) + more)) {
        assert_within_bound(&RangePool::new(capacity as usize), before);
    }
    let mut pool = RangePool::new(0);
    while pool.capacity() < 20_000_000 {
        pool.grow(pool.capacity() + 1 + pool.capacity() / 1000);
        assert_within_bound(&pool, before);
    }
    drop(pool);
    assert_eq!(HELD.get(), before);
}

#[test]
fn growth_by_single_units_scales() {
    let mut pool = RangePool::new(0);
    let before = REQUESTS.get();
    for unit in 0..300_000 {
        pool.grow(unit + 1);
        if unit < 150_000 {
            assert_eq!(pool.allocate(1), Some(unit..unit + 1));
        }
    }
    assert!(REQUESTS.get() - before < 1000);
    assert_eq!(pool.longest_free_range(), Some(150_000..300_000));
}

#[test]
fn nothing_else_allocates() {
    let (mut pool, mut random) = (RangePool::new(100_000), Random::new());
    let mut below = |bound| random.below(bound) as usize;
    let before = REQUESTS.get();
    for round in 0..3000 {
        let (len, start) = (below(300), below(100_000));
        let _ = [
            pool.allocate(len),
            pool.allocate_lowest(len),
            pool.allocate_aligned(len / 4, below(200)),
            pool.resize_in_place(start..start + 1, len).ok(),
            pool.longest_free_range(),
            pool.free_ranges().next(),
            pool.taken_ranges().next(),
        ];
        let _ = (
            pool.free(start..start + len),
            pool.claim(start..start + len / 2),
        );
        if round % 1000 == 999 {
            assert!(pool.occupancy().free_run_count() > 1);
            pool.grow(pool.capacity());
            pool.reset();
        }
    }
    assert_eq!(REQUESTS.get(), before);
}

#[test]
fn a_failed_growth_changes_nothing() {
    let mut pool = RangePool::new(10_000);
    pool.claim(100..9000).unwrap();
    pool.free(200..210).unwrap();
    let (held, capacity) = (HELD.get(), 10_001);
    for granted in 0.. {
        REFUSE_FROM.set(REQUESTS.get() + granted);
        let result = pool.try_grow(capacity);
        REFUSE_FROM.set(usize::MAX);
        if result.is_ok() {
            assert!(granted > 1);
            break;
        }
        assert_eq!(result, Err(RangeError::CapacityTooLarge { capacity }));
        assert_eq!((HELD.get(), pool.capacity()), (held, 10_000));
        assert_eq!(pool.clone().allocate(10), Some(200..210));
        pool.validate();
    }
    assert!(pool.free_ranges().eq([0..100, 200..210, 9000..10_001]));
}

#[test]
fn tables_that_fit_only_one_by_one_are_refused_before_any_is_filled() {
    LARGEST.set(1 << 20);
    let before = REQUESTS.get();
    let refused = RangePool::try_new(6 << 20).is_err();
    assert_eq!((refused, REQUESTS.get() - before), (true, 1));

    // There is room for the capacity, though not for any to spare.
    let mut pool = RangePool::new((3 << 20) - 1);
    assert_eq!(pool.try_grow(3 << 20), Ok(()));
}

#[test]
fn bookkeeping_shrinks_with_the_space() {
    let before = HELD.get();
    for log in 9..25 {
        let mut pool = RangePool::over(0..8 << log, 8);
        while pool.capacity() > 4 << log {
            pool.shrink_to(pool.capacity() - 1 - pool.capacity() / 1000)
                .unwrap();
            assert_within_bound(&pool, before);
        }
    }
}

#[test]
fn shrinking_needs_no_memory() {
    let mut pool = RangePool::new(100_000);
    pool.claim(10..20).unwrap();
    REFUSE_FROM.set(REQUESTS.get());
    let result = pool.shrink_to(50);
    REFUSE_FROM.set(usize::MAX);
    assert_eq!(result, Ok(()));
    assert!(pool.free_ranges().eq([0..10, 20..50]));
    pool.validate();
}

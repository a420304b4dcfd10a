//! Work that would take minutes if any call were linear.

use segpool::{RangeError, RangePool};

const HOLES: usize = 200_000;

/// Of every eight units the second to the fourth are free.
fn misplaced_holes() -> RangePool {
    let mut pool = RangePool::new(8 * HOLES);
    pool.claim(0..8 * HOLES).unwrap();
    (0..HOLES).for_each(|nth| pool.free(8 * nth + 1..8 * nth + 4).unwrap());
    pool
}

#[test]
fn refusals_among_many_holes() {
    let mut pool = misplaced_holes();
    for round in 0..HOLES {
        assert_eq!((pool.allocate(4), pool.allocate_lowest(4)), (None, None));
        assert_eq!(pool.allocate_aligned(4, 4 << (round % 8)), None);
        assert_eq!(pool.longest_free_range(), Some(1..4));
    }
}

#[test]
fn aligned_requests_beyond_many_misplaced_holes() {
    let mut pool = misplaced_holes();
    // The spare units leave room for any alignment until the last request.
    pool.grow(12 * HOLES + 4);
    for start in (8 * HOLES..12 * HOLES).step_by(4) {
        assert_eq!(pool.allocate_aligned(3, 4), Some(start..start + 3));
    }
}

#[test]
fn the_only_aligned_hole_is_found_beyond_many_misplaced_ones() {
    let (mut pool, start) = (misplaced_holes(), 8 * (HOLES - 1));
    pool.free(start..start + 1).unwrap();
    assert_eq!(pool.allocate_aligned(2, 8), Some(start..start + 2));
    assert_eq!(pool.allocate_aligned(2, 8), None);
}

#[test]
fn wrong_calls_on_a_huge_range() {
    const HALF: usize = 1 << 24;
    let mut pool = RangePool::new(2 * HALF + 1);
    pool.claim(0..HALF).unwrap();
    pool.claim(2 * HALF..2 * HALF + 1).unwrap();
    for _ in 0..100_000 {
        let unit = 2 * HALF;
        assert_eq!(
            pool.free(0..HALF + 1),
            Err(RangeError::AlreadyFree { unit: HALF })
        );
        assert_eq!(
            pool.claim(HALF..unit + 1),
            Err(RangeError::AlreadyTaken { unit })
        );
        assert_eq!(pool.allocate_aligned(HALF, 3), None);
        assert_eq!(pool.longest_free_range(), Some(HALF..unit));
    }
}

#[test]
fn a_gap_of_many_listed_ranges_is_measured_once() {
    let (mut pool, mut end) = (RangePool::new(1 << 21), 1);
    pool.claim(pool.span()).unwrap();
    for len in (1..=1000).flat_map(|len| [len; 2]) {
        pool.free(end..end + len).unwrap();
        end += len;
    }
    for _ in 0..2000 {
        assert_eq!(pool.longest_free_range(), Some(1..end));
    }
}

#[test]
fn a_huge_range_resized_in_small_steps() {
    let mut pool = RangePool::new(1 << 25);
    let mut range = pool.allocate(1 << 24).unwrap();
    for step in [1, -1] {
        for _ in 0..100_000 {
            let len = range.len().wrapping_add_signed(step);
            range = pool.resize_in_place(range, len).unwrap();
        }
    }
    pool.free(range).unwrap();
    assert_eq!(pool.longest_free_range(), Some(0..1 << 25));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn runs_too_long_for_32_bits() {
    const FAR: usize = 1 << 32;
    let mut pool = RangePool::new(FAR + 1000);
    pool.claim(FAR / 2..FAR / 2 + 1).unwrap();
    assert_eq!(pool.longest_free_range(), Some(FAR / 2 + 1..FAR + 1000));
    pool.claim(FAR + 10..FAR + 20).unwrap();
    pool.free(FAR + 10..FAR + 20).unwrap();
    assert_eq!(
        pool.allocate_aligned(FAR / 2 + 1, 2),
        Some(FAR / 2 + 2..FAR + 3)
    );
    assert!(
        pool.free_ranges()
            .eq([0..FAR / 2, FAR / 2 + 1..FAR / 2 + 2, FAR + 3..FAR + 1000])
    );
}

#[test]
fn queries_between_changes_among_many_holes() {
    let mut pool = misplaced_holes();
    for start in (1..8 * HOLES).step_by(8) {
        assert_eq!(pool.longest_free_range(), Some(start..start + 3));
        assert_eq!(pool.taken_ranges().next(), Some(0..start));
        pool.claim(start..start + 3).unwrap();
    }
}

#[test]
fn shrinking_in_small_steps_and_to_and_fro() {
    let mut pool = misplaced_holes();
    pool.grow(10 * HOLES);
    for capacity in (8 * HOLES..10 * HOLES).rev() {
        pool.shrink_to(capacity).unwrap();
        pool.grow(capacity + 2);
        assert_eq!(pool.shrink_to(0), Err(RangeError::AlreadyTaken { unit: 0 }));
    }
    assert_eq!(pool.free_ranges().count(), HOLES + 1);
}

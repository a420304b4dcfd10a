//! Single promises of `RangePool`.

use std::ops::Range;

use segpool::{RangeError, RangePool};

use crate::support::panic_text;

fn full(capacity: usize) -> RangePool {
    let mut pool = RangePool::new(capacity);
    assert_eq!(pool.allocate(capacity), Some(0..capacity));
    pool
}

#[test]
fn the_whole_capacity_is_one_range() {
    for capacity in [1, 63, 64, 65, 512, 4096, 4097, 262_144, 300_001] {
        let mut pool = full(capacity);
        assert_eq!((pool.allocate(1), pool.longest_free_range()), (None, None));
        pool.free(0..capacity).unwrap();
        assert_eq!(pool.allocate(capacity + 1), None);
        assert_eq!(
            pool.allocate_aligned(capacity, usize::MAX),
            Some(0..capacity)
        );
    }
}

#[test]
fn a_pool_of_nothing_can_grow() {
    let mut pool = RangePool::new(0);
    assert_eq!((pool.allocate(1), pool.free_ranges().count()), (None, 0));
    assert_eq!(pool.occupancy().fragmentation(), 0.0);
    pool.grow(3);
    pool.grow(2);
    assert_eq!(pool.allocate(3), Some(0..3));
}

#[test]
fn each_error_names_its_cause() {
    let mut pool = RangePool::new(100);
    pool.claim(10..20).unwrap();
    let errors = [
        pool.free(Range { start: 15, end: 12 }),
        pool.claim(90..101),
        pool.free(12..21),
        pool.claim(5..11),
    ];
    assert_eq!(
        errors.map(|error| error.unwrap_err().to_string()),
        [
            "the range 15..12 is reversed",
            "the range is out of bounds: it ends at 101 and the capacity is 100",
            "unit 20 is already free",
            "unit 10 is already taken",
        ]
    );
    assert!(pool.free_ranges().eq([0..10, 20..100]));
    assert_eq!(
        format!("{pool:?}"),
        "RangePool { capacity: 100, available: 90, .. }"
    );
}

#[test]
fn empty_ranges_do_nothing_anywhere() {
    let mut pool = RangePool::new(100);
    pool.claim(10..20).unwrap();
    for at in [0, 15, 100, 101, usize::MAX] {
        assert_eq!((pool.free(at..at), pool.claim(at..at)), (Ok(()), Ok(())));
        assert_eq!(pool.resize_in_place(at..at, 0), Ok(at..at));
    }
    assert_eq!(pool.available(), 90);
}

#[test]
fn a_range_just_freed_is_free_to_every_call() {
    for len in [3, 64, 65, 200, 1024, 5000, 20_000] {
        let mut pool = full(100_000);
        let [a, b, c, end] = [1, 2, 3, 4].map(|nth| nth * len + 7);
        pool.free(b..c).unwrap();
        for (range, unit) in [(b..c, b), (a..end, b), (c - 1..end, c - 1), (a..b + 1, b)] {
            assert_eq!(
                pool.clone().free(range),
                Err(RangeError::AlreadyFree { unit })
            );
        }
        assert_eq!(pool.clone().claim(b + 1..c), Ok(()));
        assert_eq!(pool.clone().resize_in_place(a..b, 2 * len), Ok(a..c));
        assert_eq!(pool.clone().allocate_aligned(1, b + 1), Some(b + 1..b + 2));
        pool.free(a..b).unwrap();
        pool.free(c..end).unwrap();
        assert_eq!(pool.allocate(3 * len), Some(a..end));
    }
}

#[test]
fn an_impossible_capacity_is_an_error() {
    let mut pool = full(10);
    for capacity in [usize::MAX, usize::MAX - 64, usize::MAX / 2 + 1] {
        let error = RangeError::CapacityTooLarge { capacity };
        assert_eq!(RangePool::try_new(capacity).unwrap_err(), error);
        assert_eq!(pool.try_grow(capacity), Err(error));
        assert_eq!(panic_text(|| RangePool::new(capacity)), error.to_string());
        assert_eq!(panic_text(|| pool.grow(capacity)), error.to_string());
    }
    assert_eq!((pool.capacity(), pool.free(0..10)), (10, Ok(())));
}

#[test]
fn the_map_has_a_row_for_each_part_of_the_space() {
    let mut pool = RangePool::new(100);
    pool.claim(5..30).unwrap();
    pool.claim(90..100).unwrap();
    assert_eq!(
        Vec::from_iter(pool.occupancy().to_string().lines()),
        [
            "   from     units    in use   longest  # used  + mostly  - partly  . free",
            "      0        40        25        10  .....#########################..........",
            "     40        40         0        40  ........................................",
            "     80        20        10        10  ..........##########",
            "35 of 100 units in use; free runs: 2",
            "longest free run: 60; fragmentation: 7.7%",
        ]
    );
    pool.grow(1_000_003);
    let map = pool.occupancy().to_string();
    assert!(map.lines().count() == 23 && map.lines().all(|line| line.len() < 80));
}

#[test]
fn offsets_count_from_the_base_and_alignment_from_zero() {
    let mut pool = RangePool::over(100..1000, 12);
    assert_eq!(
        (pool.span(), pool.unit(), pool.capacity()),
        (100..1000, 12, 900)
    );
    assert_eq!(pool.allocate(13), Some(100..124));
    assert_eq!(pool.allocate_aligned(1, 64), Some(256..268));
    assert_eq!(pool.allocate_aligned(1, 7), Some(196..208));
    // Every unit starts 1 past a multiple of 3.
    assert_eq!(pool.allocate_aligned(1, 3), None);
    assert_eq!(pool.resize_in_place(100..124, 25), Ok(100..136));
    assert!(pool.taken_ranges().eq([100..136, 196..208, 256..268]));
    assert_eq!(
        format!("{pool:?}"),
        "RangePool { base: 100, unit: 12, capacity: 900, available: 840, .. }"
    );
}

#[test]
fn a_space_never_reaches_past_the_capacity_that_it_was_given() {
    let mut pool = RangePool::over(10..109, 10);
    assert_eq!(pool.span(), 10..100);
    pool.grow(119);
    assert_eq!(pool.span(), 10..120);
    pool.shrink_to(59).unwrap();
    assert_eq!((pool.shrink_to(500), pool.span()), (Ok(()), 10..60));
}

#[test]
fn a_space_may_end_at_the_last_offset() {
    const MAX: usize = usize::MAX;
    let mut pool = RangePool::over(MAX - 64..MAX, 16);
    assert_eq!(
        (pool.allocate(MAX), pool.allocate_aligned(1, 16)),
        (None, None)
    );
    assert_eq!(pool.allocate(49), Some(MAX - 64..MAX));
    assert!(pool.resize_in_place(MAX - 64..MAX, 65).is_err());
    assert_eq!(
        pool.try_grow(80),
        Err(RangeError::CapacityTooLarge { capacity: 80 })
    );
    pool.free(MAX - 16..MAX).unwrap();
    assert_eq!(pool.longest_free_range(), Some(MAX - 16..MAX));

    let mut all = RangePool::over(0..MAX, MAX / 3);
    assert_eq!(
        (all.available(), all.allocate(MAX - 1)),
        (MAX, Some(0..MAX))
    );
}

#[test]
fn each_error_about_offsets_names_its_cause() {
    let mut pool = RangePool::over(1000..2000, 100);
    pool.claim(1500..1700).unwrap();
    let errors = [
        RangePool::try_over(0..100, 0).map(drop),
        RangePool::try_over(Range { start: 9, end: 5 }, 1).map(drop),
        pool.claim(900..1100),
        pool.free(1500..1650),
        pool.shrink_to(600),
    ];
    assert_eq!(
        errors.map(|error| error.unwrap_err().to_string()),
        [
            "a unit cannot have a length of 0",
            "the range 9..5 is reversed",
            "the range is out of bounds: it starts at 900 and the space at 1000",
            "offset 1650 is not on a boundary between units of 100",
            "unit 1600 is already taken",
        ]
    );
    assert!(pool.free_ranges().eq([1000..1500, 1700..2000]));
}

#[test]
fn the_map_is_in_offsets() {
    let mut pool = RangePool::over(1000..1500, 10);
    pool.claim(1050..1420).unwrap();
    assert_eq!(
        Vec::from_iter(pool.occupancy().to_string().lines()),
        [
            "   from   offsets    in use   longest  # used  + mostly  - partly  . free",
            "   1000       400       350        50  .....###################################",
            "   1400       100        20        80  ##........",
            "370 of 500 offsets in use; free runs: 2",
            "longest free run: 80; fragmentation: 38.5%",
        ]
    );
}

#[test]
fn queries_join_ranges_freed_lately_to_their_neighbours() {
    let mut pool = RangePool::new(1_000_000);
    pool.claim(0..1_000_000).unwrap();
    // These are too long for a list. The rest are listed, far from other free units or between them.
    let long = [100_000..200_000, 200_900..300_000, 700_000..900_000];
    let listed = [
        50_000..50_005,
        99_000..100_000,
        200_000..200_400,
        200_400..200_900,
    ];
    (long.into_iter().chain(listed)).for_each(|range| pool.free(range).unwrap());
    let free = [50_000..50_005, 99_000..300_000, 700_000..900_000];
    assert!(pool.free_ranges().eq(free));
    assert_eq!(pool.longest_free_range(), Some(99_000..300_000));
    // Looking has left the lists as they were.
    assert_eq!(pool.allocate(400), Some(200_000..200_400));
}

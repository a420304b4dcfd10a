//! How much of a buffer `OwnedTwoLevelAllocator` can use.

use std::iter::from_fn;

use segpool::{Buffer, OwnedTwoLevelAllocator, UserAllocator};

use super::support::{Piece, layout, memory, memory_for};
use crate::random::Random;

#[test]
fn one_of_each_small_size_fits_in_16_kib() {
    let mut bytes = memory(16 << 10);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    for size in (8..=128).step_by(8) {
        assert!(Piece::take(&heap, layout(size, 8)).is_some());
    }
    assert_eq!(heap.stats().bytes_held, 1088);
}

#[test]
fn random_sizes_fill_four_fifths_of_any_buffer() {
    let mut random = Random::new();
    for size in [4096, 4099, 5000, 16 << 10, 64 << 10].repeat(10) {
        for align in [1, 8, 16] {
            let mut bytes = memory(size);
            let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
            let take = || Piece::take(&heap, layout(1 + random.below(256) as usize, align));
            let used: usize = from_fn(take).map(|piece| piece.layout.size()).sum();
            assert!(used * 5 >= size * 4, "{used} of {size}");
        }
    }
}

#[test]
fn memory_freed_in_one_size_serves_any_other() {
    let mut bytes = memory_for(4096);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    for size in [8, 4096, 24, 512, 16, 4096] {
        let pieces = Vec::from_iter(from_fn(|| Piece::take(&heap, layout(size, 8))));
        assert_eq!(pieces.len(), 4096 / size);
        pieces.into_iter().for_each(Piece::give);
    }
}

#[test]
fn a_full_heap_shrinks_in_place_and_reuses_the_rest() {
    let mut bytes = memory(40 << 10);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let mut large = Piece::take(&heap, layout(32 << 10, 8)).unwrap();
    while Piece::take(&heap, layout(8, 8)).is_some() {}
    let start = large.start;
    assert!(large.resize(100) && large.start == start);
    assert!(Piece::take(&heap, layout((32 << 10) - 104, 8)).is_some());
    assert!(large.resize(1) && large.start == start);
}

#[test]
fn one_vector_reaches_64_kib_in_66() {
    // Also above a neighbour that was freed meanwhile.
    for neighbour in [8, 2000, 30_000] {
        let mut bytes = memory(66 << 10);
        let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
        let below = Piece::take(&heap, layout(neighbour, 1)).unwrap();
        let mut vector = Piece::take(&heap, layout(8, 1)).unwrap();
        below.give();
        assert!((4..=16).all(|power| vector.resize(1 << power)));
        assert!(!vector.resize(1 << 17));
        vector.give();
    }
}

#[test]
fn at_scale_alignment_slivers_are_passed_over() {
    let pairs = if cfg!(miri) { 50 } else { 50_000 };
    let mut bytes = memory_for(pairs * 464 + 8);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    for (size, align) in [(200, 8), (256, 16)].repeat(pairs) {
        assert!(Piece::take(&heap, layout(size, align)).is_some());
    }
    heap.validate();
}

#[test]
fn a_borrowed_buffer_lends_every_gap_and_gets_it_all_back() {
    let mut bytes = memory(8192);
    let mut buffer = Buffer::new(&mut bytes);
    let [first, _] = [3000, 192].map(|size| buffer.malloc(layout(size, 8)).unwrap());
    // SAFETY: it is live.
    unsafe { buffer.free(first, layout(3000, 8)) };
    {
        let heap = OwnedTwoLevelAllocator::new_in(&mut buffer);
        let mut pieces = Vec::from_iter(from_fn(|| Piece::take(&heap, layout(1000, 8))));
        assert_eq!((pieces.len(), heap.stats().in_use), (4 + 2, 4 + 2));
        assert!(pieces.iter_mut().all(|piece| piece.resize(10)));
        pieces.drain(3..5).for_each(Piece::give);
        assert!(pieces.iter_mut().all(|piece| piece.resize(500)));
    }
    assert_eq!((buffer.free_bytes(), buffer.longest_gap()), (8000, 5000));
}

#[test]
fn a_buffer_of_any_small_size_is_safe_to_use() {
    for size in 0..300 {
        let mut bytes = memory(size);
        let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
        let pieces = Vec::from_iter(from_fn(|| Piece::take(&heap, layout(8, 8))));
        assert_eq!(
            pieces.len(),
            segpool::PoolConfig::new(8).chunks_in(layout(size, 8))
        );
        pieces.into_iter().for_each(Piece::give);
        heap.validate();
    }
}

#[test]
fn holes_of_any_length_are_reused_and_merge_back() {
    let mut random = Random::new();
    let mut bytes = memory_for(400 << 10);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let mut live = Vec::new();
    for _ in 0..if cfg!(miri) { 1 } else { 20 } {
        while live.len() < 100 {
            let wanted = layout(1 + random.below(3000) as usize, 1 << random.below(6));
            live.push(Piece::take(&heap, wanted).unwrap());
        }
        while live.len() > 40 {
            live.swap_remove(random.below(live.len() as u32) as usize)
                .give();
            heap.validate();
        }
    }
    live.into_iter().for_each(Piece::give);
    assert!(Piece::take(&heap, layout(400 << 10, 8)).is_some());
}

//! How a two-level allocator shares its first level among sizes, and what it does when that refuses.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use segpool::{Heap, OwnedTwoLevelAllocator, UserAllocator};

use crate::model::source::{Placement, Source};

type Owned = OwnedTwoLevelAllocator<Source>;

fn bytes(size: usize) -> Layout {
    Layout::from_size_align(size, 8).unwrap()
}

fn with_budget(budget: usize) -> (Owned, Source) {
    let source = Source::new(Placement::Scattered);
    source.books().budget = budget;
    (OwnedTwoLevelAllocator::new_in(source.clone()), source)
}

fn exhaust(allocator: &Owned, size: usize) -> Vec<*mut u8> {
    // SAFETY: the size is not 0.
    std::iter::repeat_with(|| unsafe { allocator.alloc(bytes(size)) })
        .take_while(|start| !start.is_null())
        .collect()
}

fn free<'a>(allocator: &Owned, starts: impl IntoIterator<Item = &'a *mut u8>, size: usize) {
    // SAFETY: the tests pass live allocations of this size.
    starts
        .into_iter()
        .for_each(|&start| unsafe { allocator.dealloc(start, bytes(size)) });
}

#[test]
fn empty_blocks_of_other_sizes_are_reclaimed() {
    let (allocator, _source) = with_budget(20_000);
    for size in [8, 128, 24, 4000] {
        let taken = exhaust(&allocator, size);
        assert!(taken.len() * size >= 16_000);
        free(&allocator, &taken, size);
    }
}

#[test]
fn smaller_sizes_fill_the_holes_of_a_larger_one_and_give_them_back() {
    let (allocator, source) = with_budget(20_000);
    let large = exhaust(&allocator, 96);
    source.refuse_next(usize::MAX);
    exhaust(&allocator, 8);
    let holes = large.len().div_ceil(4);
    free(&allocator, large.iter().step_by(4), 96);
    for (size, each) in [(104, 0), (64, 1), (8, 12), (96, 1)] {
        let taken = exhaust(&allocator, size);
        assert_eq!(taken.len(), holes * each, "{size}");
        free(&allocator, &taken, size);
        allocator.validate();
    }
}

#[test]
fn the_handler_is_asked_until_it_gives_up_or_makes_room() {
    thread_local! {
        static CALLS: Cell<usize> = const { Cell::new(0) };
        static ALLOCATOR: (Owned, Source) = with_budget(2000);
        static HOARD: RefCell<Vec<*mut u8>> = const { RefCell::new(Vec::new()) };
    }
    fn on_the_third_call(layout: Layout) -> bool {
        assert_eq!(layout, bytes(16));
        CALLS.set(CALLS.get() + 1);
        if CALLS.get() == 3 {
            ALLOCATOR.with(|(allocator, _)| free(allocator, &HOARD.take()[..1], 16));
        }
        CALLS.get() < 5
    }
    ALLOCATOR.with(|(allocator, _)| {
        HOARD.set(exhaust(allocator, 16));
        assert!(allocator.set_oom_handler(Some(on_the_third_call)).is_none());
        assert_eq!((exhaust(allocator, 16).len(), CALLS.get()), (1, 5));
        assert!(allocator.set_oom_handler(None).is_some());
    });
}

#[test]
fn a_large_reallocation_is_retried_once_the_handler_has_made_room() {
    struct InPlace;
    thread_local!(static ROOM: Cell<usize> = const { Cell::new(1100) });
    // SAFETY: forwards to `Heap`, or refuses.
    unsafe impl UserAllocator for InPlace {
        fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
            ROOM.set(ROOM.get().checked_sub(layout.size())?);
            Heap.malloc(layout)
        }
        unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
            // SAFETY: the caller's promise.
            unsafe { Heap.free(block, layout) }
        }
        unsafe fn realloc(
            &mut self,
            block: NonNull<u8>,
            layout: Layout,
            size: usize,
        ) -> Option<NonNull<u8>> {
            ROOM.set((ROOM.get() + layout.size()).checked_sub(size)?);
            // SAFETY: the caller's promise.
            unsafe { Heap.realloc(block, layout, size) }
        }
    }
    let allocator = OwnedTwoLevelAllocator::new_in(InPlace);
    allocator.set_oom_handler(Some(|_| ROOM.replace(500) < 500));
    // SAFETY: the sizes are not 0, and the first allocation fits.
    let grown = unsafe { allocator.realloc(allocator.alloc(bytes(1000)), bytes(1000), 1200) };
    assert!(!grown.is_null());
    assert_eq!(ROOM.get(), 300);
}

fn take(allocator: &Owned, size: usize, total: usize) -> Vec<*mut u8> {
    // SAFETY: the size is not 0.
    let starts = Vec::from_iter((0..total / size).map(|_| unsafe { allocator.alloc(bytes(size)) }));
    assert!(!starts.contains(&std::ptr::null_mut()));
    starts
}

fn phase(allocator: &Owned, size: usize, total: usize) {
    free(allocator, &take(allocator, size, total), size);
}

fn roomy() -> (Owned, Source) {
    let source = Source::with_arena(Placement::Ascending, 128 << 20);
    (OwnedTwoLevelAllocator::new_in(source.clone()), source)
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn phases_of_small_sizes_share_their_blocks() {
    let (allocator, _source) = roomy();
    for size in [64, 72, 96, 128, 112, 120].repeat(2) {
        phase(&allocator, size, 2 << 20);
    }
    assert!(allocator.stats().peak_bytes_held < 7 << 19);
    allocator.validate();
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn alternating_sizes_stop_asking_for_blocks() {
    for (other, total) in [
        (128, 128),
        (128, 300_000),
        (128, 2 << 20),
        (128, 12 << 20),
        (1 << 20, 1 << 20),
    ] {
        let (allocator, source) = roomy();
        let turn = || [96, other].map(|size| phase(&allocator, size, total));
        (0..3).for_each(|_| _ = turn());
        let before = source.books().requests;
        (0..5).for_each(|_| _ = turn());
        let large = if other > 128 { 5 } else { 0 };
        assert_eq!(source.books().requests - before, large, "{other} {total}");
    }
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn large_requests_get_the_memory_of_a_spike_unless_it_is_reserved() {
    for (reserved, held) in [
        (0, 0..24 << 20),
        (1, 0..24 << 20),
        (320_000, 40 << 20..56 << 20),
    ] {
        let (allocator, _source) = roomy();
        allocator.reserve(bytes(128), reserved);
        phase(&allocator, 128, 48 << 20);
        phase(&allocator, 100_000, 8 << 20);
        assert!(
            held.contains(&allocator.stats().bytes_held),
            "{allocator:?}"
        );
    }
}

#[test]
fn limits_cover_all_sizes_together() {
    let (allocator, source) = with_budget(usize::MAX);
    allocator.set_byte_limit(50_000);
    let large = take(&allocator, 10_000, 10_000);
    take(&allocator, 32, 10_000);
    let small = exhaust(&allocator, 128);
    assert!((49_500..=allocator.byte_limit()).contains(&source.held()));
    // SAFETY: it is live.
    assert!(unsafe { allocator.realloc(large[0], bytes(10_000), 11_000) }.is_null());
    free(&allocator, &small, 128);
    assert_eq!(exhaust(&allocator, 15_000).len(), 1);

    let (allocator, _source) = with_budget(usize::MAX);
    allocator.set_chunk_limit(100);
    take(&allocator, 8, 160);
    assert_eq!(exhaust(&allocator, 16).len(), allocator.chunk_limit() - 20);
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn reserves_for_several_sizes_add_up_and_a_repeated_one_adds_nothing() {
    let (allocator, source) = roomy();
    let wide = Layout::from_size_align(32, 32).unwrap();
    let reserve = || [bytes(64), bytes(24), wide].map(|layout| allocator.reserve(layout, 5000));
    reserve();
    let before = source.books().requests;
    reserve();
    source.refuse_next(usize::MAX);
    for layout in [bytes(24), wide, bytes(64)].repeat(5000) {
        // SAFETY: the size is not 0.
        assert!(!unsafe { allocator.alloc(layout) }.is_null());
    }
    assert_eq!(source.books().requests, before);
    assert!(allocator.try_reserve(bytes(64), 100_000).is_err());
    assert!(allocator.try_reserve(bytes(64), usize::MAX).is_err());
}

#[test]
fn the_blocks_and_the_map_show_every_size() {
    let (allocator, _source) = with_budget(usize::MAX);
    let taken = [8, 64, 128].map(|size| take(&allocator, size, size * 25));
    let blocks = Vec::from_iter(allocator.blocks());
    assert!(blocks.len() > 1 && blocks.is_sorted_by_key(|block| block.begin()));
    let holds = |start| {
        blocks
            .iter()
            .any(|b| (b.begin().as_ptr()..b.end().as_ptr()).contains(start))
    };
    assert!(taken.iter().flatten().all(holds));
    assert!(allocator.occupancy().to_string().contains("625 of"));
}

/// With a walk over the blocks for each hole, this takes minutes.
#[test]
#[cfg_attr(miri, ignore = "long")]
fn filling_holes_at_scale_is_linear() {
    let (allocator, source) = roomy();
    source.books().largest_block = 1000;
    let large = take(&allocator, 128, 128 * 60_000);
    free(&allocator, large.iter().step_by(2), 128);
    source.refuse_next(usize::MAX);
    let small = exhaust(&allocator, 8);
    assert!(small.len() >= 30_000 * (128 / 8));
    free(&allocator, &small, 8);
    allocator.validate();
}

#[test]
fn a_reserve_can_have_the_empty_blocks_of_other_sizes() {
    let (allocator, _source) = roomy();
    allocator.set_byte_limit(200 << 10);
    phase(&allocator, 8, 160_000);
    assert!(allocator.try_reserve(bytes(64), 2000).is_ok());
}

#[test]
fn stats_at_scale_do_not_walk_the_free_chunks() {
    let (allocator, _source) = roomy();
    let taken = take(&allocator, 8, 8 * crate::support::scaled(200_000));
    for (left, start) in taken.iter().enumerate().rev() {
        free(&allocator, [start], 8);
        assert_eq!(allocator.stats().in_use, left);
    }
}

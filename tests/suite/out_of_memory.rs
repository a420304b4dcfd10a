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
fn empty_blocks_of_other_classes_are_reclaimed() {
    let (allocator, _source) = with_budget(20_000);
    for size in [8, 128, 24, 4000] {
        let taken = exhaust(&allocator, size);
        assert!(taken.len() * size >= 16_000);
        free(&allocator, &taken, size);
    }
}

#[test]
fn a_larger_class_lends_its_chunks_and_gets_them_back() {
    let (allocator, source) = with_budget(20_000);
    let large = exhaust(&allocator, 96);
    source.refuse_next(usize::MAX);
    free(&allocator, large.iter().step_by(4), 96);
    assert_eq!(
        exhaust(&allocator, 64),
        [],
        "96-byte chunks are not aligned to 64"
    );
    let spare = allocator.stats().capacity - allocator.stats().in_use;
    let small = exhaust(&allocator, 8);
    assert!(spare > 40 && small.len() == spare && small.iter().all(|start| large.contains(start)));
    free(&allocator, large.iter().skip(1).step_by(4), 96);
    free(&allocator, &small, 8);
    allocator.validate();
    assert_eq!(
        exhaust(&allocator, 96).len(),
        small.len() + (large.len() - 1).div_ceil(4)
    );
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
fn phases_share_memory_also_the_second_time_round() {
    let (allocator, _source) = roomy();
    for size in [64, 72, 96, 128, 4000, 112, 120].repeat(2) {
        phase(&allocator, size, 2 << 20);
    }
    assert!(allocator.stats().peak_bytes_held < 3 << 20);
    allocator.validate();
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn sizes_that_alternated_make_way_for_new_phases() {
    const PHASE: usize = 8 << 20;
    let (allocator, _source) = roomy();
    for size in [96, 128, 96, 128, 96, 128, 104, 112, 120, 88] {
        phase(&allocator, size, PHASE);
    }
    let stats = allocator.stats();
    assert!(
        stats.peak_bytes_held < PHASE * 9 / 4 && stats.bytes_held < PHASE * 5 / 4,
        "{stats:?}"
    );
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn alternating_sizes_settle_down() {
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
fn a_reserve_outlasts_other_sizes() {
    let (allocator, source) = roomy();
    allocator.reserve(bytes(64), 10_000);
    phase(&allocator, 128, 1 << 20);
    source.refuse_next(usize::MAX);
    let before = source.books().requests;
    take(&allocator, 64, 640_000);
    assert_eq!(source.books().requests, before);
    assert!(allocator.try_reserve(bytes(64), 1).is_err());
}

#[test]
fn the_blocks_and_the_map_show_every_class() {
    let (allocator, _source) = with_budget(usize::MAX);
    let taken = [8, 64, 128].map(|size| take(&allocator, size, size * 25));
    let blocks = Vec::from_iter(allocator.blocks());
    assert!(blocks.len() == 6 && blocks.is_sorted_by_key(|block| block.begin()));
    let holds = |start| {
        blocks
            .iter()
            .any(|b| (b.begin().as_ptr()..b.end().as_ptr()).contains(start))
    };
    assert!(taken.iter().flatten().all(holds));
    assert!(
        allocator
            .occupancy()
            .to_string()
            .contains("75 of 180 chunks in use")
    );
}

/// With a walk over the blocks for each loan, this takes minutes.
#[test]
#[cfg_attr(miri, ignore = "long")]
fn borrowing_at_scale_is_linear() {
    let (allocator, source) = roomy();
    source.books().largest_block = 1000;
    let large = take(&allocator, 128, 128 * 60_000);
    free(&allocator, large.iter().step_by(2), 128);
    source.refuse_next(usize::MAX);
    let small = exhaust(&allocator, 8);
    assert!(small.len() >= 30_000);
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

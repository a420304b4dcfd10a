//! What the two-level allocators do when their first level refuses.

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

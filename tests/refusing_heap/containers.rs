//! The container allocators, when the global allocator under them runs out.

use std::alloc::Layout;
use std::ptr::NonNull;

use segpool::{FastPoolAllocator, PoolAllocator};

use crate::heap::BUDGET;

/// Each size gets most of the budget, though the last left it all in cached chunks and empty blocks.
fn each_size_in_turn(
    malloc: impl Fn(Layout) -> Option<NonNull<u8>>,
    free: impl Fn(NonNull<u8>, Layout),
) {
    const RATION: usize = 200_000;
    let sizes = [128, 32, 2048, 64, 90_000, 150_000];
    let mut taken = Vec::with_capacity(RATION);
    BUDGET.set(RATION);
    let served = sizes.map(|size| {
        let layout = Layout::from_size_align(size, 8).unwrap();
        taken.extend(std::iter::from_fn(|| malloc(layout)));
        taken.drain(..).map(|start| free(start, layout)).count() * size
    });
    BUDGET.set(usize::MAX / 2);
    assert!(
        served
            .iter()
            .all(|bytes| (RATION / 3..RATION).contains(bytes)),
        "{served:?}"
    );
}

#[test]
fn nodes_reclaim_what_other_sizes_left() {
    // SAFETY: it frees what it was given, once.
    each_size_in_turn(
        |layout| FastPoolAllocator.malloc(layout),
        |start, layout| unsafe { FastPoolAllocator.free(start, layout) },
    );
}

#[test]
fn runs_reclaim_what_other_sizes_left() {
    // SAFETY: it frees what it was given, once.
    each_size_in_turn(
        |layout| PoolAllocator.malloc(layout),
        |start, layout| unsafe { PoolAllocator.free(start, layout) },
    );
}

//! `MemoryPool` as an allocator: a slot for what fits one, the block source for the rest.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::interface::{RawAllocator, Resized, impl_allocator};
use crate::{MemoryPool, UserAllocator};

#[inline]
fn fits(layout: Layout, slot: Layout) -> bool {
    layout.size() <= slot.size() && layout.align() <= slot.align()
}

// SAFETY: a layout always leads to the slots or always to the source, and the pool keeps both
// kinds of memory outside itself until it is dropped.
unsafe impl<T, const BLOCK_SIZE: usize, A: UserAllocator> RawAllocator
    for MemoryPool<T, BLOCK_SIZE, A>
{
    #[inline]
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        if fits(layout, Self::SLOT) {
            self.allocate(1).map(NonNull::cast)
        } else {
            self.supply().malloc_large(layout)
        }
    }

    #[inline]
    unsafe fn give(&self, start: NonNull<u8>, layout: Layout) {
        if fits(layout, Self::SLOT) {
            // SAFETY: the caller's promise.
            unsafe { self.deallocate(start.cast(), 1) }
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.supply().free_large(start) }
        }
    }

    unsafe fn resize(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Resized {
        if fits(old, Self::SLOT) {
            self.expect_in_use(start);
        }
        match (fits(old, Self::SLOT), fits(new, Self::SLOT)) {
            (true, true) => Resized::To(Some(start)),
            (false, false) if old.align() == new.align() => {
                // SAFETY: the caller's promise.
                Resized::To(unsafe { self.supply().realloc_large(start, new) })
            }
            _ => Resized::NotInPlace,
        }
    }
}

impl_allocator!([T, const BLOCK_SIZE: usize, A: UserAllocator] MemoryPool<T, BLOCK_SIZE, A>);

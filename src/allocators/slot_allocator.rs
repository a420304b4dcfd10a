//! `MemoryPool` as an allocator: a slot for what fits one, the block source for the rest.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::backend::{Allocation, Backend, Change, Resized, Route};
use super::trait_impls::impl_allocator;
use crate::{MemoryPool, UserAllocator};

// SAFETY: the route depends on the layout alone, and the pool keeps both kinds of memory outside
// itself until it is dropped.
unsafe impl<T, const BLOCK_SIZE: usize, A: UserAllocator> Backend for MemoryPool<T, BLOCK_SIZE, A> {
    #[inline]
    fn route(&self, layout: Layout) -> Route {
        match layout.size() <= Self::SLOT.size() && layout.align() <= Self::SLOT.align() {
            true => Route::Class(0),
            false => Route::FirstLevel,
        }
    }

    #[inline]
    unsafe fn take(&self, route: Route, layout: Layout) -> Option<NonNull<u8>> {
        match route {
            Route::Class(_) => self.allocate(1).map(NonNull::cast),
            _ => self.source().malloc_large(layout),
        }
    }

    unsafe fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.source().malloc_large_zeroed(layout)
    }

    fn widen(&self, allocation: Allocation) -> Option<NonNull<u8>> {
        (allocation.route != Route::FirstLevel).then(|| self.own_pointer(allocation.start))
    }

    #[inline]
    unsafe fn give(&self, allocation: Allocation) {
        match allocation.route {
            // SAFETY: the caller's promise.
            Route::Class(_) => unsafe { self.deallocate(allocation.start.cast(), 1) },
            // SAFETY: the caller's promise.
            _ => unsafe { self.source().free_large(allocation.start) },
        }
    }

    unsafe fn resize(&self, allocation: Allocation, new: Layout, change: Change) -> Resized {
        if allocation.route != Route::FirstLevel {
            self.expect_in_use(allocation.start);
        }
        match change {
            Change::SameClass(_) => Resized::To(self.own_pointer(allocation.start)),
            Change::WithinFirstLevel => {
                // SAFETY: the caller's promise.
                unsafe { self.source().realloc_large(allocation.start, new) }.into()
            }
            _ => Resized::NotTried,
        }
    }
}

impl_allocator!([T, const BLOCK_SIZE: usize, A: UserAllocator] MemoryPool<T, BLOCK_SIZE, A>, |this| this);

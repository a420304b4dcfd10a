//! What the threads of a process-wide allocator share.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{OomHandler, SizeClasses, sizes};
use crate::{Stats, UserAllocator};

/// The pooled memory of a process-wide allocator. Allocations of one class are interchangeable.
///
/// # Safety
/// What it hands out fits every layout of the class, or the layout given, and is never reused
/// until it is given back.
pub(crate) unsafe trait Core: 'static {
    fn class_of(layout: Layout) -> Option<usize>;

    #[cfg(feature = "std")]
    fn size_of_class(class: usize) -> usize;

    /// Takes an allocation of `class`; it asks the source only if `grow` is set.
    fn take(&mut self, class: usize, grow: bool) -> Option<NonNull<u8>>;

    /// Like `take`, after the source has refused.
    fn reclaim_for(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.release_memory();
        self.take(class, true)
    }

    /// # Safety
    /// `start` is an allocation of `class`, and is not used again.
    unsafe fn give(&mut self, class: usize, start: NonNull<u8>);

    /// Like `give`, but keeps address order, so that the next batch taken is compact. Scattered
    /// batches would have threads sharing cache lines.
    ///
    /// # Safety
    /// As for `give`.
    #[cfg(feature = "std")]
    #[inline]
    unsafe fn give_in_order(&mut self, class: usize, start: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.give(class, start) }
    }

    /// In checked builds, reports a fault unless `start` is an allocation of `class`.
    fn expect_in_use(&self, class: usize, start: NonNull<u8>);

    fn release_memory(&mut self) -> bool;

    fn stats(&self) -> Stats;

    fn handler(&self) -> Option<OomHandler> {
        None
    }
}

// SAFETY: a class's chunks have its size and alignment, and a chunk on loan has at least those.
unsafe impl<A: UserAllocator + 'static, const N: usize> Core for SizeClasses<A, N> {
    #[inline(always)]
    fn class_of(layout: Layout) -> Option<usize> {
        sizes::class_of(layout, N)
    }

    #[cfg(feature = "std")]
    fn size_of_class(class: usize) -> usize {
        sizes::size_of_class(class)
    }

    #[inline]
    fn take(&mut self, class: usize, grow: bool) -> Option<NonNull<u8>> {
        if grow {
            self.take(class)
        } else {
            self.take_spare(class)
        }
    }

    fn reclaim_for(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.reclaim_for(class)
    }

    #[inline]
    unsafe fn give(&mut self, class: usize, start: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.give(class, start) }
    }

    #[cfg(feature = "std")]
    #[inline]
    unsafe fn give_in_order(&mut self, class: usize, start: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.home_of(class, start).insert(start) }
    }

    fn expect_in_use(&self, class: usize, start: NonNull<u8>) {
        self.expect_in_use(class, start);
    }

    fn release_memory(&mut self) -> bool {
        self.release_memory()
    }

    fn stats(&self) -> Stats {
        self.stats()
    }

    fn handler(&self) -> Option<OomHandler> {
        self.handler
    }
}

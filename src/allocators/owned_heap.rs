//! What lies behind an `OwnedTwoLevelAllocator`'s lock: size classes and large allocations, or over a
//! fixed source a `FixedHeap`.
//!
//! Every call asks the source which it is. For most sources the answer is a constant, so a program
//! links only one of the two.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::backend::{Allocation, Change, OomHandler, Resized, Route};
use super::class_pools::ClassPools;
use super::fixed_heap::FixedHeap;
use super::size_classes::{SGI_CLASSES, class_of};
use crate::fault::CHECKED;
use crate::pool::SharedSource;
use crate::{Occupancy, OutOfMemory, PodPtr, Stats, UserAllocator};

/// Dropping it returns everything to the source.
pub(super) struct OwnedHeap<A: UserAllocator> {
    /// It has the source, and nothing else if that is fixed.
    pools: ClassPools<A, SGI_CLASSES>,
    /// Invariant: its memory came from the source in `pools`, and it has none unless that is fixed.
    fixed: FixedHeap,
    pub(super) handler: Option<OomHandler>,
}

impl<A: UserAllocator> OwnedHeap<A> {
    pub(super) const fn new(source: A, brief_calls: bool) -> Self {
        Self {
            pools: ClassPools::new(source),
            fixed: FixedHeap::new(brief_calls),
            handler: None,
        }
    }

    /// A fixed heap pays no attention to it.
    #[inline(always)]
    pub(super) fn route(layout: Layout) -> Route {
        class_of(layout, SGI_CLASSES).map_or(Route::FirstLevel, Route::Class)
    }

    #[inline(always)]
    fn is_fixed(&self) -> bool {
        self.pools.supply().source.fixed_room().is_some()
    }

    /// # Safety
    /// Neither the supply nor its source is replaced.
    #[inline(always)]
    unsafe fn parts(&mut self) -> (&mut FixedHeap, &mut SharedSource<A>) {
        // SAFETY: the caller's promise.
        (&mut self.fixed, unsafe { self.pools.supply_mut() })
    }

    /// # Safety
    /// As for `Backend::take`.
    #[inline(always)]
    pub(super) unsafe fn take(&mut self, route: Route, layout: Layout) -> Option<NonNull<u8>> {
        if self.is_fixed() {
            // SAFETY: nothing is replaced.
            let (fixed, supply) = unsafe { self.parts() };
            // SAFETY: the caller's promise, and the invariant on `fixed`.
            return unsafe { fixed.take(layout, &mut supply.source) };
        }
        match route {
            Route::Class(class) => self.pools.take_and_sweep(class),
            _ => self.pools.malloc_large(layout),
        }
    }

    pub(super) fn take_zeroed(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        if self.is_fixed() {
            return None;
        }
        self.pools.share_if_due();
        // SAFETY: nothing is replaced.
        unsafe { self.pools.supply_mut() }.malloc_large_zeroed(layout)
    }

    #[cfg(segpool_allocator)]
    pub(super) fn widen(&self, allocation: Allocation) -> Option<NonNull<u8>> {
        match allocation.route {
            _ if self.is_fixed() => self.fixed.own_pointer(allocation.start),
            Route::Class(class) => Some(self.pools.own_pointer(class, allocation.start)),
            _ => None,
        }
    }

    /// # Safety
    /// As for `Backend::give`.
    #[inline(always)]
    pub(super) unsafe fn give(&mut self, allocation: Allocation) {
        let is_fixed = self.is_fixed();
        // SAFETY: nothing is replaced.
        let (fixed, supply) = unsafe { self.parts() };
        match allocation.route {
            // SAFETY: the caller's promise, and the invariant on `fixed`.
            _ if is_fixed => unsafe {
                fixed.give(allocation.start, allocation.layout, &mut supply.source)
            },
            // SAFETY: the caller's promise.
            Route::Class(class) => unsafe { self.pools.give(class, allocation.start) },
            // SAFETY: the caller's promise.
            _ => unsafe { supply.free_large(allocation.start) },
        }
    }

    /// # Safety
    /// As for `Backend::resize`.
    #[inline]
    pub(super) unsafe fn resize(
        &mut self,
        allocation: Allocation,
        new: Layout,
        change: Change,
    ) -> Resized {
        let (Allocation { start, layout, .. }, is_fixed) = (allocation, self.is_fixed());
        if change == Change::WithinFirstLevel && !is_fixed {
            self.pools.share_if_due();
        }
        // SAFETY: nothing is replaced.
        let (fixed, supply) = unsafe { self.parts() };
        match (change, allocation.route) {
            // SAFETY: the caller's promise, and the invariant on `fixed`.
            _ if is_fixed => unsafe { fixed.resize(start, layout, new, &mut supply.source) }.into(),
            // SAFETY: the caller's promise.
            (Change::WithinFirstLevel, _) => unsafe { supply.realloc_large(start, new) }.into(),
            (Change::SameClass(class), _) => Resized::To(self.pools.own_pointer(class, start)),
            (_, Route::Class(class)) if CHECKED => {
                self.pools.own_pointer(class, start);
                Resized::NotTried
            }
            _ => Resized::NotTried,
        }
    }

    /// A fixed heap has made all the room that it can before it refuses.
    #[inline]
    pub(super) fn make_room(&mut self) -> bool {
        let classes = !self.is_fixed();
        if classes {
            self.pools.release_memory();
        }
        classes
    }

    #[inline]
    pub(super) fn borrow(&mut self, class: usize) -> Option<NonNull<u8>> {
        (!self.is_fixed()).then(|| self.pools.borrow(class))?
    }

    pub(super) fn reserve(&mut self, layout: Layout, count: usize) -> Result<(), OutOfMemory> {
        match Self::route(layout) {
            Route::Class(class) if layout.size() > 0 && count > 0 && !self.is_fixed() => {
                self.pools.reserve(class, count)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn release_memory(&mut self) -> bool {
        match self.is_fixed() {
            true => self.fixed.release_memory(),
            false => self.pools.release_memory(),
        }
    }

    pub(super) fn trim(&mut self) -> usize {
        if !self.is_fixed() {
            return self.pools.trim();
        }
        let before = self.fixed.stats().bytes_held;
        self.fixed.release_memory();
        before - self.fixed.stats().bytes_held
    }

    pub(super) fn stats(&self) -> Stats {
        match self.is_fixed() {
            true => self.fixed.stats(),
            false => self.pools.stats(),
        }
    }

    pub(super) fn validate(&self) {
        match self.is_fixed() {
            true => self.fixed.validate(),
            false => self.pools.validate(),
        }
    }

    pub(super) fn occupancy(&self) -> Occupancy {
        self.pools.occupancy()
    }

    pub(super) fn block_above(&self, address: usize) -> Option<PodPtr> {
        self.pools.block_above(address)
    }

    pub(super) fn byte_limit(&self) -> usize {
        self.pools.supply().byte_limit()
    }

    pub(super) fn set_byte_limit(&mut self, bytes: usize) {
        self.pools.set_byte_limit(bytes);
    }

    pub(super) fn chunk_limit(&self) -> usize {
        self.pools.chunk_limit
    }

    pub(super) fn set_chunk_limit(&mut self, chunks: usize) {
        self.pools.chunk_limit = chunks;
    }
}

impl<A: UserAllocator> Drop for OwnedHeap<A> {
    fn drop(&mut self) {
        let is_fixed = self.is_fixed();
        // SAFETY: nothing is replaced.
        let (fixed, supply) = unsafe { self.parts() };
        match is_fixed {
            // SAFETY: the invariant on `fixed`; an allocator's memory ends with it.
            true => unsafe { fixed.dispose(&mut supply.source) },
            // SAFETY: an allocator's memory ends with it.
            false => unsafe { self.pools.dispose() },
        }
    }
}

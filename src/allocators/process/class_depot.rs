//! Size classes as a depot: how they trade with thread caches, a batch at a time.
//!
//! Small chunks go back in address order, so that the next batch is compact. Scattered batches would
//! have threads sharing cache lines. Large chunks share few lines and come back soon, so they go to
//! the front of their pool's list, which is quicker.

use core::alloc::Layout;
use core::iter::from_fn;
use core::ptr::NonNull;

use super::deferred_source::DeferredSource;
use super::depot::Depot;
use crate::Stats;
use crate::allocators::backend::{Allocation, Route};
use crate::allocators::class_pools::{Class, ClassPools, sweep::SweepStep};
use crate::allocators::sharing::{Demand, Sharing};
use crate::allocators::size_classes::{SGI_CLASSES, class_of};

/// The first `N` size classes.
pub(super) type ClassDepot<const N: usize> = ClassPools<DeferredSource, N>;

// SAFETY: `class_of` goes by the layout alone, and names a class whose chunks fit it.
unsafe impl<const N: usize> Depot for ClassDepot<N> {
    #[inline(always)]
    fn route(layout: Layout) -> Route {
        class_of(layout, N).map_or(Route::FirstLevel, Route::Class)
    }

    #[inline]
    fn source(&mut self) -> &DeferredSource {
        self.supply().source.inner()
    }

    fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        ClassPools::take(self, class)
    }

    #[inline]
    fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]) {
        if let Some(Class { pool, in_use, .. }) = self.get_mut(class) {
            let spares = places.iter_mut().zip(from_fn(|| pool.pop()));
            *in_use += spares.map(|(place, chunk)| *place = Some(chunk)).count();
        }
    }

    /// The lowest row may lie in memory that has never been touched, while scattered chunks that are
    /// resident go unused. So unless many used chunks are free, a row must start at the first free one.
    fn take_row(&mut self, class: usize, count: usize) -> Option<NonNull<u8>> {
        let class = self.get_mut(class)?;
        let used_before = class.high_water.saturating_sub(class.in_use);
        let first = if used_before >= 4 * count {
            class.pool.take_run(count)?
        } else {
            let lowest = class.pool.pop()?;
            // SAFETY: it has just been taken, so it is a run of 1.
            if !unsafe { class.pool.resize_run(lowest, 1, count) } {
                // SAFETY: it has just been taken.
                unsafe { class.pool.insert(lowest) };
                return None;
            }
            class.pool.own_pointer(lowest)
        };
        class.in_use += count;
        Some(first)
    }

    fn borrow(&mut self, class: usize) -> Option<NonNull<u8>> {
        ClassPools::borrow(self, class)
    }

    #[inline]
    unsafe fn give(&mut self, class: usize, start: NonNull<u8>) {
        let pool = self.check_in(class, start, 1);
        match class {
            // SAFETY: the caller's promise.
            ..SGI_CLASSES => unsafe { pool.insert(start) },
            // SAFETY: the caller's promise.
            _ => unsafe { pool.push(start) },
        }
    }

    #[inline]
    unsafe fn give_all(
        &mut self,
        class: usize,
        count: usize,
        starts: impl Iterator<Item = NonNull<u8>>,
    ) {
        let mut starts = starts.peekable();
        match starts.peek() {
            Some(&first) if class < SGI_CLASSES && !self.has_loans() => {
                // SAFETY: the caller's promise, and with no loans they are all that class's own.
                unsafe { self.check_in(class, first, count).insert_all(starts) }
            }
            // SAFETY: the caller's promise.
            _ => starts.for_each(|start| unsafe { Depot::give(self, class, start) }),
        }
    }

    #[inline]
    unsafe fn give_row(&mut self, class: usize, first: NonNull<u8>, count: usize) {
        // SAFETY: the caller's promise. The row lies in one block, since a trailer follows each block's
        // chunks. A borrowed chunk is longer than the others, so it is a row by itself.
        unsafe { self.check_in(class, first, count).insert_run(first, count) }
    }

    fn own_pointer(&mut self, allocation: Allocation) -> NonNull<u8> {
        match allocation.route {
            Route::Class(class) => ClassPools::own_pointer(self, class, allocation.start),
            _ => allocation.start,
        }
    }

    #[inline]
    fn is_sharing_due(&mut self) -> bool {
        self.schedule().is_due()
    }

    fn share_with_large_request(&mut self) {
        self.share(Demand::LargeRequest);
    }

    #[inline(always)]
    fn is_sweeping(&self) -> bool {
        self.sweeping
    }

    fn begin_sweep_step(&mut self) -> Option<SweepStep> {
        ClassPools::begin_sweep_step(self)
    }

    unsafe fn end_sweep_step(&mut self, step: &mut SweepStep) {
        // SAFETY: the same contract.
        unsafe { ClassPools::end_sweep_step(self, step) }
    }

    fn release_memory(&mut self) -> bool {
        ClassPools::release_memory(self)
    }

    fn trim(&mut self) -> usize {
        ClassPools::trim(self)
    }

    fn stats(&mut self) -> Stats {
        ClassPools::stats(self)
    }
}

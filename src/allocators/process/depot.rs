//! What a process-wide allocator asks of the pools that its threads share.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::deferred_source::DeferredSource;
use crate::Stats;
use crate::allocators::backend::{Allocation, Route};
use crate::allocators::class_pools::sweep::SweepStep;

/// The pools behind a process-wide allocator's lock. A *row* is adjacent allocations of one class,
/// which a pool takes or gives for about the price of one.
///
/// # Safety
/// A layout always has the same route. What is taken for that route fits the layout, and stays valid
/// until it is given back or the depot is dropped. All blocks come from `source`.
pub(in crate::allocators) unsafe trait Depot {
    /// Whether its allocations are runs, which `resize_run` can move from one class to another.
    const HAS_RUNS: bool = false;

    fn route(layout: Layout) -> Route;

    fn source(&mut self) -> &DeferredSource;

    /// Takes an allocation of `class`, adding a block if need be.
    fn take(&mut self, class: usize) -> Option<NonNull<u8>>;

    /// Fills `places` with allocations of `class`, as far as that needs no block.
    fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]);

    /// Takes a row of `count`, at least 2, if there is a good place for one.
    fn take_row(&mut self, _class: usize, _count: usize) -> Option<NonNull<u8>> {
        None
    }

    /// A chunk of a larger class that can stand in for one of `class`.
    fn borrow(&mut self, _class: usize) -> Option<NonNull<u8>> {
        None
    }

    /// # Safety
    /// `start` is an allocation of `class` from this depot, and is not used again.
    unsafe fn give(&mut self, class: usize, start: NonNull<u8>);

    /// # Safety
    /// As for `give`, for each of `starts`, which are `count`.
    unsafe fn give_all(
        &mut self,
        class: usize,
        count: usize,
        starts: impl Iterator<Item = NonNull<u8>>,
    );

    /// Only the address of `first` is used.
    ///
    /// # Safety
    /// As for `give`, for a row of `count` at that address.
    unsafe fn give_row(&mut self, class: usize, first: NonNull<u8>, count: usize);

    /// Serves `Route::Run`.
    fn take_run(&mut self, _: Layout) -> Option<NonNull<u8>> {
        unreachable!("this depot routes nothing to runs")
    }

    /// # Safety
    /// The depot `HAS_RUNS`. `start` is its allocation of `bytes`, and is not used again.
    unsafe fn give_run(&mut self, _start: NonNull<u8>, _bytes: usize) {
        unreachable!("this depot has no runs")
    }

    /// # Safety
    /// As for `give_run`, if it succeeds. `new` is not routed to the first level.
    unsafe fn resize_run(
        &mut self,
        _: NonNull<u8>,
        _bytes: usize,
        _new: Layout,
    ) -> Option<NonNull<u8>> {
        unreachable!("this depot has no runs")
    }

    /// The block's own pointer to a pooled allocation. Checked builds report a fault unless it is in use.
    fn own_pointer(&mut self, allocation: Allocation) -> NonNull<u8>;

    /// Whether enough has been freed that a large request should call `share_with_large_request`.
    fn is_sharing_due(&mut self) -> bool;

    /// Returns the empty blocks that the pools do not retain.
    fn share_with_large_request(&mut self);

    /// Whether free pages are waiting to be discarded, by way of the next two calls.
    #[inline(always)]
    fn is_sweeping(&self) -> bool {
        false
    }

    fn begin_sweep_step(&mut self) -> Option<SweepStep> {
        None
    }

    /// # Safety
    /// It came from this depot, and its pages are not used again.
    unsafe fn end_sweep_step(&mut self, _: &mut SweepStep) {}

    fn release_memory(&mut self) -> bool;

    fn trim(&mut self) -> usize;

    fn stats(&mut self) -> Stats;
}

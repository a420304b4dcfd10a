//! What the router asks of each allocator, and the terms in which it asks.

use core::alloc::Layout;
use core::ptr::NonNull;

/// Called with a request that could not be met, once reclaiming has failed. It may free memory,
/// even to the allocator that calls it, and returns whether to try again. It may end the process;
/// if it panics the process aborts.
///
/// It must not call a `SingletonPool` that gets its blocks from this allocator: the request may be
/// that pool's, made under its lock.
pub type OomHandler = fn(Layout) -> bool;

/// The alignment of the request by which an allocator finds out whether it is the global one.
pub(super) const PROBE_ALIGN: usize = 256;

/// What serves a layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// A chunk of this class. All chunks of a class are interchangeable.
    Class(usize),
    /// Adjacent chunks of one pool.
    #[allow(dead_code, reason = "some builds have no allocator with runs")]
    Run,
    /// Memory of its own, from the allocator underneath.
    FirstLevel,
}

/// An allocation that is handed back.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    /// It may cover no more than `layout`, as a pointer from a `Box` does. The fast paths write a
    /// link through it and hand it out again, to which Stacked Borrows objects.
    pub(super) start: NonNull<u8>,
    pub(super) layout: Layout,
    pub(super) route: Route,
}

/// How the routes before and after a resize compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    SameClass(usize),
    /// From one class or run to another.
    WithinPools,
    /// The alignment stays too, so the first level can do it.
    WithinFirstLevel,
    Across,
}

pub(super) enum Resized {
    To(NonNull<u8>),
    /// It has to be copied to a new allocation.
    NotTried,
    OutOfMemory,
}

impl From<Option<NonNull<u8>>> for Resized {
    #[inline]
    fn from(outcome: Option<NonNull<u8>>) -> Self {
        outcome.map_or(Self::OutOfMemory, Self::To)
    }
}

/// The part of an allocator that is its own. Every route that it sees is the one that it chose
/// for that layout.
///
/// # Safety
/// A layout always has the same route. Memory that any call returns fits the layout asked for, and
/// stays valid until it is given back or the allocator and all its copies are gone.
pub(super) unsafe trait Backend {
    /// Whether it has the two `cached` calls. They are then all that is inlined.
    const CACHES: bool = false;

    /// With caches it must not give size 0 a class, as the router looks there before it checks the size.
    fn route(&self, layout: Layout) -> Route;

    /// Takes a chunk of `class` with no lock and no way to panic.
    #[inline(always)]
    fn take_cached(&self, _class: usize) -> Option<NonNull<u8>> {
        None
    }

    /// Frees a chunk of `class` likewise, and returns whether it could.
    ///
    /// # Safety
    /// It is a live allocation of that class, and if this succeeds is not used again.
    #[inline(always)]
    unsafe fn give_cached(&self, _class: usize, _: NonNull<u8>) -> bool {
        false
    }

    /// # Safety
    /// The size is not 0, and `route` is the layout's.
    unsafe fn take(&self, route: Route, layout: Layout) -> Option<NonNull<u8>>;

    /// Zeroed memory from the first level, if that is cheaper than writing the zeroes.
    ///
    /// # Safety
    /// As for `take`, with `Route::FirstLevel`.
    #[inline]
    unsafe fn take_zeroed(&self, _: Layout) -> Option<NonNull<u8>> {
        None
    }

    /// # Safety
    /// `allocation` describes a live allocation of this allocator, which is not used again.
    unsafe fn give(&self, allocation: Allocation);

    /// Resizes, where that is cheaper than taking, copying and giving. What grows in place is
    /// returned through the block's own pointer. Checked builds report a fault unless it is in use.
    ///
    /// # Safety
    /// As for `give` if it succeeds. The new size is not 0, and `change` is what the router found.
    unsafe fn resize(&self, allocation: Allocation, new: Layout, change: Change) -> Resized;

    /// The block's own pointer to a live allocation, if it can tell without waiting for user code.
    #[cfg(segpool_allocator)]
    fn widen(&self, allocation: Allocation) -> Option<NonNull<u8>>;

    /// Whether this request, which is aligned to `PROBE_ALIGN`, is only a probe.
    #[inline(always)]
    fn is_probed(&self) -> bool {
        false
    }

    /// Returns what it can to the first level, and says whether asking again is worth it.
    fn make_room(&self) -> bool {
        false
    }

    /// A chunk of a larger class that can stand in for one of `class`.
    fn borrow(&self, _class: usize) -> Option<NonNull<u8>> {
        None
    }

    fn handler(&self) -> Option<OomHandler> {
        None
    }

    /// The last word on a request that is about to fail.
    fn last_resort(&self, _: Layout) -> Option<NonNull<u8>> {
        None
    }
}

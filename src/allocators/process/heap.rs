//! The way of a call through a process-wide allocator: the thread's cache, the depot, the first level.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::depot::Depot;
use super::locked_depot::{FirstLevel, LockedDepot};
use super::run_depot::{RUN_CHUNK, run_length};
use super::thread_cache::ThreadCache;
use crate::abort::without_unwinding;
use crate::allocators::backend::{Allocation, Backend, Change, OomHandler, Resized, Route};
use crate::fault::CHECKED;
use crate::{Stats, UserAllocator};

/// Leads to the statics of one process-wide allocator. That makes it a `Backend`.
///
/// # Safety
/// `depot` is always the same, and is the one that the caches hold. What `fall_back` returns can be
/// freed as if the allocator had served that layout.
pub(in crate::allocators) unsafe trait ProcessHeap:
    Sized + 'static
{
    type Depot: Depot;
    type FirstLevel: FirstLevel;

    /// Whether blocks that go back for a large request lose their pages. The first level may build the
    /// buffer from them, and all of it would then be resident, however little of it is written.
    const DISCARDS_FOR_LARGE_REQUESTS: bool = true;

    fn depot() -> &'static LockedDepot<Self::Depot, Self::FirstLevel>;

    /// Calls `action` with this thread's cache, if the build has caches.
    fn with_cache<R>(
        action: impl FnOnce(&ThreadCache<Self::Depot, Self::FirstLevel>) -> R,
    ) -> Option<R>;

    /// Serves as `Backend::is_probed`.
    #[inline(always)]
    fn notes_probe() -> bool {
        false
    }

    /// Serves as `Backend::last_resort`.
    fn fall_back(_: Layout) -> Option<NonNull<u8>> {
        None
    }

    fn release_memory() -> bool {
        with_cache_emptied::<Self, _>(Depot::release_memory) == Some(true)
    }

    fn trim() -> usize {
        let bytes = with_cache_emptied::<Self, _>(|depot| {
            depot.source().discard_returned_blocks();
            depot.trim()
        });
        // Blocks that went back earlier, and freed large allocations, are still resident there.
        #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
        // SAFETY: it has no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
        bytes.unwrap_or(0)
    }

    fn stats() -> Stats {
        with_cache_emptied::<Self, _>(Depot::stats).unwrap_or_default()
    }

    #[cfg(feature = "std")]
    fn set_handler(new: Option<OomHandler>) -> Option<OomHandler> {
        Self::depot().with_handler(|handler| core::mem::replace(handler, new))?
    }
}

/// Calls `action` under the lock, once this thread's cache has gone back to the depot.
fn with_cache_emptied<H: ProcessHeap, R>(action: impl FnMut(&mut H::Depot) -> R) -> Option<R> {
    without_unwinding(|| {
        H::with_cache(ThreadCache::empty);
        H::depot().update(action)
    })
}

#[inline(never)]
fn take_run<H: ProcessHeap>(layout: Layout) -> Option<NonNull<u8>> {
    H::depot().visit(|depot| depot.take_run(layout))
}

/// # Safety
/// As for `Depot::give_run`.
#[inline(never)]
unsafe fn give_run<H: ProcessHeap>(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    H::depot().update(|depot| unsafe { depot.give_run(start, bytes) });
}

/// # Safety
/// As for `Depot::resize_run`.
#[inline(never)]
unsafe fn resize_run<H: ProcessHeap>(start: NonNull<u8>, bytes: usize, new: Layout) -> Resized {
    // SAFETY: the caller's promise.
    let resize = |depot: &mut H::Depot| unsafe { depot.resize_run(start, bytes, new) };
    let end = |bytes: usize| start.addr().get() + run_length(bytes) * RUN_CHUNK;
    H::with_cache(|cache| cache.vacate_and(end(bytes)..end(new.size()), resize))
        .unwrap_or_else(|| H::depot().visit(resize))
        .into()
}

/// Whether this thread's cache has an allocation ready for `route`.
#[inline]
fn has_cached<H: ProcessHeap>(route: Route) -> bool {
    matches!(route, Route::Class(class) if H::with_cache(|cache| cache.has(class)) == Some(true))
}

/// Fills this thread's cache for `route`. Where one vector had to move, the next probably will too.
#[inline]
fn stock_cache<H: ProcessHeap>(route: Route) {
    if let Route::Class(class) = route {
        H::with_cache(|cache| {
            let spare = (cache.is_open() && !cache.has(class)).then(|| cache.refill(class))??;
            // SAFETY: it has just been taken.
            unsafe { cache.overflow(class, spare) };
            Some(())
        });
    }
}

#[inline(never)]
fn own_pointer<H: ProcessHeap>(allocation: Allocation) -> NonNull<u8> {
    (H::depot().update(|depot| depot.own_pointer(allocation))).unwrap_or(allocation.start)
}

/// The first level, once the pools have returned what a request to it could use.
#[inline(always)]
fn first_level_after_sharing<H: ProcessHeap>() -> H::FirstLevel {
    #[cold]
    #[inline(never)]
    fn share<H: ProcessHeap>() {
        H::with_cache(ThreadCache::empty_draining_bins);
        H::depot().update(|depot| {
            if H::DISCARDS_FOR_LARGE_REQUESTS {
                depot.source().discard_returned_blocks();
            }
            depot.share_with_large_request();
        });
    }
    if H::depot().is_sharing_due() {
        share::<H>();
    }
    H::FirstLevel::SOURCE
}

// SAFETY: `Depot` and `FirstLevel` promise this of their routes, and the depot lives for ever.
unsafe impl<H: ProcessHeap> Backend for H {
    const CACHES: bool = cfg!(feature = "std");

    #[inline(always)]
    fn route(&self, layout: Layout) -> Route {
        H::Depot::route(layout)
    }

    #[inline(always)]
    fn take_cached(&self, class: usize) -> Option<NonNull<u8>> {
        H::with_cache(|cache| cache.pop(class))?
    }

    #[inline(always)]
    unsafe fn give_cached(&self, class: usize, start: NonNull<u8>) -> bool {
        // SAFETY: the caller's promise.
        H::with_cache(|cache| unsafe { cache.push(class, start) }) == Some(true)
    }

    #[inline(always)]
    unsafe fn take(&self, route: Route, layout: Layout) -> Option<NonNull<u8>> {
        match route {
            Route::Class(class) => {
                H::depot().sweep_if_due();
                H::with_cache(|cache| cache.refill(class))
                    .unwrap_or_else(|| H::depot().visit(|depot| depot.take(class)))
            }
            Route::Run => take_run::<H>(layout),
            Route::FirstLevel => first_level_after_sharing::<H>().malloc(layout),
        }
    }

    #[inline]
    unsafe fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        first_level_after_sharing::<H>().malloc_prezeroed(layout)
    }

    #[inline(always)]
    unsafe fn give(&self, allocation: Allocation) {
        let Allocation {
            start,
            layout,
            route,
        } = allocation;
        match route {
            Route::Class(class) => {
                // SAFETY: the caller's promise.
                if H::with_cache(|cache| unsafe { cache.overflow(class, start) }).is_none() {
                    // SAFETY: the caller's promise.
                    H::depot().update(|depot| unsafe { depot.give(class, start) });
                }
            }
            // SAFETY: the caller's promise.
            Route::Run => unsafe { give_run::<H>(start, layout.size()) },
            // SAFETY: the caller's promise.
            Route::FirstLevel => unsafe { { H::FirstLevel::SOURCE }.free(start, layout) },
        }
    }

    #[inline(always)]
    unsafe fn resize(&self, allocation: Allocation, new: Layout, change: Change) -> Resized {
        let Allocation {
            start,
            layout,
            route,
        } = allocation;
        if CHECKED && route != Route::FirstLevel {
            // This reports an allocation that is not in use.
            own_pointer::<H>(allocation);
        }
        match change {
            Change::SameClass(_) if new.size() <= layout.size() => Resized::To(start),
            Change::SameClass(_) => Resized::To(own_pointer::<H>(allocation)),
            // A copy between two cached classes is quicker than the lock that growing in place needs.
            Change::WithinPools
                if new.size() > layout.size() && has_cached::<H>(self.route(new)) =>
            {
                Resized::NotTried
            }
            Change::WithinPools if H::Depot::HAS_RUNS => {
                // SAFETY: the caller's promise.
                let resized = unsafe { resize_run::<H>(start, layout.size(), new) };
                if matches!(resized, Resized::To(moved) if moved != start) {
                    stock_cache::<H>(self.route(new));
                }
                resized
            }
            Change::WithinFirstLevel => {
                // SAFETY: the caller's promise, and `new` is a valid layout with this alignment.
                unsafe { first_level_after_sharing::<H>().realloc(start, layout, new.size()) }
                    .into()
            }
            _ => Resized::NotTried,
        }
    }

    #[cfg(segpool_allocator)]
    fn widen(&self, allocation: Allocation) -> Option<NonNull<u8>> {
        (allocation.route != Route::FirstLevel).then(|| own_pointer::<H>(allocation))
    }

    #[inline(always)]
    fn is_probed(&self) -> bool {
        H::notes_probe()
    }

    fn make_room(&self) -> bool {
        H::release_memory();
        true
    }

    fn borrow(&self, class: usize) -> Option<NonNull<u8>> {
        H::depot().update(|depot| depot.borrow(class))?
    }

    fn handler(&self) -> Option<OomHandler> {
        H::depot().with_handler(|handler| *handler)?
    }

    fn last_resort(&self, layout: Layout) -> Option<NonNull<u8>> {
        H::fall_back(layout)
    }
}

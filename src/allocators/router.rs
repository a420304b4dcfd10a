//! From a `Layout` to a class, a run or the first level, and what follows a refusal.
//!
//! Everything that the allocators do alike is here: empty layouts, zeroing, moving, the
//! out-of-memory steps, and never unwinding.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use super::backend::{Allocation, Backend, Change, PROBE_ALIGN, Resized, Route};
use crate::abort::without_unwinding;

/// With caches, only a hit in the cache is inlined into the caller.
#[inline(always)]
pub(super) fn allocate<B: Backend>(backend: &B, layout: Layout) -> Option<NonNull<u8>> {
    #[inline(never)]
    fn out_of_line(backend: &impl Backend, layout: Layout) -> Option<NonNull<u8>> {
        allocate_uncached(backend, layout)
    }
    if !B::CACHES {
        return allocate_uncached(backend, layout);
    }
    if let Route::Class(class) = backend.route(layout) {
        if let Some(start) = backend.take_cached(class) {
            return Some(start);
        }
    }
    out_of_line(backend, layout)
}

#[inline(always)]
fn allocate_uncached(backend: &impl Backend, layout: Layout) -> Option<NonNull<u8>> {
    if layout.size() == 0 {
        return NonNull::new(ptr::without_provenance_mut(layout.align()));
    }
    if layout.align() == PROBE_ALIGN && backend.is_probed() {
        return None;
    }
    // SAFETY: the size is not 0, and the route is the layout's.
    without_unwinding(
        #[inline(always)]
        || unsafe { backend.take(backend.route(layout), layout) },
    )
    .or_else(|| allocate_after_refusal(backend, layout))
}

#[cold]
#[inline(never)]
fn allocate_after_refusal(backend: &impl Backend, layout: Layout) -> Option<NonNull<u8>> {
    let route = (layout.size() > 0).then(|| backend.route(layout))?;
    without_unwinding(|| {
        // SAFETY: the size is not 0, and the route is the layout's.
        retry_after_refusal(backend, route, layout, || unsafe {
            backend.take(route, layout)
        })
        .or_else(|| backend.last_resort(layout))
    })
}

/// The steps after `attempt` has been refused: release memory and try again, borrow a larger chunk,
/// call the handler, and start over if that asks for it. No lock is held between them.
#[cold]
fn retry_after_refusal(
    backend: &impl Backend,
    route: Route,
    layout: Layout,
    attempt: impl Fn() -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    let mut handled = false;
    loop {
        let granted = (backend.make_room() || handled).then(&attempt).flatten();
        let granted = granted.or_else(|| match route {
            Route::Class(class) => backend.borrow(class),
            _ => None,
        });
        if granted.is_some() || !backend.handler()?(layout) {
            return granted;
        }
        handled = true;
    }
}

#[inline]
pub(super) fn allocate_zeroed(backend: &impl Backend, layout: Layout) -> Option<NonNull<u8>> {
    if layout.size() > 0 && backend.route(layout) == Route::FirstLevel {
        // SAFETY: both conditions have just been checked.
        if let Some(start) = without_unwinding(|| unsafe { backend.take_zeroed(layout) }) {
            return Some(start);
        }
    }
    let start = allocate(backend, layout)?;
    // SAFETY: the memory has just been allocated with this size.
    unsafe { start.write_bytes(0, layout.size()) };
    Some(start)
}

#[inline(always)]
fn describe(backend: &impl Backend, start: NonNull<u8>, layout: Layout) -> Allocation {
    Allocation {
        start,
        layout,
        route: backend.route(layout),
    }
}

/// The pointer through which the `Allocator` trait takes `start` back. One from a `Box` covers only
/// the value, so for Miri's sake it is the block's own. `GlobalAlloc` must not do this: std's `Box` is
/// still protected during its free, and allows no other pointer.
#[cfg(segpool_allocator)]
#[inline(always)]
pub(super) fn handed_back(
    backend: &impl Backend,
    start: NonNull<u8>,
    layout: Layout,
) -> NonNull<u8> {
    if !cfg!(miri) || layout.size() == 0 {
        return start;
    }
    without_unwinding(|| backend.widen(describe(backend, start, layout))).unwrap_or(start)
}

/// # Safety
/// `start` came from `backend` with this `layout`, and is not used again.
#[inline(always)]
pub(super) unsafe fn deallocate<B: Backend>(backend: &B, start: NonNull<u8>, layout: Layout) {
    #[inline(never)]
    unsafe fn out_of_line(backend: &impl Backend, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { deallocate_uncached(backend, start, layout) }
    }
    match backend.route(layout) {
        // SAFETY: the same contract.
        _ if !B::CACHES => unsafe { deallocate_uncached(backend, start, layout) },
        // SAFETY: the same contract.
        Route::Class(class) if unsafe { backend.give_cached(class, start) } => {}
        // SAFETY: the same contract.
        _ => unsafe { out_of_line(backend, start, layout) },
    }
}

/// # Safety
/// As for `deallocate`.
#[inline(always)]
unsafe fn deallocate_uncached(backend: &impl Backend, start: NonNull<u8>, layout: Layout) {
    if layout.size() > 0 {
        // SAFETY: the caller's promise.
        without_unwinding(
            #[inline(always)]
            || unsafe { backend.give(describe(backend, start, layout)) },
        );
    }
}

/// Changes size, alignment or both. On failure the allocation is as it was.
///
/// # Safety
/// As for `deallocate` with `old`, if it succeeds.
#[inline]
pub(super) unsafe fn reallocate(
    backend: &impl Backend,
    start: NonNull<u8>,
    old: Layout,
    new: Layout,
) -> Option<NonNull<u8>> {
    let kept = old.size().min(new.size());
    let resized = match kept {
        0 => Resized::NotTried,
        // SAFETY: the caller's promise, and neither size is 0.
        _ => without_unwinding(|| unsafe { resize(backend, describe(backend, start, old), new) }),
    };
    let moved = match resized {
        Resized::To(start) => return Some(start),
        Resized::NotTried => allocate(backend, new)?,
        Resized::OutOfMemory => without_unwinding(|| backend.last_resort(new))?,
    };
    // SAFETY: both are live, so they are apart, and both hold `kept` bytes.
    unsafe { moved.copy_from_nonoverlapping(start, kept) };
    // SAFETY: the caller's promise.
    unsafe { deallocate(backend, start, old) };
    Some(moved)
}

/// # Safety
/// As for `Backend::give` if it succeeds, and the new size is not 0.
#[inline(always)]
unsafe fn resize(backend: &impl Backend, allocation: Allocation, new: Layout) -> Resized {
    let change = match (allocation.route, backend.route(new)) {
        (Route::Class(from), Route::Class(to)) if from == to => Change::SameClass(from),
        (Route::FirstLevel, Route::FirstLevel) if allocation.layout.align() == new.align() => {
            Change::WithinFirstLevel
        }
        (Route::FirstLevel, _) | (_, Route::FirstLevel) => Change::Across,
        _ => Change::WithinPools,
    };
    // SAFETY: the caller's promise.
    let attempt = || unsafe { backend.resize(allocation, new, change) };
    match attempt() {
        Resized::OutOfMemory => {
            retry_after_refusal(backend, Route::FirstLevel, new, || match attempt() {
                Resized::To(start) => Some(start),
                _ => None,
            })
            .into()
        }
        outcome => outcome,
    }
}

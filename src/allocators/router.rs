//! From a `Layout` to a class, a run or the first level, and what follows a refusal.
//!
//! Everything that the allocators do alike is here: empty layouts, zeroing, moving, the
//! out-of-memory steps, and never unwinding.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use crate::abort::without_unwinding;

/// Called with a request that could not be met, once reclaiming has failed. It may free memory,
/// even to the allocator that calls it, and returns whether to try again. It may end the process;
/// if it panics the process aborts.
///
/// It must not call a `SingletonPool` that gets its blocks from this allocator: the request may be
/// that pool's, made under its lock.
pub type OomHandler = fn(Layout) -> bool;

/// The level that serves a layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// A chunk of this class. All chunks of a class are interchangeable.
    Class(usize),
    /// Adjacent chunks of one pool.
    #[allow(dead_code, reason = "some builds have no allocator with runs")]
    Run,
    /// Memory of its own.
    FirstLevel,
}

/// An allocation that is handed back.
#[derive(Clone, Copy)]
pub(super) struct Held {
    /// It may cover no more than `layout`, as a pointer from a `Box` does. The fast paths write a
    /// link through it and hand it out again, to which Stacked Borrows may object.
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
pub(super) unsafe trait Levels {
    /// Whether it has the two `cached` calls. They are then all that is inlined.
    const CACHES: bool = false;

    /// Size 0 has no class if there are caches.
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
    /// `held` describes a live allocation of this allocator, which is not used again.
    unsafe fn give(&self, held: Held);

    /// Resizes, where that is cheaper than taking, copying and giving. What grows in place is
    /// returned through the block's own pointer. Checked builds report a fault unless it is in use.
    ///
    /// # Safety
    /// As for `give` if it succeeds. The new size is not 0, and `change` is what the router found.
    unsafe fn resize(&self, held: Held, new: Layout, change: Change) -> Resized;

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

#[inline(always)]
pub(super) fn allocate<L: Levels>(levels: &L, layout: Layout) -> Option<NonNull<u8>> {
    #[inline(never)]
    fn out_of_line(levels: &impl Levels, layout: Layout) -> Option<NonNull<u8>> {
        allocate_uncached(levels, layout)
    }
    if !L::CACHES {
        return allocate_uncached(levels, layout);
    }
    if let Route::Class(class) = levels.route(layout) {
        if let Some(start) = levels.take_cached(class) {
            return Some(start);
        }
    }
    out_of_line(levels, layout)
}

#[inline(always)]
fn allocate_uncached(levels: &impl Levels, layout: Layout) -> Option<NonNull<u8>> {
    if layout.size() == 0 {
        return NonNull::new(ptr::without_provenance_mut(layout.align()));
    }
    // SAFETY: the size is not 0, and the route is the layout's.
    without_unwinding(
        #[inline(always)]
        || unsafe { levels.take(levels.route(layout), layout) },
    )
    .or_else(|| allocate_after_refusal(levels, layout))
}

#[cold]
#[inline(never)]
fn allocate_after_refusal(levels: &impl Levels, layout: Layout) -> Option<NonNull<u8>> {
    let route = (layout.size() > 0).then(|| levels.route(layout))?;
    without_unwinding(|| {
        // SAFETY: the size is not 0, and the route is the layout's.
        persist(levels, route, layout, || unsafe {
            levels.take(route, layout)
        })
        .or_else(|| levels.last_resort(layout))
    })
}

/// The steps after `attempt` has been refused. No lock is held between them.
#[cold]
fn persist(
    levels: &impl Levels,
    route: Route,
    layout: Layout,
    attempt: impl Fn() -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    let mut handled = false;
    loop {
        let granted = (levels.make_room() || handled).then(&attempt).flatten();
        let granted = granted.or_else(|| match route {
            Route::Class(class) => levels.borrow(class),
            _ => None,
        });
        if granted.is_some() || !levels.handler()?(layout) {
            return granted;
        }
        handled = true;
    }
}

#[inline]
pub(super) fn allocate_zeroed(levels: &impl Levels, layout: Layout) -> Option<NonNull<u8>> {
    if layout.size() > 0 && levels.route(layout) == Route::FirstLevel {
        // SAFETY: both conditions have just been checked.
        if let Some(start) = without_unwinding(|| unsafe { levels.take_zeroed(layout) }) {
            return Some(start);
        }
    }
    let start = allocate(levels, layout)?;
    // SAFETY: the memory has just been allocated with this size.
    unsafe { start.write_bytes(0, layout.size()) };
    Some(start)
}

#[inline(always)]
fn held(levels: &impl Levels, start: NonNull<u8>, layout: Layout) -> Held {
    Held {
        start,
        layout,
        route: levels.route(layout),
    }
}

/// # Safety
/// `start` came from `levels` with this `layout`, and is not used again.
#[inline(always)]
pub(super) unsafe fn deallocate<L: Levels>(levels: &L, start: NonNull<u8>, layout: Layout) {
    #[inline(never)]
    unsafe fn out_of_line(levels: &impl Levels, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { deallocate_uncached(levels, start, layout) }
    }
    match levels.route(layout) {
        // SAFETY: the same contract.
        _ if !L::CACHES => unsafe { deallocate_uncached(levels, start, layout) },
        // SAFETY: the same contract.
        Route::Class(class) if unsafe { levels.give_cached(class, start) } => {}
        // SAFETY: the same contract.
        _ => unsafe { out_of_line(levels, start, layout) },
    }
}

/// # Safety
/// As for `deallocate`.
#[inline(always)]
unsafe fn deallocate_uncached(levels: &impl Levels, start: NonNull<u8>, layout: Layout) {
    if layout.size() > 0 {
        // SAFETY: the caller's promise.
        without_unwinding(
            #[inline(always)]
            || unsafe { levels.give(held(levels, start, layout)) },
        );
    }
}

/// Changes size, alignment or both. On failure the allocation is as it was.
///
/// # Safety
/// As for `deallocate` with `old`, if it succeeds.
#[inline]
pub(super) unsafe fn reallocate(
    levels: &impl Levels,
    start: NonNull<u8>,
    old: Layout,
    new: Layout,
) -> Option<NonNull<u8>> {
    let kept = old.size().min(new.size());
    let resized = match kept {
        0 => Resized::NotTried,
        // SAFETY: the caller's promise, and neither size is 0.
        _ => without_unwinding(|| unsafe { resize(levels, held(levels, start, old), new) }),
    };
    let moved = match resized {
        Resized::To(start) => return Some(start),
        Resized::NotTried => allocate(levels, new)?,
        Resized::OutOfMemory => without_unwinding(|| levels.last_resort(new))?,
    };
    // SAFETY: both are live, so they are apart, and both hold `kept` bytes.
    unsafe { moved.copy_from_nonoverlapping(start, kept) };
    // SAFETY: the caller's promise.
    unsafe { deallocate(levels, start, old) };
    Some(moved)
}

/// # Safety
/// As for `Levels::give` if it succeeds, and the new size is not 0.
#[inline(always)]
unsafe fn resize(levels: &impl Levels, held: Held, new: Layout) -> Resized {
    let change = match (held.route, levels.route(new)) {
        (Route::Class(from), Route::Class(to)) if from == to => Change::SameClass(from),
        (Route::FirstLevel, Route::FirstLevel) if held.layout.align() == new.align() => {
            Change::WithinFirstLevel
        }
        (Route::FirstLevel, _) | (_, Route::FirstLevel) => Change::Across,
        _ => Change::WithinPools,
    };
    // SAFETY: the caller's promise.
    let attempt = || unsafe { levels.resize(held, new, change) };
    match attempt() {
        Resized::OutOfMemory => persist(levels, Route::FirstLevel, new, || match attempt() {
            Resized::To(start) => Some(start),
            _ => None,
        })
        .into(),
        outcome => outcome,
    }
}

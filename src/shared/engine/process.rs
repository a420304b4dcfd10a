//! A process-wide allocator: a core behind a lock, a cache for each thread, and a first level for
//! what the core does not serve.

use core::alloc::Layout;
use core::ptr::NonNull;

use lock_api::Mutex;

#[cfg(feature = "std")]
use super::cache;
use super::{OomHandler, SizeClasses, persist, sizes};
use crate::fault::{CHECKED, without_unwinding};
use crate::shared::interface::{RawAllocator, Resized};
use crate::{DefaultLock, Stats, UserAllocator};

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
        unsafe { self.home_of(class, start).list.insert(start) }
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

/// Names the statics of one process-wide allocator. `process_wide!` implements it.
pub(crate) trait Process: Sized + 'static {
    type Core: Core;

    fn core() -> &'static Mutex<DefaultLock, Self::Core>;

    /// Calls `action` with this thread's cache, if it has one.
    #[cfg(feature = "std")]
    fn with_cache<R>(action: impl FnOnce(&cache::Cache<[cache::Bin]>) -> R) -> Option<R>;

    /// Arranges for the cache to be emptied when this thread ends, unless it is too late.
    #[cfg(feature = "std")]
    fn watch_thread_exit() -> bool;
}

/// Declares the statics of `$name`, a type whose values stand for one `$core` of `$classes` classes.
macro_rules! process_wide {
    ($name:ty, $core:ty, $classes:expr, $new:expr, cached: $cached:expr) => {
        const _: () = {
            use $crate::shared::engine;

            static CORE: lock_api::Mutex<$crate::DefaultLock, $core> = lock_api::Mutex::new($new);

            #[cfg(feature = "std")]
            std::thread_local! {
                // The cache has no destructor of its own, so reaching it needs no check.
                static CACHE: engine::Cache<[engine::Bin; $classes]> = const { engine::Cache::new() };
                static EXIT: engine::ThreadExit<$name> = const { engine::ThreadExit::new() };
            }

            impl engine::process::Process for $name {
                type Core = $core;

                #[inline]
                fn core() -> &'static lock_api::Mutex<$crate::DefaultLock, $core> {
                    &CORE
                }

                #[cfg(feature = "std")]
                #[inline(always)]
                fn with_cache<R>(action: impl FnOnce(&engine::Cache<[engine::Bin]>) -> R) -> Option<R> {
                    if $cached { CACHE.try_with(|cache| action(cache)).ok() } else { None }
                }

                #[cfg(feature = "std")]
                fn watch_thread_exit() -> bool {
                    EXIT.try_with(|_| ()).is_ok()
                }
            }
        };
    };
}

pub(crate) use process_wide;

/// Takes an allocation of `class`, which `layout` belongs to.
#[inline(always)]
fn take<P: Process>(class: usize, layout: Layout) -> Option<NonNull<u8>> {
    #[cfg(feature = "std")]
    if let Some(start) = cache::pop::<P>(class) {
        return Some(start);
    }
    take_from_core::<P>(class, layout)
}

#[cold]
#[inline(never)]
fn take_from_core<P: Process>(class: usize, layout: Layout) -> Option<NonNull<u8>> {
    #[cfg(feature = "std")]
    let taken: Option<NonNull<u8>> = cache::refill::<P>(class);
    #[cfg(not(feature = "std"))]
    let taken: Option<NonNull<u8>> = P::core().lock().take(class, true);
    taken.or_else(|| recover::<P>(layout, |core| core.reclaim_for(class)))
}

/// # Safety
/// `start` is an allocation of `class` from `P`, and is not used again.
#[inline(always)]
unsafe fn give<P: Process>(class: usize, start: NonNull<u8>) {
    // SAFETY: the caller's promise.
    #[cfg(feature = "std")]
    unsafe {
        cache::push::<P>(class, start)
    };
    // SAFETY: the caller's promise.
    #[cfg(not(feature = "std"))]
    unsafe {
        P::core().lock().give(class, start)
    };
}

/// Calls `action` on the core, once this thread's cache has gone back to it.
pub(crate) fn settled<P: Process, R>(action: impl FnOnce(&mut P::Core) -> R) -> R {
    #[cfg(feature = "std")]
    cache::empty::<P>();
    without_unwinding(|| action(&mut P::core().lock()))
}

/// Goes through the out-of-memory steps around `attempt`.
pub(crate) fn recover<P: Process>(
    layout: Layout,
    attempt: impl Fn(&mut P::Core) -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    persist(layout, || {
        settled::<P, _>(|core| attempt(core).ok_or(core.handler()))
    })
}

/// A process-wide allocator. Unless told otherwise, what has no class goes to its first level.
///
/// # Safety
/// `first_level` is always the same source, `first_level_zeroed` draws on it, and any override
/// keeps the promises of `RawAllocator`.
pub(crate) unsafe trait TwoLevel: Process {
    fn first_level() -> impl UserAllocator;

    /// # Safety
    /// The size is not 0.
    unsafe fn first_level_zeroed(layout: Layout) -> *mut u8;

    /// Whether a layout with no class is served by the next three calls rather than the first level.
    #[inline(always)]
    fn is_medium(_: Layout) -> bool {
        false
    }

    fn take_medium(_: Layout) -> Option<NonNull<u8>> {
        None
    }

    /// # Safety
    /// As for `RawAllocator::give`.
    unsafe fn give_medium(_: NonNull<u8>, _: Layout) {}

    /// Resizes between two layouts that the core serves and that do not share a class.
    ///
    /// # Safety
    /// As for `RawAllocator::resize`.
    #[inline(always)]
    unsafe fn resize_pooled(_: NonNull<u8>, _old: Layout, _new: Layout) -> Option<NonNull<u8>> {
        None
    }
}

#[inline(always)]
fn is_large<P: TwoLevel>(layout: Layout) -> bool {
    P::Core::class_of(layout).is_none() && !P::is_medium(layout)
}

// SAFETY: a layout always leads to the same level, and each level keeps these promises.
unsafe impl<P: TwoLevel> RawAllocator for P {
    #[inline(always)]
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        match P::Core::class_of(layout) {
            Some(class) => take::<P>(class, layout),
            None if P::is_medium(layout) => P::take_medium(layout),
            None => from_first_level::<P>(layout, || P::first_level().malloc(layout)),
        }
    }

    #[inline]
    fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: no layout here has size 0.
        is_large::<P>(layout).then(|| NonNull::new(unsafe { P::first_level_zeroed(layout) }))?
    }

    #[inline(always)]
    unsafe fn give(&self, start: NonNull<u8>, layout: Layout) {
        match P::Core::class_of(layout) {
            // SAFETY: the caller's promise.
            Some(class) => unsafe { give::<P>(class, start) },
            // SAFETY: the caller's promise.
            None if P::is_medium(layout) => unsafe { P::give_medium(start, layout) },
            // SAFETY: the caller's promise.
            None => unsafe { P::first_level().free(start, layout) },
        }
    }

    #[inline]
    unsafe fn resize(&self, start: NonNull<u8>, old: Layout, new: Layout) -> Resized {
        if let Some(class) = P::Core::class_of(old) {
            if CHECKED {
                P::core().lock().expect_in_use(class, start);
            }
            if P::Core::class_of(new) == Some(class) {
                return Resized::To(Some(start));
            }
        }
        match (is_large::<P>(old), is_large::<P>(new)) {
            (true, true) if old.align() == new.align() => {
                Resized::To(from_first_level::<P>(new, || {
                    // SAFETY: the caller's promise, and `new` is a valid layout with this alignment.
                    unsafe { P::first_level().realloc(start, old, new.size()) }
                }))
            }
            // SAFETY: the caller's promise.
            (false, false) => match unsafe { P::resize_pooled(start, old, new) } {
                None => Resized::NotInPlace,
                resized => Resized::To(resized),
            },
            _ => Resized::NotInPlace,
        }
    }
}

/// Makes a request of the first level, and makes room there if it refuses.
#[inline]
fn from_first_level<P: TwoLevel>(
    layout: Layout,
    request: impl Fn() -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    request().or_else(|| {
        recover::<P>(layout, |core| {
            core.release_memory();
            request()
        })
    })
}

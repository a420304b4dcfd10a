//! Process-wide state: a core behind a lock, and a cache for each thread in front of it.

use core::alloc::Layout;
use core::ptr::NonNull;

use lock_api::Mutex;

#[cfg(feature = "std")]
use super::cache;
use super::{Core, persist};
use crate::DefaultLock;
use crate::fault::without_unwinding;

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
            use $crate::allocators::engine;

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
pub(super) fn take<P: Process>(class: usize, layout: Layout) -> Option<NonNull<u8>> {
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
pub(super) unsafe fn give<P: Process>(class: usize, start: NonNull<u8>) {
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

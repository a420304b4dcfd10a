//! The three process-wide allocators: which depot, first level and thread caches each has.

use super::class_depot::ClassDepot;
use super::deferred_source::DeferredSource;
use super::heap::ProcessHeap;
use super::locked_depot::{FirstLevel, LockedDepot};
use super::run_depot::RunDepot;
use super::thread_cache::ThreadCache;
use crate::Heap;
use crate::allocators::size_classes::ALL_CLASSES;
#[cfg(feature = "std")]
use {
    super::depot::Depot,
    super::thread_cache::{Bin, USUAL_CACHE_BYTES},
    crate::allocators::backend::Route,
    crate::allocators::panic_memory::give_up,
    crate::allocators::size_classes::{SGI_CLASSES, layout_of_class},
    crate::fault::CHECKED,
    crate::support::Finally,
    crate::{GlobalSource, UserAllocator},
    core::alloc::Layout,
    core::ptr::NonNull,
    std::alloc::System,
};

/// A cache as a thread-local. Where those are native it has no destructor, so that reaching it needs
/// no check, and a second thread-local closes it. Elsewhere it might be gone by then, so it closes itself.
#[cfg(feature = "std")]
struct LocalCache<D: Depot + 'static, F: FirstLevel + 'static, const N: usize>(
    ThreadCache<D, F, [Bin; N]>,
);

#[cfg(all(feature = "std", not(segpool_native_tls)))]
impl<D: Depot, F: FirstLevel, const N: usize> Drop for LocalCache<D, F, N> {
    fn drop(&mut self) {
        ThreadCache::close(&self.0);
    }
}

/// The items of a `ProcessHeap` that lead to the static `$locked`, and to thread caches in front of it.
/// Those exist `if $cached`, have `$classes` bins, and grow to `$most` bytes.
macro_rules! statics {
    ($locked:ident: $depot:ty, $first_level:ty; caches if $cached:expr, $classes:expr, $most:expr) => {
        type Depot = $depot;
        type FirstLevel = $first_level;

        #[inline(always)]
        fn depot() -> &'static LockedDepot<$depot, $first_level> {
            &$locked
        }

        #[cfg(feature = "std")]
        #[inline(always)]
        fn with_cache<R>(
            action: impl FnOnce(&ThreadCache<$depot, $first_level>) -> R,
        ) -> Option<R> {
            std::thread_local! {
                static CACHE: LocalCache<$depot, $first_level, $classes> =
                    const {
                        let close_at_exit = || !cfg!(segpool_native_tls) || AT_EXIT.try_with(|_| ()).is_ok();
                        // SAFETY: it is always that static.
                        LocalCache(unsafe { ThreadCache::new(|| &$locked, $most, close_at_exit) })
                    };
                // Its first use has it dropped with the thread's other locals.
                static AT_EXIT: Finally<fn()> =
                    const { Finally(|| CACHE.with(|cache| ThreadCache::close(&cache.0))) };
            }
            // Checked builds have no caches, so that every call reaches the depot's checks.
            ($cached && !CHECKED).then(|| CACHE.try_with(|cache| action(&cache.0)).ok())?
        }

        #[cfg(not(feature = "std"))]
        #[inline(always)]
        fn with_cache<R>(_: impl FnOnce(&ThreadCache<$depot, $first_level>) -> R) -> Option<R> {
            None
        }
    };
}

/// Behind `PoolAllocator`.
pub(in crate::allocators) struct ArrayHeap;

static ARRAYS: LockedDepot<RunDepot, Heap> = LockedDepot::new(0, RunDepot::new());

// SAFETY: the macro gives both the same depot.
unsafe impl ProcessHeap for ArrayHeap {
    statics!(ARRAYS: RunDepot, Heap; caches if true, SGI_CLASSES, USUAL_CACHE_BYTES);
}

/// Behind `FastPoolAllocator`.
pub(in crate::allocators) struct NodeHeap;

static NODES: LockedDepot<ClassDepot<ALL_CLASSES>, Heap> =
    LockedDepot::new(1, ClassDepot::new(DeferredSource::new()));

// SAFETY: the macro gives both the same depot.
unsafe impl ProcessHeap for NodeHeap {
    // A few dozen of its larger nodes fill the usual cache.
    statics!(NODES: ClassDepot<ALL_CLASSES>, Heap; caches if true, ALL_CLASSES, 2 << 20);
}

/// Behind `TwoLevelAllocator`.
#[cfg(feature = "std")]
pub(in crate::allocators) struct TwoLevelHeap;

#[cfg(feature = "std")]
static TWO_LEVEL: LockedDepot<ClassDepot<SGI_CLASSES>, SystemSource> =
    LockedDepot::new(2, ClassDepot::new(DeferredSource::new()));

// SAFETY: the macro gives both the same depot, and `fall_back` serves only a process about to abort.
#[cfg(feature = "std")]
unsafe impl ProcessHeap for TwoLevelHeap {
    // It may be the global allocator, which some builds call to register a thread-local's destructor.
    statics!(TWO_LEVEL: ClassDepot<SGI_CLASSES>, SystemSource;
        caches if cfg!(segpool_global_tls_destructors), SGI_CLASSES, USUAL_CACHE_BYTES);

    // Its large requests start at 129 bytes, and most of them would only fault the pages in again.
    const DISCARDS_FOR_LARGE_REQUESTS: bool = false;

    #[cfg(segpool_global_tls)]
    #[inline(always)]
    fn notes_probe() -> bool {
        crate::allocators::global_probe::note_arrival(&TWO_LEVEL)
    }

    fn fall_back(layout: Layout) -> Option<NonNull<u8>> {
        match Self::Depot::route(layout) {
            // A panic under the lock needs memory for its message, and then aborts. Meanwhile this
            // may pass through the cache, as the chunk that it stands in for.
            Route::Class(class) if TWO_LEVEL.is_held_here() => {
                GlobalSource::new(&System).malloc(layout_of_class(class))
            }
            _ => give_up(layout, &TWO_LEVEL),
        }
    }
}

// SAFETY: all of it is the global allocator's memory.
unsafe impl FirstLevel for Heap {
    const SOURCE: Self = Heap;
}

#[cfg(feature = "std")]
type SystemSource = GlobalSource<'static, System>;

// SAFETY: all of it is `System`'s memory.
#[cfg(feature = "std")]
unsafe impl FirstLevel for SystemSource {
    const SOURCE: Self = GlobalSource::new(&System);
}

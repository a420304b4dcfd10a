//! The statics of the process-wide allocators, and the way of a call through them.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
#[cfg(feature = "std")]
use {core::alloc::GlobalAlloc, std::alloc::System};

use super::courier::{Courier, Errands};
use super::depot::{Depot, RUN_CHUNK, Runs};
#[cfg(feature = "std")]
use super::{
    bin::Bin,
    thread_cache::{Cache, Phase},
};
use crate::abort::without_unwinding;
use crate::allocators::class_pools::ClassPools;
use crate::allocators::router::{Change, Held, Levels, OomHandler, Resized, Route};
use crate::allocators::size_classes::{ALL_CLASSES, SGI_CLASSES, class_of};
use crate::fault::CHECKED;
use crate::shared::{ForkLock, Locked};
use crate::{Heap, Stats, UserAllocator};

/// Well below the largest block, so that runs fill their blocks.
const LONGEST_RUN_BYTES: usize = 128 << 10;
const STRICTEST_RUN_ALIGN: usize = 4 << 10;

/// Names one allocator. The fast paths are inlined where that is a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::allocators) enum ProcessWide {
    /// `PoolAllocator`
    Arrays,
    /// `FastPoolAllocator`
    Nodes,
    /// `TwoLevelAllocator`
    #[cfg(feature = "std")]
    TwoLevel,
}

struct Shared {
    /// Invariant: its blocks came from its allocator's `first_level`.
    depot: Locked<ForkLock, (Depot, Option<OomHandler>)>,
    /// A copy of `Depot::has_news_to_share`, so that a large request seldom needs the lock.
    news: Flag,
}

/// On a cache line of its own, as every large request reads it.
#[repr(align(128))]
struct Flag(AtomicBool);

impl Shared {
    const fn new(allocator: ProcessWide) -> Self {
        let depot = match allocator {
            ProcessWide::Arrays => Depot::Runs(Runs::new()),
            _ => Depot::Classes(ClassPools::new(Courier::new())),
        };
        Self {
            depot: Locked::with_lock(ForkLock::new(allocator as usize), (depot, None)),
            news: Flag(AtomicBool::new(false)),
        }
    }
}

static ARRAYS: Shared = Shared::new(ProcessWide::Arrays);
static NODES: Shared = Shared::new(ProcessWide::Nodes);
#[cfg(feature = "std")]
static TWO_LEVEL: Shared = Shared::new(ProcessWide::TwoLevel);

#[cfg(feature = "std")]
std::thread_local! {
    // The caches have no destructors of their own, so reaching them needs no check.
    static ARRAY_CACHE: Cache<[Bin; SGI_CLASSES]> = const { Cache::new() };
    static NODE_CACHE: Cache<[Bin; ALL_CLASSES]> = const { Cache::new() };
    static TWO_LEVEL_CACHE: Cache<[Bin; SGI_CLASSES]> = const { Cache::new() };
    static ARRAY_EXIT: ThreadExit = const { ThreadExit(ProcessWide::Arrays) };
    static NODE_EXIT: ThreadExit = const { ThreadExit(ProcessWide::Nodes) };
    static TWO_LEVEL_EXIT: ThreadExit = const { ThreadExit(ProcessWide::TwoLevel) };
}

/// Dropped with the thread's other locals. Whatever they free afterwards goes to the depot.
#[cfg(feature = "std")]
struct ThreadExit(ProcessWide);

#[cfg(feature = "std")]
impl Drop for ThreadExit {
    fn drop(&mut self) {
        self.0.settled(|_| self.0.with_cache(Cache::bar));
    }
}

/// Calls `$call` with `$source` bound to the allocator's first level.
macro_rules! on_first_level {
    ($allocator:expr, |$source:ident| $call:expr) => {
        match $allocator {
            #[cfg(feature = "std")]
            ProcessWide::TwoLevel => {
                let $source = &mut crate::GlobalSource::new(&System);
                $call
            }
            _ => {
                let $source = &mut Heap;
                $call
            }
        }
    };
}

impl ProcessWide {
    #[inline(always)]
    fn shared(self) -> &'static Shared {
        match self {
            Self::Arrays => &ARRAYS,
            Self::Nodes => &NODES,
            #[cfg(feature = "std")]
            Self::TwoLevel => &TWO_LEVEL,
        }
    }

    /// Checked builds have no caches, so that every call reaches the depot's checks.
    #[cfg(feature = "std")]
    #[inline(always)]
    fn with_cache<R>(self, action: impl FnOnce(&Cache) -> R) -> Option<R> {
        match self {
            _ if CHECKED => None,
            Self::Arrays => ARRAY_CACHE.try_with(|cache| action(cache)).ok(),
            Self::Nodes => NODE_CACHE.try_with(|cache| action(cache)).ok(),
            Self::TwoLevel if !cfg!(segpool_global_tls_destructors) => None,
            Self::TwoLevel => TWO_LEVEL_CACHE.try_with(|cache| action(cache)).ok(),
        }
    }

    /// Opens this thread's cache, if it is the first time and not too late.
    #[cfg(feature = "std")]
    #[inline]
    fn open_cache(self) {
        self.with_cache(|cache| {
            (cache.phase() == Phase::Closed).then_some(())?;
            // Registering a destructor may allocate, and that must not come back here.
            cache.bar();
            let exit = match self {
                Self::Arrays => &ARRAY_EXIT,
                Self::Nodes => &NODE_EXIT,
                Self::TwoLevel => &TWO_LEVEL_EXIT,
            };
            exit.try_with(|_| cache.open()).ok()
        });
    }

    /// Calls `action` under the lock, and again for as long as it fails for want of a block that
    /// the first level has not refused. Blocks that it releases go back, with `discard` pageless.
    #[inline(always)]
    fn visit<R>(self, discard: bool, mut action: impl FnMut(&mut Depot) -> Option<R>) -> Option<R> {
        let (Shared { depot, news }, mut errands) = (self.shared(), Errands::NONE);
        loop {
            let result = without_unwinding(|| {
                depot.unless_held_here(|(depot, _)| {
                    // SAFETY: the errands are run below, with this depot's first level.
                    unsafe { depot.courier().swap(&mut errands) };
                    let result = action(depot);
                    // SAFETY: as above.
                    unsafe { depot.courier().swap(&mut errands) };
                    if news.0.load(Relaxed) != depot.has_news_to_share() {
                        news.0.store(depot.has_news_to_share(), Relaxed);
                    }
                    result
                })
            })?;
            // SAFETY: they are this depot's.
            if errands.is_empty() || !unsafe { self.run(&mut errands, discard, result.is_none()) } {
                return result;
            }
        }
    }

    /// Returns whether there is reason to call the depot again.
    ///
    /// # Safety
    /// The errands are those of this allocator's depot.
    #[cold]
    unsafe fn run(self, errands: &mut Errands, discard: bool, fetch: bool) -> bool {
        without_unwinding(|| {
            on_first_level!(self, |source| {
                // SAFETY: the caller's promise, and the invariant on `depot`.
                unsafe { errands.take_back(source, discard) };
                // SAFETY: as above.
                fetch && unsafe { errands.fetch(source) }
            })
        })
    }

    /// Calls `action` under the lock, once this thread's cache has gone back to the depot.
    fn settled<R>(self, mut action: impl FnMut(&mut Depot) -> R) -> Option<R> {
        self.visit(false, |depot| {
            // SAFETY: both are this allocator's.
            #[cfg(feature = "std")]
            self.with_cache(|cache| unsafe { cache.empty(depot) });
            Some(action(depot))
        })
    }

    /// Calls `action`, which needs no block, under the lock.
    #[inline(always)]
    fn update(self, mut action: impl FnMut(&mut Depot)) {
        self.visit(false, |depot| {
            action(depot);
            Some(())
        });
    }

    pub(in crate::allocators) fn release_memory(self) -> bool {
        self.settled(Depot::release_memory) == Some(true)
    }

    pub(in crate::allocators) fn trim(self) -> usize {
        self.settled(|_| ());
        let bytes = self.visit(true, |depot| Some(depot.trim()));
        // Blocks that went back earlier, and freed large allocations, are still resident there.
        #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
        // SAFETY: it has no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
        bytes.unwrap_or(0)
    }

    pub(in crate::allocators) fn stats(self) -> Stats {
        self.settled(Depot::stats).unwrap_or_default()
    }

    #[cfg(feature = "std")]
    pub(in crate::allocators) fn set_handler(self, new: Option<OomHandler>) -> Option<OomHandler> {
        self.shared()
            .depot
            .unless_held_here(|(_, handler)| core::mem::replace(handler, new))?
    }

    #[cold]
    #[inline(never)]
    fn take_from_depot(self, class: usize) -> Option<NonNull<u8>> {
        #[cfg(feature = "std")]
        self.open_cache();
        self.visit(false, |depot| {
            // SAFETY: both are this allocator's.
            #[cfg(feature = "std")]
            if let Some(taken) = self.with_cache(|cache| unsafe { cache.refill(depot, class) }) {
                return taken;
            }
            depot.take(class)
        })
    }

    /// # Safety
    /// `start` is an allocation of `class` from this allocator, and is not used again.
    #[cold]
    #[inline(never)]
    unsafe fn give_to_depot(self, class: usize, start: NonNull<u8>) {
        #[cfg(feature = "std")]
        {
            self.open_cache();
            // SAFETY: the caller's promise.
            if self.with_cache(|cache| unsafe { cache.widen_and_push(class, start) }) == Some(true)
            {
                return;
            }
        }
        self.update(|depot| {
            #[cfg(feature = "std")]
            {
                // SAFETY: the caller's promise, and both are this allocator's.
                let overflow = |cache: &Cache| unsafe { cache.overflow(depot, class, start) };
                if self.with_cache(overflow).is_some() {
                    return;
                }
            }
            // SAFETY: the caller's promise.
            unsafe { depot.give(class, start) }
        });
    }

    #[inline(never)]
    fn take_run(self, layout: Layout) -> Option<NonNull<u8>> {
        self.visit(false, |depot| {
            depot.runs().take(layout.size(), layout.align())
        })
    }

    /// # Safety
    /// `start` is a run of this allocator for `bytes` bytes, and is not used again.
    #[inline(never)]
    unsafe fn give_run(self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller's promise.
        self.update(|depot| unsafe { depot.runs().give(start, bytes) });
    }

    /// # Safety
    /// As for `give_run`, if it succeeds.
    #[inline(never)]
    unsafe fn resize_run(self, start: NonNull<u8>, bytes: usize, new: Layout) -> Resized {
        let resized = self.visit(false, |depot| {
            #[cfg(feature = "std")]
            self.with_cache(|cache| {
                let end = |bytes: usize| start.addr().get() + bytes.next_multiple_of(RUN_CHUNK);
                // SAFETY: both are this allocator's.
                unsafe { cache.vacate(depot, end(bytes), end(new.size())) }
            });
            // SAFETY: the caller's promise.
            unsafe { depot.runs().resize(start, bytes, new) }
        });
        resized.into()
    }

    #[inline(never)]
    fn own_pointer(self, held: Held) -> NonNull<u8> {
        let own = self
            .shared()
            .depot
            .unless_held_here(|(depot, _)| match held.route {
                Route::Class(class) => depot.own_pointer(class, held.start),
                _ => depot.runs().own_pointer(held.start, held.layout.size()),
            });
        own.unwrap_or(held.start)
    }

    /// Lets the pools return what a request to the first level could use.
    #[inline(always)]
    fn share_news(self) {
        #[cold]
        #[inline(never)]
        fn share(allocator: ProcessWide) {
            allocator.update(|depot| {
                // SAFETY: both are this allocator's.
                #[cfg(feature = "std")]
                allocator.with_cache(|cache| unsafe { cache.empty_draining_bins(depot) });
                depot.share_news();
            });
        }
        if self.shared().news.0.load(Relaxed) {
            share(self);
        }
    }
}

/// The size and the alignment that a run for `layout` has.
#[inline(always)]
fn as_run(layout: Layout) -> Option<Layout> {
    let pooled = layout.size() <= LONGEST_RUN_BYTES && layout.align() <= STRICTEST_RUN_ALIGN;
    pooled.then(|| layout.align_to(RUN_CHUNK).ok())?
}

// SAFETY: the route depends on the layout alone. A class's allocations have its size and alignment,
// or in a pool of runs those of `RUN_CHUNK`s, and the statics live for ever.
unsafe impl Levels for ProcessWide {
    const CACHES: bool = cfg!(feature = "std");

    #[cfg(feature = "std")]
    #[inline(always)]
    fn take_cached(&self, class: usize) -> Option<NonNull<u8>> {
        self.with_cache(|cache| cache.pop(class))?
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    unsafe fn give_cached(&self, class: usize, start: NonNull<u8>) -> bool {
        // SAFETY: the caller's promise.
        self.with_cache(|cache| unsafe { cache.push(class, start) }) == Some(true)
    }

    #[inline(always)]
    fn route(&self, layout: Layout) -> Route {
        let class = match self {
            Self::Arrays => match as_run(layout) {
                Some(run) if run.align() == RUN_CHUNK => {
                    return class_of(run, SGI_CLASSES).map_or(Route::Run, Route::Class);
                }
                Some(_) => return Route::Run,
                None => None,
            },
            Self::Nodes => class_of(layout, ALL_CLASSES),
            #[cfg(feature = "std")]
            Self::TwoLevel => class_of(layout, SGI_CLASSES),
        };
        class.map_or(Route::FirstLevel, Route::Class)
    }

    #[inline(always)]
    unsafe fn take(&self, route: Route, layout: Layout) -> Option<NonNull<u8>> {
        match route {
            Route::Class(class) => self.take_from_depot(class),
            Route::Run => self.take_run(layout),
            Route::FirstLevel => {
                self.share_news();
                on_first_level!(self, |source| source.malloc(layout))
            }
        }
    }

    #[inline]
    unsafe fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.share_news();
        NonNull::new(match self {
            // SAFETY: the caller's promise.
            #[cfg(feature = "std")]
            Self::TwoLevel => unsafe { System.alloc_zeroed(layout) },
            // SAFETY: the caller's promise; this is what `Heap` draws on.
            _ => unsafe { alloc::alloc::alloc_zeroed(layout) },
        })
    }

    #[inline(always)]
    unsafe fn give(&self, held: Held) {
        let Held { start, layout, .. } = held;
        match held.route {
            // SAFETY: the caller's promise.
            Route::Class(class) => unsafe { self.give_to_depot(class, start) },
            // SAFETY: the caller's promise.
            Route::Run => unsafe { self.give_run(start, layout.size()) },
            Route::FirstLevel => {
                // SAFETY: the caller's promise.
                on_first_level!(self, |source| unsafe { source.free(start, layout) })
            }
        }
    }

    #[inline(always)]
    unsafe fn resize(&self, held: Held, new: Layout, change: Change) -> Resized {
        let Held { start, layout, .. } = held;
        if CHECKED && held.route != Route::FirstLevel {
            self.own_pointer(held);
        }
        match change {
            Change::SameClass(_) if new.size() <= layout.size() => Resized::To(start),
            Change::SameClass(_) => Resized::To(self.own_pointer(held)),
            // SAFETY: the caller's promise; its classes are runs too.
            Change::WithinPools if *self == Self::Arrays => unsafe {
                self.resize_run(start, layout.size(), new)
            },
            Change::WithinFirstLevel => {
                self.share_news();
                // SAFETY: the caller's promise, and `new` is a valid layout with this alignment.
                on_first_level!(self, |source| unsafe {
                    source.realloc(start, layout, new.size())
                })
                .into()
            }
            _ => Resized::NotTried,
        }
    }

    fn make_room(&self) -> bool {
        self.release_memory();
        true
    }

    fn borrow(&self, class: usize) -> Option<NonNull<u8>> {
        self.shared()
            .depot
            .unless_held_here(|(depot, _)| depot.borrow(class))?
    }

    fn handler(&self) -> Option<OomHandler> {
        self.shared()
            .depot
            .unless_held_here(|(_, handler)| *handler)?
    }

    #[cfg(feature = "std")]
    fn last_resort(&self, layout: Layout) -> Option<NonNull<u8>> {
        if *self != Self::TwoLevel {
            return None;
        }
        match self.route(layout) {
            // A panic under the lock needs memory for its message, and then aborts. Meanwhile this
            // may pass through the cache, as the chunk that it stands in for.
            Route::Class(class) if self.shared().depot.is_held_here() => {
                let chunk = crate::allocators::size_classes::layout_of_class(class);
                crate::GlobalSource::new(&System).malloc(chunk)
            }
            _ => crate::allocators::panic_memory::give_up(layout),
        }
    }
}

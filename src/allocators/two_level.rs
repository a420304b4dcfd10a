//! The process-wide SGI allocator.

use core::alloc::{GlobalAlloc, Layout};
use std::alloc::System;

use super::engine::process::{self, Process, process_wide};
use super::engine::sizes::SGI_CLASSES;
use super::engine::{SizeClasses, TwoLevel};
use super::interface::{impl_allocator, impl_global_alloc};
use crate::{GlobalSource, OomHandler, Stats, UserAllocator};

/// The two-level allocator of the SGI STL: a handle to process-wide state, fit to be the global
/// allocator.
///
/// Up to 128 bytes come from 16 free lists in steps of 8, in O(1), with no header and no lock: each
/// thread keeps up to 64 KiB of each size and trades in batches with shared pools. Larger requests
/// go to the first level, [`System`]. Reallocating within a class keeps the pointer.
///
/// Other than on Linux with glibc, the thread caches need Rust 1.93; before that every small call
/// takes a lock.
///
/// When memory runs out it returns its empty blocks, then borrows a chunk from a larger class, then
/// calls the [out-of-memory handler](Self::set_oom_handler), and only then reports failure.
///
/// ```standalone_crate
/// use segpool::TwoLevelAllocator;
///
/// #[global_allocator]
/// static HEAP: TwoLevelAllocator = TwoLevelAllocator::new();
///
/// let words: Vec<String> = (0..10_000).map(|n| n.to_string()).collect();
/// assert!(HEAP.stats().in_use >= 10_000);
/// drop(words);
/// assert!(HEAP.release_memory());
/// ```
#[doc(
    alias = "__default_alloc_template",
    alias = "__pool_alloc",
    alias = "alloc",
    alias = "reallocate",
    alias = "simple_alloc"
)]
#[doc(alias = "malloc_alloc", alias = "__malloc_alloc_template")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TwoLevelAllocator;

type FirstLevel = GlobalSource<'static, System>;
const FIRST_LEVEL: FirstLevel = GlobalSource::new(&System);

process_wide!(TwoLevelAllocator, SizeClasses<FirstLevel, SGI_CLASSES>, SGI_CLASSES, SizeClasses::new(FIRST_LEVEL), cached: cfg!(segpool_global_tls_destructors));

impl TwoLevelAllocator {
    /// A handle. All handles are equal, and free each other's memory. O(1).
    pub const fn new() -> Self {
        Self
    }

    /// Sets or removes the process's out-of-memory handler, and returns the previous one. O(1).
    #[doc(alias = "__set_malloc_handler")]
    pub fn set_oom_handler(&self, handler: Option<OomHandler>) -> Option<OomHandler> {
        core::mem::replace(&mut Self::core().lock().handler, handler)
    }

    /// Empties this thread's cache, returns every empty block, and says whether there was one.
    /// Linear in the blocks and in what was freed since the last time.
    pub fn release_memory(&self) -> bool {
        process::settled::<Self, _>(SizeClasses::release_memory)
    }

    /// Empties this thread's cache and counts the pooled memory, at the cost of
    /// [`Pool::stats`](crate::Pool::stats). What other threads have cached counts as in use; what
    /// went straight to the first level does not count.
    pub fn stats(&self) -> Stats {
        process::settled::<Self, _>(|core| core.stats())
    }
}

// SAFETY: both calls draw on `System`.
unsafe impl TwoLevel for TwoLevelAllocator {
    #[inline]
    fn first_level() -> impl UserAllocator {
        FIRST_LEVEL
    }

    unsafe fn first_level_zeroed(layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }
}

impl_global_alloc!([] TwoLevelAllocator);
impl_allocator!([] TwoLevelAllocator);

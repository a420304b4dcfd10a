//! The process-wide SGI allocator.

use super::process::{ProcessHeap, TwoLevelHeap};
use super::trait_impls::{impl_allocator, impl_global_alloc};
use crate::{OomHandler, Stats};

/// The two-level allocator of the SGI STL: a handle to process-wide state, fit to be the global
/// allocator.
///
/// Up to 128 bytes come from 16 free lists in steps of 8, in O(1), with no header and no lock: each
/// thread keeps up to 64 KiB of each size, 128 KiB in all, and trades in batches with shared pools.
/// Larger requests go to the first level, [`System`](std::alloc::System). Reallocating within a
/// class keeps the pointer. Sizes share memory: before a class grows or a large request is made, the
/// other classes return their empty blocks, beyond what they
/// have shown that they need.
///
/// Other than on Linux with a dynamically linked glibc, the thread caches need Rust 1.93; before
/// that every small call takes a lock.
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

impl TwoLevelAllocator {
    /// A handle. All handles are equal, and free each other's memory. O(1).
    pub const fn new() -> Self {
        Self
    }

    /// Sets or removes the process's out-of-memory handler, and returns the previous one. O(1).
    #[doc(alias = "__set_malloc_handler")]
    pub fn set_oom_handler(&self, handler: Option<OomHandler>) -> Option<OomHandler> {
        TwoLevelHeap::set_handler(handler)
    }

    /// Empties this thread's cache, returns every empty block, and says whether there was one.
    /// Linear in the blocks returned and in what was freed since the last time.
    pub fn release_memory(&self) -> bool {
        TwoLevelHeap::release_memory()
    }

    /// Like [`release_memory`](Self::release_memory), and it also gives the whole free pages of the
    /// other blocks to the system, where [`Heap`](crate::Heap) can. Returns the bytes released or discarded,
    /// at the cost of [`Pool::trim`](crate::Pool::trim). With glibc it ends with `malloc_trim`, whose gains
    /// it does not count.
    pub fn trim(&self) -> usize {
        TwoLevelHeap::trim()
    }

    /// Empties this thread's cache and counts the pooled memory, at the cost of
    /// [`Pool::stats`](crate::Pool::stats). What other threads have cached counts as in use; what
    /// went straight to the first level does not count.
    pub fn stats(&self) -> Stats {
        TwoLevelHeap::stats()
    }
}

impl_global_alloc!([] TwoLevelAllocator, |_| &TwoLevelHeap);
impl_allocator!([] TwoLevelAllocator, |_| &TwoLevelHeap);

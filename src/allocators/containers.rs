//! Boost's two container allocators.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::process::{ArrayHeap, NodeHeap, ProcessHeap};
use super::router;
use super::trait_impls::impl_allocator;
use crate::Stats;

/// A process-wide allocator for vectors and other arrays, which grows and shrinks them in place
/// when it can.
///
/// Up to 128 KiB are runs of 16-byte chunks, rounded up by at most an eighth above 1 KiB, at the cost of
/// [`Pool::malloc_run`](crate::Pool::malloc_run) under a lock. With `std`, runs of up to 128 bytes
/// pass through a cache for each thread, at O(1) with no lock; only resizing them takes it. Larger
/// buffers, and the pool's blocks, come from the global allocator.
///
/// ```
/// # #[cfg(feature = "allocator-api2")] {
/// use allocator_api2::vec::Vec;
/// use segpool::PoolAllocator;
///
/// let mut squares = Vec::new_in(PoolAllocator);
/// squares.extend((0..1000u64).map(|n| n * n));
/// assert!(PoolAllocator.stats().bytes_in_use >= 8000);
/// drop(squares);
/// assert!(PoolAllocator.release_memory());
/// # }
/// ```
#[doc(alias = "pool_allocator", alias = "pool_allocator_tag")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolAllocator;

/// A process-wide allocator for the nodes of lists, trees and maps.
///
/// Up to 16 KiB come from 44 size classes in O(1): steps of 8 bytes up to 128, then four to each
/// doubling. With `std` they pass through a cache for each thread, and take no lock until it is
/// empty or full; a full one hands half its chunks back, at O(log blocks) each at most.
/// Larger requests, and the pools' blocks, come from the global allocator.
///
/// ```
/// # #[cfg(feature = "allocator-api2")] {
/// use allocator_api2::boxed::Box;
/// use segpool::FastPoolAllocator;
///
/// let node = Box::new_in([0u8; 200], FastPoolAllocator);
/// assert_eq!(FastPoolAllocator.stats().bytes_in_use, 224);
/// # }
/// ```
#[doc(alias = "fast_pool_allocator", alias = "fast_pool_allocator_tag")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FastPoolAllocator;

macro_rules! container_allocator {
    ($name:ident, $heap:ident) => {
        impl $name {
            /// Memory for `layout`, for use without the `Allocator` trait, or `None` if there is
            /// none. Size 0 takes none. The type's own docs give the cost.
            #[doc(alias = "allocate")]
            #[inline]
            #[must_use = "the memory stays in use until it is freed"]
            pub fn malloc(&self, layout: Layout) -> Option<NonNull<u8>> {
                router::allocate(&$heap, layout)
            }

            /// Frees memory, on any thread, at the cost of allocating it.
            ///
            /// # Safety
            /// `start` came from this allocator with this `layout`, and is not used afterwards.
            #[doc(alias = "deallocate")]
            #[inline]
            pub unsafe fn free(&self, start: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { router::deallocate(&$heap, start, layout) }
            }

            /// Empties this thread's cache, returns every empty block, and says whether there was
            /// one. Linear in the blocks returned and in what was freed since the last time.
            pub fn release_memory(&self) -> bool {
                $heap::release_memory()
            }

            /// Like [`release_memory`](Self::release_memory), and it also gives the whole free pages
            /// of the other blocks to the system, where [`Heap`](crate::Heap) can. Returns the bytes released or
            /// discarded, at the cost of [`Pool::trim`](crate::Pool::trim). With glibc it ends with
            /// `malloc_trim`, whose gains it does not count.
            pub fn trim(&self) -> usize {
                $heap::trim()
            }

            /// Empties this thread's cache and counts the pooled memory, at the cost of
            /// [`Pool::stats`](crate::Pool::stats). What other threads have cached counts as in
            /// use; what went straight to the global allocator does not count.
            pub fn stats(&self) -> Stats {
                $heap::stats()
            }
        }

        impl_allocator!([] $name, |_| &$heap);
    };
}

container_allocator!(PoolAllocator, ArrayHeap);
container_allocator!(FastPoolAllocator, NodeHeap);

//! Boost's two container allocators.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::engine::process::{self, Process, process_wide};
use super::engine::{Core, Runs, SizeClasses, TwoLevel, sizes};
use super::interface::{self, impl_allocator};
use crate::{Heap, Stats};

/// A process-wide allocator for vectors and other arrays, which grows and shrinks them in place
/// when it can.
///
/// Up to 128 KiB are first-fit runs of 16-byte chunks, at logarithmic cost under a lock. With `std`,
/// runs of up to 128 bytes pass through a cache for each thread, at O(1) with no lock; only resizing
/// them takes it. Larger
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
/// empty or full; a full one hands half its chunks back, at O(log blocks) each. Larger
/// requests, and the pools' blocks, come from the global allocator.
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

const NODE_CLASSES: usize = 44;
static_assertions::const_assert_eq!(sizes::size_of_class(NODE_CLASSES - 1), 16 << 10);

process_wide!(PoolAllocator, Runs, Runs::CLASSES, Runs::new(), cached: true);
process_wide!(FastPoolAllocator, SizeClasses<Heap, NODE_CLASSES>, NODE_CLASSES, SizeClasses::new(Heap), cached: true);

// SAFETY: nothing is overridden.
unsafe impl TwoLevel for FastPoolAllocator {}

// SAFETY: a run is as long and as aligned as its layout.
unsafe impl TwoLevel for PoolAllocator {
    #[inline]
    fn is_medium(layout: Layout) -> bool {
        Runs::serves(layout)
    }

    fn take_medium(layout: Layout) -> Option<NonNull<u8>> {
        let taken: Option<NonNull<u8>> = Self::core().lock().take_run(layout);
        taken.or_else(|| {
            process::recover::<Self>(layout, |core| {
                core.release_memory();
                core.take_run(layout)
            })
        })
    }

    unsafe fn give_medium(start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { Self::core().lock().give_run(start, Runs::span(layout)) }
    }

    unsafe fn resize_pooled(start: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<u8>> {
        let (address, span, new_span): (usize, usize, usize) =
            (start.addr().get(), Runs::span(old), Runs::span(new));
        if address % new.align() != 0 {
            return None;
        }
        let mut core = Self::core().lock();
        // The run's neighbours may be the rest of the batch that it came in.
        #[cfg(feature = "std")]
        for class in 0..Runs::CLASSES {
            super::engine::cache::vacate::<Self>(
                &mut core,
                class,
                address + span,
                address + new_span,
            );
        }
        // SAFETY: the caller's promise.
        unsafe { core.resize_run(start, span, new_span) }
    }
}

macro_rules! container_allocator {
    ($name:ident) => {
        impl $name {
            /// Memory for `layout`, for use without the `Allocator` trait, or `None` if there is
            /// none. Size 0 takes none. The type's own docs give the cost.
            #[doc(alias = "allocate")]
            #[inline]
            #[must_use = "the memory stays in use until it is freed"]
            pub fn malloc(&self, layout: Layout) -> Option<NonNull<u8>> {
                interface::allocate(self, layout)
            }

            /// Frees memory, on any thread, at the cost of allocating it.
            ///
            /// # Safety
            /// `start` came from this allocator with this `layout`, and is not used afterwards.
            #[doc(alias = "deallocate")]
            #[inline]
            pub unsafe fn free(&self, start: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { interface::deallocate(self, start, layout) }
            }

            /// Empties this thread's cache, returns every empty block, and says whether there was
            /// one. Linear in the blocks and in what was freed since the last time.
            pub fn release_memory(&self) -> bool {
                process::settled::<Self, _>(Core::release_memory)
            }

            /// Empties this thread's cache and counts the pooled memory, at the cost of
            /// [`Pool::stats`](crate::Pool::stats). What other threads have cached counts as in
            /// use; what went straight to the global allocator does not count.
            pub fn stats(&self) -> Stats {
                process::settled::<Self, _>(|core| Core::stats(core))
            }
        }

        impl_allocator!([] $name);
    };
}

container_allocator!(PoolAllocator);
container_allocator!(FastPoolAllocator);

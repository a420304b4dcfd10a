//! Boost's two container allocators.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::process_wide::{Place, ProcessWide, StaticLadder, last_byte};
use super::router;
use super::trait_impls::impl_allocator;
use crate::shared::ForkLock;
use crate::{Heap, Stats, UserAllocator};

/// A process-wide allocator for vectors and other arrays, which grows and shrinks them in place
/// when it can.
///
/// Up to 128 KiB are runs, rounded up to 16 bytes and by at most an eighth above 1 KiB. With `std`, those of up
/// to 64 KiB mostly come from the thread's [shard](crate::SingletonPool#threads), in O(1) with no lock. The others
/// cost what [`Pool::malloc_run`](crate::Pool::malloc_run) does, under a lock. Larger buffers come from the global
/// allocator. With `std`, the blocks for runs come from the system's.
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
/// Up to 16 KiB are runs of 44 sizes: steps of 8 bytes up to 128, then four to each doubling. With `std` they
/// mostly come from the thread's [shard](crate::SingletonPool#threads), in O(1) with no lock. Otherwise they cost
/// what [`Pool::malloc_run`](crate::Pool::malloc_run) does, under a lock. Larger requests go to the global allocator.
/// With `std`, the blocks for runs come from the system's.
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

static ARRAYS: StaticLadder = StaticLadder::new(ForkLock::new(0), [16, 128, 1024]);
static NODES: StaticLadder = StaticLadder::new(ForkLock::new(1), [8, 16, 256]);

// SAFETY: each place is on a rung of `ARRAYS`, and reaches past the last byte.
unsafe impl ProcessWide for PoolAllocator {
    const RESIZES_IN_PLACE: bool = true;

    #[inline(always)]
    fn ladder() -> &'static StaticLadder {
        &ARRAYS
    }

    #[inline(always)]
    fn first_level() -> impl UserAllocator {
        Heap
    }

    #[inline(always)]
    fn place(layout: Layout) -> Option<Place> {
        let last: usize = last_byte(layout);
        let rung: usize = usize::from(last >= 1 << 10) + usize::from(last >= 8 << 10);
        let length: usize = (last >> (4 + 3 * rung)) + 1;
        (last < 128 << 10 && layout.align() <= 4 << 10).then_some(Place { rung, length })
    }
}

// SAFETY: each place is on a rung of `NODES`, and reaches past the last byte.
unsafe impl ProcessWide for FastPoolAllocator {
    #[inline(always)]
    fn ladder() -> &'static StaticLadder {
        &NODES
    }

    #[inline(always)]
    fn first_level() -> impl UserAllocator {
        Heap
    }

    #[inline(always)]
    fn place(layout: Layout) -> Option<Place> {
        Place::of_small(layout).or_else(|| {
            let last: usize = Some(last_byte(layout)).filter(|&last| last < 16 << 10)?;
            // Few lengths make it likely that a freed run finds a taker.
            let last: usize = last | ((1 << (last.ilog2() - 2)) - 1);
            let rung: usize = 1 + usize::from(last >= 1 << 10);
            Some(Place {
                rung,
                length: (last >> (4 * rung)) + 1,
            })
        })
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
                router::allocate(self, layout)
            }

            /// Frees memory, on any thread, at the cost of allocating it.
            ///
            /// # Safety
            /// `start` came from this allocator with this `layout`, and is not used afterwards.
            #[doc(alias = "deallocate")]
            #[inline]
            pub unsafe fn free(&self, start: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { router::deallocate(self, start, layout) }
            }

            /// Empties every shard, returns every empty block, and says whether there was
            /// one. Linear in the blocks returned and in what was freed since the last time.
            /// Without `std` it does nothing if the lock stays busy.
            pub fn release_memory(&self) -> bool {
                Self::ladder().release_memory()
            }

            /// Like [`release_memory`](Self::release_memory), and it also gives the whole free pages
            /// of the other blocks to the system, where [`Heap`] can. Returns the bytes released or
            /// discarded, at the cost of [`Pool::trim`](crate::Pool::trim). With glibc it ends with
            /// `malloc_trim`, whose gains it does not count.
            pub fn trim(&self) -> usize {
                Self::ladder().trim()
            }

            /// Empties every shard and counts the pooled memory, in chunks of several sizes. What went
            /// straight to the global allocator does not count. Linear in the runs that the shards held.
            pub fn stats(&self) -> Stats {
                Self::ladder().stats()
            }
        }

        impl_allocator!([] $name, |this| this);
    };
}

container_allocator!(PoolAllocator);
container_allocator!(FastPoolAllocator);

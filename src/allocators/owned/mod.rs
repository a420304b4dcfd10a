//! The SGI allocator as a value.

mod first_level;
mod held;
mod serving;

use core::alloc::Layout;
use core::fmt;

use super::backend::OomHandler;
#[cfg(feature = "std")]
use super::panic_memory::PanicMemory;
use super::sharing::pool_of;
use super::trait_impls::{impl_allocator, impl_global_alloc};
use crate::abort::without_unwinding;
use crate::error::or_panic;
use crate::shared::{Ladder, came_back};
use crate::storage::DeferredFrees;
use crate::{Heap, Lock, NullLock, Occupancy, OutOfMemory, PodPtr, Pool, Stats, UserAllocator};
use first_level::{CHUNK, FirstLevel};
use held::Held;

/// The two-level allocator with no global state and no shards, on any first level `A`.
/// Dropping it returns everything, whether or not it was freed.
///
/// Up to 128 bytes are runs of one pool of 8-byte chunks, with no header, at the cost of
/// [`Pool::malloc_run`]. Larger requests go to the first level with a record of six words behind them, at a
/// cost logarithmic in their number. They first have the pool give up some memory, if it has fallen far below
/// its peak. When memory runs out it returns its empty blocks, and then calls the
/// [out-of-memory handler](Self::set_oom_handler).
///
/// A [fixed](UserAllocator::fixed_room) first level, such as a [`Buffer`](crate::Buffer), becomes the pool's one
/// block, and every request is then a run. The block's bookkeeping takes at most a 32nd of it, plus 128 bytes.
///
/// If the lock stays busy, a free leaves its memory for the next call. It does wait for a critical section, for
/// a `RawMutex` on a target with no atomic swap, and while a panicking thread has memory from it.
///
/// By default it has no lock, and is lent to collections on one thread:
///
/// ```
/// # #[cfg(feature = "allocator-api2")] {
/// let arena = segpool::OwnedTwoLevelAllocator::new();
/// let mut ages = hashbrown::HashMap::new_in(&arena);
/// ages.insert("ash", 31);
/// assert_eq!(arena.stats().in_use, 1);
/// # }
/// ```
///
/// With a lock `L` it is a global allocator that needs no `std`. Its first level must then not be
/// [`Heap`], which would be itself.
///
/// ```standalone_crate
/// use core::mem::MaybeUninit;
/// use segpool::{Buffer, DefaultLock, OwnedTwoLevelAllocator};
///
/// static mut MEMORY: [MaybeUninit<u8>; 1 << 20] = [MaybeUninit::uninit(); 1 << 20];
///
/// #[global_allocator]
/// static HEAP: OwnedTwoLevelAllocator<Buffer<'static>, DefaultLock> =
///     // SAFETY: nothing else refers to `MEMORY`.
///     OwnedTwoLevelAllocator::with_custom_lock(Buffer::new(unsafe { &mut *&raw mut MEMORY }));
///
/// let greeting = String::from("from the buffer");
/// assert!(HEAP.stats().bytes_in_use >= greeting.len());
/// ```
#[doc(alias = "single_client_alloc")]
pub struct OwnedTwoLevelAllocator<A: UserAllocator = Heap, L = NullLock> {
    ladder: Ladder<FirstLevel<A>, L, 1>,
    /// Frees that found the lock busy. The ladder's own stack would neither count them nor take a large one.
    /// Invariant: they are this allocator's, and were pushed as chunks of its pool.
    deferred: DeferredFrees,
    /// It lies outside the lock because a panic in the first level needs it too.
    #[cfg(feature = "std")]
    panic_memory: PanicMemory,
}

#[cfg(feature = "alloc")]
impl OwnedTwoLevelAllocator {
    /// An allocator with no lock, on the global allocator. It takes no memory yet. O(1).
    pub const fn new() -> Self {
        Self::with_custom_lock(Heap)
    }
}

impl<A: UserAllocator> OwnedTwoLevelAllocator<A> {
    /// An allocator with no lock, on `first_level`. O(1).
    pub const fn new_in(first_level: A) -> Self {
        Self::with_custom_lock(first_level)
    }
}

impl<A: UserAllocator, L: Lock> OwnedTwoLevelAllocator<A, L> {
    /// An allocator on `first_level`, behind the lock that its type names. O(1).
    pub const fn with_custom_lock(first_level: A) -> Self {
        Self {
            ladder: Ladder::planned(
                L::UNLOCKED,
                [(pool_of(CHUNK), FirstLevel::new(first_level))],
            ),
            deferred: DeferredFrees::new(),
            #[cfg(feature = "std")]
            panic_memory: PanicMemory::new(),
        }
    }

    fn manage<R>(&self, action: impl FnOnce(&mut Held<'_, A>) -> R) -> R {
        without_unwinding(|| self.with(action).unwrap_or_else(|| came_back()))
    }

    /// Sets or removes this allocator's out-of-memory handler, and returns the previous one. O(1).
    pub fn set_oom_handler(&self, handler: Option<OomHandler>) -> Option<OomHandler> {
        self.manage(|held| core::mem::replace(&mut held.books().handler, handler))
    }

    /// Makes room for `count` allocations of `layout`, beside the room that other sizes have reserved, at the cost
    /// of one run of that length. No large request takes that memory, until it is released or memory runs out.
    /// Small requests of any size may.
    ///
    /// It does nothing for a layout of over 128 bytes, nor over a fixed first level.
    ///
    /// # Panics
    /// If the allocator is out of memory.
    #[track_caller]
    pub fn reserve(&self, layout: Layout, count: usize) {
        or_panic(self.try_reserve(layout, count));
    }

    /// Like [`reserve`](Self::reserve), but returns the failure.
    pub fn try_reserve(&self, layout: Layout, count: usize) -> Result<(), OutOfMemory> {
        self.manage(|held| held.reserve(layout, count).ok_or(OutOfMemory::POOL))
    }

    /// Returns the empty blocks, and says whether there was one; see
    /// [`Pool::release_memory`], also for the cost.
    pub fn release_memory(&self) -> bool {
        self.manage(|held| held.release(Pool::release_memory))
    }

    /// Gives up empty blocks and whole free pages, and counts their bytes; see
    /// [`Pool::trim`], also for the cost.
    pub fn trim(&self) -> usize {
        self.manage(|held| held.release(Pool::trim))
    }

    /// Counts what is held and what is in use; see [`Pool::stats`], also for
    /// the cost.
    ///
    /// A run is one of those `in_use`, whatever its length, and a large allocation is a block with no chunks. Of a
    /// fixed first level only the bytes in use count as held, so the peak shows how much was needed.
    pub fn stats(&self) -> Stats {
        self.manage(|held| {
            let (books, pool): (&FirstLevel<A>, Stats) = (held.0.allocator(), held.0.stats());
            let mut stats: Stats = books.supply.stats(pool);
            stats.in_use = books.runs;
            if held.is_fixed() {
                (stats.bytes_held, stats.peak_bytes_held) = (books.carved.held, books.carved.peak);
            }
            stats
        })
    }

    /// A map of the used and free stretches; see [`Pool::occupancy`], also
    /// for the cost.
    ///
    /// It shows the pool, and not the large allocations.
    pub fn occupancy(&self) -> Occupancy {
        self.manage(|held| held.0.occupancy())
    }

    /// Scans the bookkeeping; see [`Pool::validate`], also for the cost.
    ///
    /// A fault aborts.
    pub fn validate(&self) {
        self.manage(|held| held.0.validate());
    }

    /// The most bytes that may be held from the source; see
    /// [`Pool::byte_limit`], also for the cost.
    pub fn byte_limit(&self) -> usize {
        self.manage(|held| {
            held.books()
                .supply
                .byte_limit()
                .min(held.books().carving_limit)
        })
    }

    /// Limits the bytes held from the source; see
    /// [`Pool::set_byte_limit`], also for the cost.
    ///
    /// It covers the pool and the large allocations together. Over a fixed first level it covers the bytes in use.
    pub fn set_byte_limit(&self, bytes: usize) {
        self.manage(|held| match held.is_fixed() {
            true => held.books().carving_limit = bytes,
            false => held.books().supply.set_byte_limit(bytes),
        });
    }

    /// The most runs that may be in use at once; `usize::MAX` if there is no limit. O(1).
    pub fn chunk_limit(&self) -> usize {
        self.manage(|held| held.books().run_limit)
    }

    /// Limits the number of runs in use, of all lengths together. Large allocations do not count. O(1).
    pub fn set_chunk_limit(&self, chunks: usize) {
        self.manage(|held| held.books().run_limit = chunks);
    }

    /// The pool's blocks, in address order. Each step sees them as they are then, and is O(log blocks).
    pub fn blocks(&self) -> impl Iterator<Item = PodPtr> {
        PodPtr::ascending(|address| self.manage(|held| held.0.chunk_pool().block_above(address)))
    }
}

impl_global_alloc!([A: UserAllocator, L: Lock] OwnedTwoLevelAllocator<A, L>, |this| this);
impl_allocator!([A: UserAllocator, L: Lock] OwnedTwoLevelAllocator<A, L>, |this| this);

impl<A: UserAllocator + Default, L: Lock> Default for OwnedTwoLevelAllocator<A, L> {
    fn default() -> Self {
        Self::with_custom_lock(A::default())
    }
}

impl<A: UserAllocator, L: Lock> fmt::Debug for OwnedTwoLevelAllocator<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedTwoLevelAllocator")
            .field(&self.stats())
            .finish()
    }
}

//! Boost's `singleton_pool`, which is a ladder of one rung: the type, and the ways in through its lock.

mod calls;
mod runs;

use core::fmt;

use super::{Ladder, Lock, Rungs};
#[cfg(any(target_has_atomic = "8", doc))]
use crate::ConfigError;
use crate::{DefaultLock, Heap, Pool, PoolConfig, Stats, UserAllocator};

/// A [`Pool`] behind a lock `L`, for a `static` or an `Arc`.
///
/// Each `static` is its own pool, as each tag is in Boost. A `static` is never dropped, so its
/// chunks stay valid through thread-local and exit-time destructors. A call costs what
/// `Pool`'s does, plus the lock. [`SingletonBox`](crate::SingletonBox) and
/// [`RunBuf`](crate::RunBuf) are the safe ways to use it. To make several calls under one locking,
/// use a `Mutex<Pool>` instead.
///
/// ```
/// use segpool::SingletonPool;
///
/// static PACKETS: SingletonPool = SingletonPool::new(1500);
///
/// std::thread::spawn(|| {
///     let packet = PACKETS.malloc().unwrap();
///     // SAFETY: it was just taken.
///     unsafe { PACKETS.free(packet) };
/// }).join().unwrap();
/// assert!(PACKETS.release_memory());
/// ```
///
/// # Threads
/// Once a pool is busy, each thread keeps some free runs of up to 64 chunks in a *shard*. The handles,
/// collections and plain runs then mostly take no lock, and cost O(1). The pool still counts those runs
/// as free: before it grows or refuses, and for `stats`, `trim`, `release_memory` and the ordered run
/// calls, it empties every shard, which on Linux briefly interrupts the process's running threads.
/// To keep that rare, a pool on the heap also grows by choice, as [`Pool::malloc_run`] says.
///
/// Shards need `std` and [`DefaultLock`], and Rust 1.93 except on Linux with a dynamically linked glibc. They take
/// 4 KiB a pool and under 2 KiB a thread from the system's allocator, outside any limit. Checked builds
/// and pools over a [`Buffer`](crate::Buffer) have none, and nor does any further thread while 511 of the process's have some.
///
/// If the lock stays busy, a free leaves its chunks for the next call, which frees them as
/// [`free_run`](Self::free_run) would. So a block source or an out-of-memory handler may free to any pool.
/// A free does wait for a critical section, and for a `RawMutex` on a target with no atomic swap.
///
/// The block source runs under the lock, so any other call that it or a handler behind it makes on this pool
/// is refused or panics. Only a build that cannot tell threads apart, such as one for bare metal, waits for ever
/// there, and only behind a real lock.
///
/// # Panics
/// The pool is built on first use. If a `const` constructor was given an impossible configuration,
/// every call panics with the text of the [`ConfigError`].
#[doc(alias = "singleton_pool")]
pub struct SingletonPool<A: UserAllocator = Heap, L = DefaultLock> {
    ladder: Ladder<A, L, 1>,
    requested_size: usize,
}

#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
impl SingletonPool {
    /// A pool on the heap whose chunks hold `requested_size` bytes. O(1).
    pub const fn new(requested_size: usize) -> Self {
        Self::with_config(PoolConfig::new(requested_size))
    }

    /// A pool on the heap. O(1).
    pub const fn with_config(config: PoolConfig) -> Self {
        Self::with_custom_lock(config, Heap)
    }
}

#[cfg(target_has_atomic = "8")]
impl<A: UserAllocator> SingletonPool<A> {
    /// A pool that gets its blocks from `allocator`. O(1).
    pub const fn with_allocator(config: PoolConfig, allocator: A) -> Self {
        Self::with_custom_lock(config, allocator)
    }

    /// Like [`with_allocator`](Self::with_allocator), but checks `config` now. O(1).
    pub fn try_with_allocator(config: PoolConfig, allocator: A) -> Result<Self, ConfigError> {
        Pool::try_with_allocator(config, allocator).map(Self::from)
    }
}

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    /// A pool that gets its blocks from `allocator`, behind the lock that its type names. O(1).
    ///
    /// ```
    /// use segpool::{Heap, NullLock, PoolConfig, SingletonPool};
    ///
    /// thread_local! {
    ///     static UNSHARED: SingletonPool<Heap, NullLock> =
    ///         const { SingletonPool::with_custom_lock(PoolConfig::new(64), Heap) };
    /// }
    /// assert!(UNSHARED.with(|pool| pool.malloc()).is_some());
    /// ```
    pub const fn with_custom_lock(config: PoolConfig, allocator: A) -> Self {
        Self {
            ladder: Ladder::planned(L::UNLOCKED, [(config, allocator)]),
            requested_size: config.requested_size,
        }
    }

    /// [`Pool::alloc_size`]. Only the first call takes the lock.
    #[inline]
    pub fn alloc_size(&self) -> usize {
        match self.ladder.stride(0) {
            0 => self.learn_stride(),
            stride => stride,
        }
    }

    #[cold]
    #[inline(never)]
    fn learn_stride(&self) -> usize {
        self.with(|pool| pool.alloc_size())
    }

    /// Runs `action` under the lock. To the pool, a run in a shard is in use.
    #[inline]
    fn with<R>(&self, action: impl FnOnce(&mut Pool<A>) -> R) -> R {
        self.ladder.with(|rungs| action(&mut rungs.pools()[0]))
    }

    /// Like `with`, but the pool has every free chunk.
    #[inline]
    fn with_all<R>(&self, action: impl FnOnce(&mut Pool<A>) -> R) -> R {
        self.ladder.with(|rungs| action(&mut rungs.gathered()[0]))
    }

    /// Makes `attempt`, whose second argument says whether it may add a block or fail for good. That is
    /// so only once the pool has every free chunk, and the shards are closed only if it comes to that.
    #[inline(always)]
    fn search<R>(
        rungs: &mut Rungs<'_, A, L, 1>,
        attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>,
    ) -> Option<R> {
        let early = (!rungs.are_gathered()).then(|| attempt(&mut rungs.pools()[0], false));
        (early.flatten()).or_else(|| attempt(&mut rungs.gathered()[0], true))
    }

    /// Locks, and makes `attempt` as `search` does.
    #[inline(always)]
    fn with_search<R>(&self, attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>) -> Option<R> {
        self.ladder.with(|rungs| Self::search(rungs, attempt))
    }
}

impl<A: UserAllocator, L: Lock> From<Pool<A>> for SingletonPool<A, L> {
    fn from(pool: Pool<A>) -> Self {
        Self {
            requested_size: pool.requested_size(),
            ladder: Ladder::of([pool]),
        }
    }
}

impl<A: UserAllocator, L: Lock> fmt::Debug for SingletonPool<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Formatting may call anything, so the figures are taken first.
        let stats: Stats = match self.ladder.stride(0) {
            0 => Stats::default(),
            _ => self.stats(),
        };
        f.debug_tuple("SingletonPool").field(&stats).finish()
    }
}

//! Boost's `singleton_pool`: the type, and the ways in through its lock.

mod calls;
#[cfg(target_has_atomic = "ptr")]
mod deferred;
mod runs;
#[cfg(segpool_shards)]
mod sharded;
#[cfg(not(segpool_shards))]
mod unsharded;

use core::fmt;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Lock, Locked};
use crate::abort::without_unwinding;
use crate::error::or_panic;
use crate::pool::Growth;
use crate::{ConfigError, DefaultLock, Heap, Pool, PoolConfig, Stats, UserAllocator};
#[cfg(target_has_atomic = "ptr")]
use deferred::DeferredFrees;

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
/// calls, it empties every shard, which interrupts the process's running threads for a few microseconds.
/// A busy pool on the heap may hold up to 3/16 more than it needs, so that runs can wait by length; that
/// never takes the last quarter of a limit.
///
/// Shards need `std` and [`DefaultLock`], and on targets other than Linux with glibc Rust 1.93. They take
/// 13 KiB a pool and 640 bytes a thread from the system's allocator, outside any limit. Checked builds
/// and pools over a [`Buffer`](crate::Buffer) have none, and nor do threads beyond 511.
///
/// A free never waits for long: if the lock stays busy, the chunks are left for the next call, which
/// frees them as [`free_run`](Self::free_run) would. So a block source or an out-of-memory handler may
/// free to any pool.
///
/// The block source runs under the lock, so neither it nor a handler behind it may make any other call
/// on this pool: that waits for ever behind a real lock, and otherwise panics. A box or buffer of this
/// pool that they drop, as `process::exit` does those in thread-locals, may leave its chunks in use.
///
/// # Panics
/// The pool is built on first use. If a `const` constructor was given an impossible configuration,
/// every call panics with the text of the [`ConfigError`].
#[doc(alias = "singleton_pool")]
pub struct SingletonPool<A: UserAllocator = Heap, L = DefaultLock> {
    state: ManuallyDrop<Locked<L, State<A>>>,
    /// The pool's `alloc_size`, for calls that hold no lock. It is 0 until the pool is built.
    stride: AtomicUsize,
    requested_size: usize,
    /// Invariant: its runs are this pool's.
    #[cfg(target_has_atomic = "ptr")]
    deferred: DeferredFrees,
    #[cfg(segpool_shards)]
    shards: super::shards::Shards,
}

#[allow(clippy::large_enum_variant, reason = "there may be no heap")]
enum State<A: UserAllocator> {
    /// The source is `None` only while it moves into the pool.
    Planned(PoolConfig, Option<A>),
    Built(Pool<A>),
}

impl<A: UserAllocator> State<A> {
    #[inline(always)]
    fn pool(&mut self, stride: &AtomicUsize) -> Result<&mut Pool<A>, ConfigError> {
        loop {
            match self {
                Self::Built(pool) => return Ok(pool),
                Self::Planned(..) => self.build(stride)?,
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn build(&mut self, stride: &AtomicUsize) -> Result<(), ConfigError> {
        if let Self::Planned(config, source) = self {
            // Checked first, so that a failure keeps the source and is the same next time.
            stride.store(Growth::new(*config)?.alloc_size(), Relaxed);
            if let Some(source) = source.take() {
                *self = Self::Built(Pool::try_with_allocator(*config, source)?);
            }
        }
        Ok(())
    }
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
        Self::with_state(
            State::Planned(config, Some(allocator)),
            config.requested_size,
            0,
        )
    }

    #[inline(always)]
    const fn with_state(state: State<A>, requested_size: usize, stride: usize) -> Self {
        Self {
            state: ManuallyDrop::new(Locked::new(state)),
            stride: AtomicUsize::new(stride),
            requested_size,
            #[cfg(target_has_atomic = "ptr")]
            deferred: DeferredFrees::new(),
            #[cfg(segpool_shards)]
            shards: super::shards::Shards::new(),
        }
    }

    /// [`Pool::alloc_size`]. Only the first call takes the lock.
    #[inline]
    pub fn alloc_size(&self) -> usize {
        match self.stride.load(Relaxed) {
            0 => self.learn_stride(),
            stride => stride,
        }
    }

    #[cold]
    #[inline(never)]
    fn learn_stride(&self) -> usize {
        self.with(|pool| pool.alloc_size())
    }

    /// The pool in `state`, built and with the deferred frees done.
    ///
    /// # Safety
    /// It is this pool's own state.
    #[inline(always)]
    unsafe fn ready<'s>(&self, state: &'s mut State<A>) -> Result<&'s mut Pool<A>, ConfigError> {
        let pool = state.pool(&self.stride)?;
        #[cfg(target_has_atomic = "ptr")]
        if !L::MASKS_INTERRUPTS {
            // SAFETY: the invariant on `deferred`, and the caller's promise.
            unsafe { self.deferred.free_to(pool) };
        }
        Ok(pool)
    }

    /// Runs `action` under the lock. To the pool, a run in a shard is in use.
    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Pool<A>) -> R) -> R {
        // The lock is released before the panic, whose hook may call the pool.
        // SAFETY: the state is ours.
        or_panic(
            self.state
                .with(|state| unsafe { self.ready(state) }.map(action)),
        )
    }

    /// Like `with`, but the pool has every free chunk.
    #[inline]
    pub(crate) fn with_all<R>(&self, action: impl FnOnce(&mut Pool<A>) -> R) -> R {
        self.with(|pool| {
            // SAFETY: the pool is ours.
            unsafe { self.close_shards(pool) };
            action(pool)
        })
    }

    /// Locks, and makes `attempt` as `search` does.
    #[inline(always)]
    fn with_search<R>(&self, attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>) -> Option<R> {
        // SAFETY: the pool is ours.
        self.with(|pool| unsafe { self.search(pool, false, attempt) })
    }

    /// Has `free` free the run at `first`. If the lock is busy, the run is left for its next holder.
    ///
    /// # Safety
    /// It is `length()` chunks of this pool that are in use, and are not used again.
    #[inline(always)]
    #[cfg_attr(not(target_has_atomic = "ptr"), expect(unused_variables))]
    unsafe fn free_or_defer(
        &self,
        first: NonNull<u8>,
        length: impl FnOnce() -> usize,
        free: impl FnOnce(&mut Pool<A>),
    ) {
        // SAFETY: the state is ours.
        let free = |state: &mut State<A>| unsafe { self.ready(state) }.map(free);
        #[cfg(target_has_atomic = "ptr")]
        match self.state.unless_busy(free) {
            Some(outcome) => or_panic(outcome),
            // SAFETY: the caller's promise. A pool that has chunks is built, and knows its stride.
            None => unsafe {
                self.deferred
                    .push(first, length(), self.stride.load(Relaxed))
            },
        }
        #[cfg(not(target_has_atomic = "ptr"))]
        or_panic(self.state.with(free));
    }
}

impl<A: UserAllocator, L: Lock> From<Pool<A>> for SingletonPool<A, L> {
    fn from(pool: Pool<A>) -> Self {
        let (requested_size, stride) = (pool.requested_size(), pool.alloc_size());
        Self::with_state(State::Built(pool), requested_size, stride)
    }
}

impl<A: UserAllocator, L> Drop for SingletonPool<A, L> {
    fn drop(&mut self) {
        if !self.state.is_held_here() {
            // SAFETY: it is not used again.
            without_unwinding(|| unsafe { ManuallyDrop::drop(&mut self.state) });
        }
    }
}

impl<A: UserAllocator, L: Lock> fmt::Debug for SingletonPool<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Formatting may call anything, so the figures are taken first.
        let stats: Stats = match self.stride.load(Relaxed) {
            0 => Stats::default(),
            _ => self.stats(),
        };
        f.debug_tuple("SingletonPool").field(&stats).finish()
    }
}

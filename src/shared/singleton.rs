//! Boost's `singleton_pool`.

use core::alloc::Layout;
use core::fmt;
use core::iter::from_fn;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::{Lock, Locked};
use crate::error::or_panic;
use crate::pool::Growth;
use crate::{
    ConfigError, DefaultLock, Heap, Occupancy, OutOfMemory, PodPtr, Pool, PoolConfig, Stats,
    UserAllocator,
};

/// A [`Pool`] behind a lock `L`, for a `static` or an `Arc`.
///
/// Each `static` is its own pool, as each tag is in Boost. A `static` is never dropped, so its
/// chunks stay valid through thread-local and exit-time destructors. Every call costs what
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
/// The block source runs under the lock. Neither it nor an out-of-memory handler behind it may call
/// this pool: that waits for ever behind a real lock, and otherwise panics. A box or buffer that they
/// drop, as `process::exit` does those in thread-locals, leaves its chunks in use instead, and the pool
/// itself its blocks. That takes `alloc` on Linux, macOS and the BSDs, and `std` and Rust 1.93 elsewhere.
///
/// # Panics
/// The pool is built on first use. If a `const` constructor was given an impossible configuration,
/// every call panics with the text of the [`ConfigError`].
#[doc(alias = "singleton_pool")]
pub struct SingletonPool<A: UserAllocator = Heap, L = DefaultLock> {
    state: ManuallyDrop<Locked<L, State<A>>>,
}

#[allow(clippy::large_enum_variant, reason = "there may be no heap")]
enum State<A: UserAllocator> {
    /// The source is `None` only while it moves into the pool.
    Planned(PoolConfig, Option<A>),
    Built(Pool<A>),
}

impl<A: UserAllocator> State<A> {
    #[inline(always)]
    fn pool(&mut self) -> Result<&mut Pool<A>, ConfigError> {
        loop {
            match self {
                Self::Built(pool) => return Ok(pool),
                Self::Planned(..) => self.build()?,
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn build(&mut self) -> Result<(), ConfigError> {
        if let Self::Planned(config, source) = self {
            // Checked first, so that a failure keeps the source and is the same next time.
            Growth::new(*config)?;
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

/// The chunks that `bytes` take up, which is one for 0.
#[inline]
pub(crate) fn chunks_for(runs: &Pool<impl UserAllocator>, bytes: usize) -> usize {
    let (last, size): (usize, usize) = (bytes.saturating_sub(1), runs.alloc_size());
    // A division takes longer than the rest of a call, and most pools can do without.
    if last < size {
        1
    } else if size & (size - 1) == 0 {
        (last >> size.trailing_zeros()) + 1
    } else {
        last / size + 1
    }
}

/// Passes calls on to the pool, under the lock.
macro_rules! locked {
    ($($(#[$attribute:meta])* $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("[`Pool::", stringify!($name), "`], under the lock.")]
        $(#[$attribute])*
        #[inline]
        pub fn $name(&self, $($argument: $type),*) $(-> $result)? {
            self.with(|pool| pool.$name($($argument),*))
        }
    )*};
}

/// Like `locked!`, for the calls that are unsafe on a `Pool` too and need no source.
macro_rules! locked_unsafe {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("[`Pool::", stringify!($name), "`], under the lock, from any thread.")]
        ///
        /// # Safety
        /// As for that call.
        #[inline]
        pub unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller's promise.
            self.with(|pool| unsafe { pool.$name($($argument),*) })
        }
    )*};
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
        Self::with_state(State::Planned(config, Some(allocator)))
    }

    #[inline(always)]
    const fn with_state(state: State<A>) -> Self {
        Self {
            state: ManuallyDrop::new(Locked::new(state)),
        }
    }

    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Pool<A>) -> R) -> R {
        // The lock is released before the panic, whose hook may call the pool.
        or_panic(self.state.with(|state| state.pool().map(action)))
    }

    /// Takes a run for a handle, and says how many bytes it has.
    #[inline(always)]
    pub(super) fn take_run(&self, layout: Layout) -> Option<(NonNull<u8>, usize)> {
        self.with(|runs| {
            let chunks: usize = chunks_for(runs, layout.size());
            let start: NonNull<u8> = runs.take_aligned_chunks(chunks, layout.align())?;
            Some((start, chunks * runs.alloc_size()))
        })
    }

    /// Frees the run of a handle, unless this thread holds the lock already.
    ///
    /// # Safety
    /// It is the chunks of this pool that `bytes` take up, which are in use and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn free_or_leak(&self, start: NonNull<u8>, bytes: usize) {
        if !self.state.is_held_here() {
            self.with(|pool| {
                let chunks: usize = chunks_for(pool, bytes);
                // SAFETY: the caller's promise.
                unsafe { pool.give_chunks(start, chunks) }
            });
        }
    }

    /// Makes sure that at least `chunks` chunks are free; see [`Pool::reserve`], also for the cost.
    ///
    /// # Panics
    /// If the pool is out of memory.
    #[track_caller]
    pub fn reserve(&self, chunks: usize) {
        or_panic(self.try_reserve(chunks));
    }

    /// Like [`reserve`](Self::reserve), at the same cost, but returns the failure.
    pub fn try_reserve(&self, chunks: usize) -> Result<(), OutOfMemory> {
        self.with(|pool| pool.try_reserve(chunks))
    }

    /// The blocks, in address order. Each step sees them as they are then, and is O(log blocks).
    pub fn blocks(&self) -> impl Iterator<Item = PodPtr> {
        PodPtr::ascending(|address| self.with(|pool| pool.chunk_pool().block_above(address)))
    }

    /// [`Pool::malloc`], under the lock.
    #[inline]
    #[must_use = "the chunk stays in use until it is freed"]
    pub fn malloc(&self) -> Option<NonNull<u8>> {
        self.with(Pool::malloc)
    }

    /// [`Pool::ordered_malloc`], under the lock.
    #[inline]
    #[must_use = "the chunk stays in use until it is freed"]
    pub fn ordered_malloc(&self) -> Option<NonNull<u8>> {
        self.malloc()
    }

    locked! {
        #[must_use = "the run stays in use until it is freed"]
        ordered_malloc_n(n: usize) -> Option<NonNull<u8>>;
        #[must_use = "the run stays in use until it is freed"]
        ordered_malloc_n_aligned(n: usize, align: usize) -> Option<NonNull<u8>>;
        #[must_use = "the chunk stays in use until it is freed"]
        malloc_within_capacity() -> Option<NonNull<u8>>;
        #[must_use = "the run stays in use until it is freed"]
        ordered_malloc_n_within_capacity(n: usize) -> Option<NonNull<u8>>;
        #[must_use = "the run stays in use until it is freed"]
        malloc_run(n: usize) -> Option<NonNull<u8>>;
        #[must_use = "the run stays in use until it is freed"]
        malloc_run_aligned(n: usize, align: usize) -> Option<NonNull<u8>>;
        #[must_use = "the run stays in use until it is freed"]
        malloc_run_within_capacity(n: usize) -> Option<NonNull<u8>>;
        is_from(ptr: *const u8) -> bool;
        release_memory() -> bool;
        trim() -> usize;
        stats() -> Stats;
        occupancy() -> Occupancy;
        validate();
        byte_limit() -> usize;
        set_byte_limit(bytes: usize);
        chunk_limit() -> usize;
        set_chunk_limit(chunks: usize);
        align() -> usize;
        requested_size() -> usize;
        alloc_size() -> usize;
        next_size() -> usize;
        try_set_next_size(chunks: usize) -> Result<(), ConfigError>;
        max_size() -> usize;
        set_max_size(elements: usize);
        block_layout(chunks: usize) -> Option<Layout>;
    }

    locked_unsafe! {
        free(chunk: NonNull<u8>);
        ordered_free(chunk: NonNull<u8>);
        free_n(chunks: NonNull<u8>, n: usize);
        ordered_free_n(chunks: NonNull<u8>, n: usize);
        resize_in_place(chunks: NonNull<u8>, n: usize, new_n: usize) -> bool;
        free_run(run: NonNull<u8>, n: usize);
    }

    /// [`Pool::realloc_run`], under the lock, from any thread.
    ///
    /// # Safety
    /// As for that call.
    #[must_use = "the run may have moved"]
    pub unsafe fn realloc_run(
        &self,
        run: NonNull<u8>,
        n: usize,
        new_n: usize,
    ) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        self.with(|pool| unsafe { pool.realloc_run(run, n, new_n) })
    }

    /// [`Pool::set_next_size`], under the lock.
    ///
    /// # Panics
    /// As that call does.
    #[track_caller]
    pub fn set_next_size(&self, chunks: usize) {
        or_panic(self.try_set_next_size(chunks));
    }

    /// [`Pool::purge_memory`], under the lock.
    ///
    /// # Safety
    /// No chunk that is in use is used or freed afterwards, by any thread, box or buffer. None
    /// holds a pinned value.
    pub unsafe fn purge_memory(&self) -> bool {
        self.with(Pool::purge_memory)
    }

    /// [`Pool::reset`], under the lock.
    ///
    /// # Safety
    /// As for [`purge_memory`](Self::purge_memory).
    pub unsafe fn reset(&self) {
        self.with(Pool::reset);
    }

    /// [`Pool::free_chunks`]. Each step takes the lock anew, and adds O(log blocks).
    pub fn free_chunks(&self) -> impl Iterator<Item = NonNull<u8>> {
        let mut last: usize = 0;
        from_fn(move || {
            self.with(|runs| runs.settled().chunk_above(last))
                .inspect(|chunk| last = chunk.addr().get())
        })
    }

    /// Calls `action` with the block source, under the lock; it must not call this pool. O(1).
    pub fn inspect_allocator<R>(&self, action: impl FnOnce(&A) -> R) -> R {
        self.with(|pool| action(pool.allocator()))
    }
}

impl<A: UserAllocator, L: Lock> From<Pool<A>> for SingletonPool<A, L> {
    fn from(pool: Pool<A>) -> Self {
        Self::with_state(State::Built(pool))
    }
}

impl<A: UserAllocator, L> Drop for SingletonPool<A, L> {
    fn drop(&mut self) {
        if !self.state.is_held_here() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.state) }
        }
    }
}

impl<A: UserAllocator, L: Lock> fmt::Debug for SingletonPool<A, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Formatting may call anything, so the figures are taken first.
        let stats: Stats = self.state.with(|state| match state {
            State::Built(pool) => pool.stats(),
            State::Planned(..) => Stats::default(),
        });
        f.debug_tuple("SingletonPool").field(&stats).finish()
    }
}

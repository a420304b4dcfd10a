//! `Pool`'s calls, through a shared reference.

use core::alloc::Layout;
use core::iter::from_fn;
use core::ptr::NonNull;

use super::SingletonPool;
use crate::error::or_panic;
use crate::{ConfigError, Lock, Occupancy, OutOfMemory, PodPtr, Pool, Stats, UserAllocator};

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

/// Passes frees on to the pool, or defers them. One without an `n` frees one chunk.
macro_rules! frees {
    ($($name:ident($first:ident $(, $n:ident)?);)*) => {$(
        #[doc = concat!("[`Pool::", stringify!($name), "`], from any thread.")]
        ///
        /// # Safety
        /// As for that call.
        #[inline]
        pub unsafe fn $name(&self, $first: NonNull<u8> $(, $n: usize)?) {
            // SAFETY: the caller's promise.
            let free = |pool: &mut Pool<A>| unsafe { pool.$name($first $(, $n)?) };
            // SAFETY: likewise.
            unsafe { self.free_or_defer($first, || 1 $(* self.length_of_elements($n))?, free) }
        }
    )*};
}

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    /// The chunks that `n` elements take up; on overflow, more than any block has.
    #[inline]
    fn length_of_elements(&self, n: usize) -> usize {
        match n {
            0 => 0,
            _ => self.length_for(n.saturating_mul(self.requested_size)),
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
        next_size() -> usize;
        try_set_next_size(chunks: usize) -> Result<(), ConfigError>;
        max_size() -> usize;
        set_max_size(elements: usize);
        block_layout(chunks: usize) -> Option<Layout>;
    }

    frees! {
        free(chunk);
        ordered_free(chunk);
        free_n(chunks, n);
        ordered_free_n(chunks, n);
        free_run(run, n);
    }

    /// [`Pool::resize_in_place`], under the lock, from any thread.
    ///
    /// # Safety
    /// As for that call.
    pub unsafe fn resize_in_place(&self, chunks: NonNull<u8>, n: usize, new_n: usize) -> bool {
        // SAFETY: the caller's promise.
        self.with(|pool| unsafe { pool.resize_in_place(chunks, n, new_n) })
    }

    /// [`Pool::realloc_run`], from any thread. The lock is not held during a long copy.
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
        let (length, new_length) = (self.length_of_elements(n), self.length_of_elements(new_n));
        // SAFETY: the caller's promise.
        unsafe { self.realloc_chunks(run, length, new_length, 1, false) }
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

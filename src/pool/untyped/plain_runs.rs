//! The plain family of runs, which Boost does not have.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;

/// # Plain runs
/// The quick way to contiguous memory, when it does not matter where a run lies.
impl<A: UserAllocator> Pool<A> {
    /// Takes any run of chunks that holds `n` elements of [`requested_size`](Self::requested_size)
    /// bytes, packed, adding a block if there is none. `None` means that `n` is 0 or that no block
    /// could be had.
    ///
    /// O(1) if a run of that length is waiting from [`free_run`](Self::free_run), and otherwise
    /// logarithmic + n/64.
    ///
    /// Before the pool grows, or fails on a limit or a full source, it returns the empty blocks that
    /// are too small. A request that could not fit under the limits even then changes nothing. A run
    /// longer than [`next_size`](Self::next_size) leaves that as it is and gets a block of its own
    /// length; if such runs keep coming they share larger ones, up to [`max_size`](Self::max_size).
    ///
    /// ```
    /// let mut pool = segpool::Pool::new(64);
    /// let run = pool.malloc_run(10).unwrap();
    /// // SAFETY: each call gets the run that the last returned, with its length.
    /// unsafe {
    ///     run.write_bytes(7, 10 * 64);
    ///     let run = pool.realloc_run(run, 10, 1000).unwrap();
    ///     assert_eq!(run.add(639).read(), 7);
    ///     pool.free_run(run, 1000);
    /// }
    /// assert_eq!(pool.stats().in_use, 0);
    /// ```
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn malloc_run(&mut self, n: usize) -> Option<NonNull<u8>> {
        self.pool.malloc_run(self.chunks_for(n))
    }

    /// Like [`malloc_run`](Self::malloc_run), but the run starts at a multiple of `align`; `None` if
    /// that is not a power of two. Above the pool's own [`align`](Self::align), and unless an aligned
    /// run is waiting, it costs what [`ordered_malloc_n_aligned`](Self::ordered_malloc_n_aligned) does.
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn malloc_run_aligned(&mut self, n: usize, align: usize) -> Option<NonNull<u8>> {
        self.pool.malloc_run_aligned(self.chunks_for(n), align)
    }

    /// Like [`malloc_run`](Self::malloc_run), at the same cost, but never adds or returns a block.
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn malloc_run_within_capacity(&mut self, n: usize) -> Option<NonNull<u8>> {
        self.pool.malloc_run_within_capacity(self.chunks_for(n))
    }

    /// Frees the chunks that `n` elements take up, which wait for the next run of that length. It
    /// does nothing for 0.
    ///
    /// O(1) for up to 1,024 chunks, and logarithmic + n/64 for more. At most 32,768 runs wait; one
    /// more, or a call that needs them, sorts them all in at the logarithmic cost. On 32 bits the two
    /// numbers are 32 and 1,024.
    ///
    /// # Safety
    /// As for [`free_n`](Self::free_n): any whole-chunk part of a run will do, whichever call took it.
    #[inline]
    pub unsafe fn free_run(&mut self, run: NonNull<u8>, n: usize) {
        // SAFETY: the same contract, in chunks.
        unsafe { self.pool.free_run(run, self.chunks_for(n)) }
    }

    /// Makes a run of `n` elements one of `new_n`, in place if it can and otherwise by moving it with
    /// its contents. `None` means that `new_n` is 0 or that there is no room, and leaves the run as it
    /// was. A run that moves has just the pool's own [`align`](Self::align).
    ///
    /// Logarithmic + the copy. A run moves to where it has room to grow further, so growing it a chunk
    /// at a time copies each chunk O(1) times. Blocks come and go as in [`malloc_run`](Self::malloc_run),
    /// but a new one has up to two and a half times the run's length.
    ///
    /// # Safety
    /// `run` and `n` are as [`free_run`](Self::free_run) requires. On success the run is used only
    /// through the result.
    #[must_use = "the run may have moved"]
    pub unsafe fn realloc_run(
        &mut self,
        run: NonNull<u8>,
        n: usize,
        new_n: usize,
    ) -> Option<NonNull<u8>> {
        // SAFETY: the same contract, in chunks.
        unsafe {
            self.pool
                .realloc_run(run, self.chunks_for(n), self.chunks_for(new_n), 1)
        }
    }
}

//! The plain family of runs, which Boost does not have.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;
#[cfg(segpool_shards)]
use crate::pool::RunCache;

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
    /// are too small. A request that could not fit under the limits even then changes nothing. Nor
    /// does a refused one for over 4 GiB and a thousand times what the pool holds, or for an alignment
    /// above both 64 KiB and what it holds: the empty blocks stay for those. A run
    /// longer than [`next_size`](Self::next_size) leaves that as it is. Its block has room for it and for as
    /// much again as the pool has, as far as [`max_size`](Self::max_size) allows.
    ///
    /// Runs need room to wait by length. So a pool on the [`Heap`](crate::Heap) also grows if it finds a run
    /// only by joining those that wait, and is then about half full or more. That leaves a quarter of each limit.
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
        self.take_chunks(self.chunks_for(n))
    }

    /// Like [`malloc_run`](Self::malloc_run), but the run starts at a multiple of `align`; `None` if
    /// that is not a power of two. Above the pool's own [`align`](Self::align), and unless an aligned
    /// run is waiting, it costs what [`ordered_malloc_n_aligned`](Self::ordered_malloc_n_aligned) does.
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn malloc_run_aligned(&mut self, n: usize, align: usize) -> Option<NonNull<u8>> {
        self.take_aligned_chunks(self.chunks_for(n), align)
    }

    /// Like [`malloc_run`](Self::malloc_run), at the same cost, but never adds or returns a block.
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn malloc_run_within_capacity(&mut self, n: usize) -> Option<NonNull<u8>> {
        self.take_free_chunks(self.chunks_for(n), 1)
    }

    /// Frees the chunks that `n` elements take up, which wait for the next run of that length. It
    /// does nothing for 0.
    ///
    /// O(1) for up to 32 chunks, and logarithmic + n/64 for more. On 64 bits with `std`, a pool that
    /// keeps being asked for longer runs raises that to 1,024, unless it is over a fixed source.
    /// At most 32,768 runs wait, or 1,024 on 32 bits; one more, or a call that needs them, sorts them
    /// all in at the logarithmic cost.
    ///
    /// # Safety
    /// As for [`free_n`](Self::free_n): any whole-chunk part of a run will do, whichever call took it.
    #[inline]
    pub unsafe fn free_run(&mut self, run: NonNull<u8>, n: usize) {
        // SAFETY: the same contract, in chunks.
        unsafe { self.give_chunks(run, self.chunks_for(n)) }
    }

    /// `malloc_run`, in chunks.
    #[inline(always)]
    pub(crate) fn take_chunks(&mut self, length: usize) -> Option<NonNull<u8>> {
        (self.take_listed(length)).or_else(|| self.take_unlisted_or_grow(length, 1))
    }

    /// `malloc_run_aligned`, in chunks.
    #[inline]
    pub(crate) fn take_aligned_chunks(
        &mut self,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        match align.is_power_of_two() {
            true if align <= self.align() => self.take_chunks(length),
            true => self.take_unlisted_or_grow(length, align),
            false => None,
        }
    }

    #[inline(never)]
    fn take_unlisted_or_grow(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        (self.take_ready(length, align)).or_else(|| self.take_after_miss(length, align))
    }

    /// Like `take_aligned_chunks` for a power of two, but never adds or returns a block.
    #[inline]
    pub(crate) fn take_free_chunks(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        self.take_ready(length, align).or_else(|| {
            self.settled_for(length)?;
            self.take_ready(length, align)
        })
    }

    /// `free_run`, in chunks.
    ///
    /// # Safety
    /// They are chunks of this pool that are in use, and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn give_chunks(&mut self, first: NonNull<u8>, length: usize) {
        if self.lists.has_room_for(length) {
            // SAFETY: the same contract, and there is room.
            unsafe { self.list(first, length) }
        } else {
            // SAFETY: the same contract.
            unsafe { self.give_without_room(first, length) }
        }
    }

    /// # Safety
    /// As for `give_chunks`, and the lists have room for it.
    #[inline(always)]
    unsafe fn list(&mut self, first: NonNull<u8>, length: usize) {
        // SAFETY: it goes to `lists` below, and `searchable` settles those in checked builds.
        unsafe { self.chunks.set_aside(first, length) };
        // SAFETY: there is room, the user has given it up, and `chunks` leaves it alone.
        unsafe { self.lists.push(first, length) }
    }

    /// # Safety
    /// As for `give_chunks`.
    #[inline(never)]
    unsafe fn give_without_room(&mut self, first: NonNull<u8>, length: usize) {
        if (1..=self.lists.longest()).contains(&length) {
            self.chunks.expect_in_use(first, length);
            // Full lists go all at once, so that lengths no longer asked for do not keep their places.
            self.settled();
            // SAFETY: the same contract, and the lists are empty.
            unsafe { self.list(first, length) }
        } else {
            // SAFETY: the same contract.
            unsafe { self.insert_run(first, length) }
        }
    }
}

/// Batches, for a cache that stands in front of the pool. Checked builds have none.
#[cfg(segpool_shards)]
impl<A: UserAllocator> Pool<A> {
    /// Moves the list for `length` to `cache`.
    ///
    /// # Safety
    /// The runs in `cache` are this pool's, and are in use as far as that knows.
    pub(crate) unsafe fn lend_list<const N: usize>(
        &mut self,
        length: usize,
        cache: &mut RunCache<N>,
    ) {
        // SAFETY: the invariant on `lists`, and the caller's promise.
        unsafe { self.lists.pass_list(length, cache, &mut self.chunks) }
    }

    /// Frees all the runs in `cache`.
    ///
    /// # Safety
    /// As for `lend_list`.
    pub(crate) unsafe fn take_back<const N: usize>(&mut self, cache: &mut RunCache<N>) {
        if !self.lists.has_room_for_all(cache) {
            self.settled();
        }
        for length in 1..=N {
            if cache.is_empty() {
                break;
            }
            // SAFETY: the invariant on `lists`, and the caller's promise.
            unsafe { cache.pass_list(length, &mut self.lists, &mut self.chunks) };
        }
    }
}

//! Changing the length of a run.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;
use crate::pool::ChunkPool;

/// The most bytes that are quicker to copy than to find a good place for.
const QUICK_TO_COPY: usize = 1024;
/// With fewer runs on the lists than this, settling them is no great loss.
const FEW_LISTED: usize = 8;

/// # Resizing a run
impl<A: UserAllocator> Pool<A> {
    /// Makes a run of `n` elements one of `new_n` without moving it, and says whether it could.
    /// Shrinking frees the tail in order and always succeeds; growing succeeds if the chunks that
    /// follow are free. Logarithmic + the difference/64.
    ///
    /// ```
    /// let mut pool = segpool::Pool::new(1024);
    /// let frame = pool.ordered_malloc_n(3000).unwrap();
    /// // SAFETY: `frame` is a run of 3,000 and then of 200.
    /// unsafe {
    ///     assert!(pool.resize_in_place(frame, 3000, 200));
    ///     assert!(pool.resize_in_place(frame, 200, 250));
    /// }
    /// assert_eq!(pool.stats().in_use, 250);
    /// ```
    ///
    /// # Safety
    /// `chunks` and `n` are as [`free_n`](Self::free_n) requires, except that the first `new_n`
    /// elements stay in use.
    pub unsafe fn resize_in_place(&mut self, chunks: NonNull<u8>, n: usize, new_n: usize) -> bool {
        // SAFETY: the same contract, in chunks.
        unsafe { self.resize_chunks(chunks, self.chunks_for(n), self.chunks_for(new_n)) }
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
        unsafe { self.realloc_chunks(run, self.chunks_for(n), self.chunks_for(new_n), 1) }
    }

    /// Changes the length of a run where it lies. Shrinking always succeeds.
    ///
    /// # Safety
    /// `first` is `length` chunks of this pool that are in use; any cut off are not used again.
    pub(crate) unsafe fn resize_chunks(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> bool {
        if length > 0 {
            self.chunks.expect_ends_in_use(first, length);
            if new_length < length {
                self.cut_off = Some(self.chunks.step(first, new_length).addr());
            }
            let before_stretch = self.chunks.step(first, length) == self.lists.stretch.0;
            if before_stretch && self.cut(new_length.saturating_sub(length)).is_some() {
                return true;
            }
        }
        // SAFETY: the same contract.
        let resize =
            |chunks: &mut ChunkPool| unsafe { chunks.resize_run(first, length, new_length) };
        resize(self.searchable()) || self.settled_for(new_length).is_some_and(resize)
    }

    /// Changes the length of a run, and moves it if it must in order to grow or to reach `align`, a
    /// power of two. The result derives from the block. `None` leaves the run as it was.
    ///
    /// # Safety
    /// `first` is `length` chunks of this pool that are in use. On success they are used only through
    /// the result.
    pub(crate) unsafe fn realloc_chunks(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        if length == 0 || new_length == 0 {
            return self.take_aligned_chunks(new_length, align);
        }
        self.chunks.expect_ends_in_use(first, length);
        let first = self.chunks.own_pointer(first);
        let aligned = first.addr().get() & (align - 1) == 0;
        // SAFETY: the same contract.
        if aligned && unsafe { self.resize_chunks(first, length, new_length) } {
            return Some(first);
        }
        let mut found = None;
        let could_hold = self.chunks.could_hold(new_length);
        if could_hold {
            let chunks = self.settled();
            found = match align <= chunks.growth().align() {
                true => chunks
                    .take_roomy_run(new_length)
                    .or_else(|| chunks.take_run(new_length)),
                false => chunks.take_aligned_run(new_length, align),
            };
            if found.is_none() {
                let room = length + length / 2;
                // SAFETY: the same contract.
                let slid = unsafe { chunks.slide_run(first, length, new_length, room, align) };
                if slid.is_some() {
                    return slid;
                }
            }
        }
        let Some(moved) = found.or_else(|| self.grow_roomy(new_length, align)) else {
            // A slide that gains little could recur at every step, so it is the last resort.
            let chunks = could_hold.then(|| self.settled())?;
            // SAFETY: the same contract.
            return unsafe { chunks.slide_run(first, length, new_length, 0, align) };
        };
        // SAFETY: both runs are in use, so they are apart, and both have this many chunks.
        unsafe {
            moved.copy_from_nonoverlapping(first, length.min(new_length) * self.chunks.alloc_size())
        };
        // SAFETY: the caller goes on with `moved`.
        unsafe { self.insert_run(first, length) };
        Some(moved)
    }

    /// Like `realloc_chunks`, for a collection, which cares more for speed than for staying in place.
    ///
    /// Growing in place needs the lists settled, as a listed neighbour looks used. Many short vectors
    /// would keep them empty that way. So a short run that grows by half or more, which keeps its
    /// copying linear, is treated as a new run and a freed one.
    ///
    /// # Safety
    /// As for `realloc_chunks`.
    #[inline]
    #[cfg_attr(not(all(feature = "alloc", target_has_atomic = "8")), allow(dead_code))]
    pub(crate) unsafe fn realloc_collection(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let bytes = length * self.alloc_size();
        let short = (1..=QUICK_TO_COPY).contains(&bytes) && new_length > length + length / 2;
        if short && align <= self.align() && self.lists.count() >= FEW_LISTED {
            self.chunks.expect_in_use(first, length);
            if let Some(moved) = self
                .take_listed(new_length)
                .or_else(|| self.take_unlisted(new_length))
            {
                // SAFETY: both runs are in use, so they are apart, and the new one is longer.
                unsafe { moved.copy_from_nonoverlapping(first, bytes) };
                // SAFETY: the caller goes on with `moved`.
                unsafe { self.give_chunks(first, length) };
                return Some(moved);
            }
        }
        // SAFETY: the same contract.
        unsafe { self.realloc_chunks(first, length, new_length, align) }
    }

    /// Takes `length` chunks from a new block with room for them to double, which keeps the copying
    /// of a run that goes on growing linear. A gap below them draws first fit away from that room.
    fn grow_roomy(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let gap = if align <= self.growth().align() {
            length / 2
        } else {
            0
        };
        let first = self.grow(length, length.saturating_mul(2).saturating_add(gap), align)?;
        // SAFETY: the run has just been taken.
        if !unsafe { self.resize_chunks(first, length, length + gap) } {
            return Some(first);
        }
        // SAFETY: likewise, and its start is not handed on.
        unsafe { self.insert_run(first, gap) };
        Some(self.chunks.step(first, gap))
    }
}

//! Boost's two families of calls: single chunks in any order, and chunks and runs in address order.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;
use crate::fault::CHECKED;
use crate::pool::ChunkPool;

/// # Boost's calls
impl<A: UserAllocator> Pool<A> {
    /// Takes the first free chunk, adding a block if there is none. `None` means that no block
    /// could be had, and nothing has changed. O(1), but logarithmic when it moves on to another
    /// 64 chunks of the address-ordered part of the list.
    #[inline]
    #[must_use = "the chunk stays in use until it is freed"]
    pub fn malloc(&mut self) -> Option<NonNull<u8>> {
        self.for_one_chunk()
            .pop_ready()
            .or_else(|| self.search_or_grow())
    }

    #[cold]
    fn search_or_grow(&mut self) -> Option<NonNull<u8>> {
        (self.malloc_within_capacity()).or_else(|| self.with_source().grow_and_pop())
    }

    /// The chunk pool, fit for taking one chunk. Settling would disturb Boost's order, and is not
    /// needed while a chunk is linked.
    #[inline(always)]
    fn for_one_chunk(&mut self) -> &mut ChunkPool {
        if CHECKED && self.chunks.is_sorted() {
            self.settled()
        } else {
            &mut self.chunks
        }
    }

    /// The same as [`malloc`](Self::malloc), at the same cost: blocks are always kept in order.
    #[inline]
    #[must_use = "the chunk stays in use until it is freed"]
    pub fn ordered_malloc(&mut self) -> Option<NonNull<u8>> {
        self.malloc()
    }

    /// Takes the lowest run of chunks that holds `n` elements of
    /// [`requested_size`](Self::requested_size) bytes, packed, adding a block if there is none.
    /// `None` means that `n` is 0 or that no block could be had, and no chunk or size has changed.
    /// The search sorts the free list even if it fails, as does any call that needs address order.
    /// Logarithmic + n/64.
    ///
    /// As in Boost, a run longer than [`next_size`](Self::next_size) gets a block of its own length,
    /// and later blocks grow from that. Release, purge and `set_next_size` bring it down again.
    #[inline]
    #[must_use = "the run stays in use until it is freed"]
    pub fn ordered_malloc_n(&mut self, n: usize) -> Option<NonNull<u8>> {
        let length = self.chunks_for(n);
        self.with_source().ordered_run(length)
    }

    /// Like [`ordered_malloc_n`](Self::ordered_malloc_n), but the run starts at a multiple of
    /// `align`; `None` if that is not a power of two. It is freed like any other run.
    ///
    /// It uses the lowest free run that is long enough if that has room once aligned, else the
    /// lowest that would have room wherever it began, else a new block that large. Only if that is
    /// refused does it try every free run that is long enough. With `std`, and unless the source is
    /// fixed, it remembers the outcome for the last two kinds of request. For those and stricter ones it
    /// looks again only where frees have made room.
    ///
    /// Until then it is logarithmic + n/64, and that again for each block it passes over because
    /// none of the block's chunks is so aligned. No block is passed over if [`PoolConfig::align`](crate::PoolConfig::align)
    /// is at least `align`, or is the largest power of two that divides the chunk size.
    #[must_use = "the run stays in use until it is freed"]
    pub fn ordered_malloc_n_aligned(&mut self, n: usize, align: usize) -> Option<NonNull<u8>> {
        let length = self.chunks_for(n);
        self.with_source().aligned_run(length, align)
    }

    /// Like [`malloc`](Self::malloc), at the same cost, but never adds a block.
    #[inline]
    #[must_use = "the chunk stays in use until it is freed"]
    pub fn malloc_within_capacity(&mut self) -> Option<NonNull<u8>> {
        (self.for_one_chunk().pop()).or_else(|| self.settled_for(1)?.pop())
    }

    /// Like [`ordered_malloc_n`](Self::ordered_malloc_n), at the same cost, but never adds a block.
    #[must_use = "the run stays in use until it is freed"]
    pub fn ordered_malloc_n_within_capacity(&mut self, n: usize) -> Option<NonNull<u8>> {
        let length = self.chunks_for(n);
        self.settled().take_run(length)
    }

    /// Frees `chunk`, which becomes the next one handed out. O(1).
    ///
    /// # Safety
    /// `chunk` is a chunk of this pool that is in use, and is not used afterwards. It derives from
    /// the pointer that the pool gave out, not from a reference to part of it.
    #[inline]
    pub unsafe fn free(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the same contract.
        unsafe { self.chunks.push(chunk) }
    }

    /// Frees `chunk` to its place in address order. Logarithmic.
    ///
    /// # Safety
    /// As for [`free`](Self::free).
    #[inline]
    pub unsafe fn ordered_free(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the same contract.
        unsafe { self.chunks.insert(chunk) }
    }

    /// Frees the chunks that `n` elements take up. They become the next ones handed out, in
    /// ascending order. O(n).
    ///
    /// # Safety
    /// As for [`free`](Self::free), for each of the chunks. They may be any whole-chunk part of a
    /// run.
    pub unsafe fn free_n(&mut self, chunks: NonNull<u8>, n: usize) {
        let length = self.chunks_for(n);
        // SAFETY: the same contract, in chunks.
        unsafe { self.chunks.push_run(chunks, length) }
    }

    /// Frees the chunks that `n` elements take up to their place in address order.
    /// Logarithmic + n/64.
    ///
    /// # Safety
    /// As for [`free_n`](Self::free_n).
    #[inline]
    pub unsafe fn ordered_free_n(&mut self, chunks: NonNull<u8>, n: usize) {
        // SAFETY: the same contract, in chunks.
        unsafe { self.insert_run(chunks, self.chunks_for(n)) }
    }

    /// Frees `length` chunks to their place in address order.
    ///
    /// # Safety
    /// They are chunks of this pool that are in use, and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn insert_run(&mut self, first: NonNull<u8>, length: usize) {
        if length > 0 {
            self.chunks.expect_in_use(first, length);
            // SAFETY: the same contract.
            unsafe { self.searchable().insert_run(first, length) }
        }
    }
}

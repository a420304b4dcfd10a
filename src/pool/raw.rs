//! A pool without its source.

use core::ptr::NonNull;

use super::free_list::FreeList;
use super::growth::Growth;
use crate::block::Block;
use crate::{OutOfMemory, PodPtr, Stats, UserAllocator};

/// Everything a pool does, with the source passed in, so that several pools can share one and
/// freeing needs none. It counts chunks, not elements.
///
/// Its owner passes the same source every time, and disposes of it in the end.
pub(crate) struct RawPool {
    pub(crate) list: FreeList,
    pub(crate) growth: Growth,
}

impl RawPool {
    #[inline]
    pub(crate) fn new(growth: Growth) -> Self {
        Self {
            list: FreeList::new(growth.alloc_size()),
            growth,
        }
    }

    /// The chunks that `n` elements need; on overflow, more than any block has.
    #[inline]
    pub(crate) fn chunks_for(&self, n: usize) -> usize {
        let (element, chunk): (usize, usize) = (
            self.growth.config().requested_size,
            self.growth.alloc_size(),
        );
        if element == chunk {
            n
        } else {
            n.checked_mul(element)
                .map_or(usize::MAX, |bytes| bytes.div_ceil(chunk))
        }
    }

    #[inline]
    pub(crate) fn malloc(&mut self, source: &mut impl UserAllocator) -> Option<NonNull<u8>> {
        self.list
            .pop_ready()
            .or_else(|| self.search_or_grow(source))
    }

    #[cold]
    fn search_or_grow(&mut self, source: &mut impl UserAllocator) -> Option<NonNull<u8>> {
        self.list.pop().or_else(|| {
            let block: Block = self.growth.acquire(1, 1, source)?;
            Some(self.list.add_block_and_pop(block))
        })
    }

    /// Takes a run of `chunks` chunks; `None` for 0.
    #[inline]
    pub(crate) fn malloc_run(
        &mut self,
        chunks: usize,
        source: &mut impl UserAllocator,
    ) -> Option<NonNull<u8>> {
        self.list
            .take_run(chunks)
            .or_else(|| self.grow(chunks, chunks, 1, source))
    }

    /// Takes a run of `chunks` chunks aligned to `align`; `None` for 0 or a bad alignment.
    pub(crate) fn malloc_aligned_run(
        &mut self,
        chunks: usize,
        align: usize,
        source: &mut impl UserAllocator,
    ) -> Option<NonNull<u8>> {
        if !align.is_power_of_two() {
            return None;
        }
        // A new block has slack, or the quick search would not find it again once it is free.
        let roomy: usize = self.list.with_slack(chunks, align);
        self.list
            .take_aligned_run(chunks, align)
            .or_else(|| self.grow(chunks, roomy, align, source))
            .or_else(|| self.list.take_any_aligned_run(chunks, align))
            .or_else(|| (roomy > chunks).then(|| self.grow(chunks, chunks, align, source))?)
    }

    /// Adds a block of at least `least` chunks and takes its first `chunks`; `None` for 0.
    #[cold]
    fn grow(
        &mut self,
        chunks: usize,
        least: usize,
        align: usize,
        source: &mut impl UserAllocator,
    ) -> Option<NonNull<u8>> {
        if chunks == 0 {
            return None;
        }
        self.list.expect_sound_head();
        let block: Block = self.growth.acquire(least, align, source)?;
        Some(self.list.add_block(block, chunks))
    }

    /// Changes the length of a run where it lies. Shrinking always succeeds.
    ///
    /// # Safety
    /// `first` is `length` chunks of this pool that are in use; any cut off are not used again.
    pub(crate) unsafe fn resize_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> bool {
        if length > 0 {
            self.list.expect_in_use(first, length);
        }
        if new_length > length {
            // SAFETY: the caller's promise.
            return length > 0 && unsafe { self.list.extend_run(first, length, new_length) };
        }
        if new_length < length {
            // SAFETY: the cut lies inside the run.
            let cut: NonNull<u8> = unsafe { first.add(new_length * self.growth.alloc_size()) };
            // SAFETY: the caller gives up the chunks from there on.
            unsafe { self.list.insert_run(cut, length - new_length) };
        }
        true
    }

    pub(crate) fn reserve(
        &mut self,
        chunks: usize,
        source: &mut impl UserAllocator,
    ) -> Result<(), OutOfMemory> {
        let missing: usize = chunks.saturating_sub(self.list.len());
        if missing > 0 {
            self.list.expect_sound_head();
            let block: Block = self
                .growth
                .acquire(missing, 1, source)
                .ok_or(OutOfMemory(()))?;
            self.list.add_block(block, 0);
        }
        Ok(())
    }

    /// # Safety
    /// `source` is the one that supplied the blocks.
    pub(crate) unsafe fn release_memory(&mut self, source: &mut impl UserAllocator) -> bool {
        self.list.expect_sound_head();
        self.growth.restart();
        let mut released: bool = false;
        for block in self.list.blocks() {
            if self.list.remove_if_empty(block) {
                // SAFETY: the list has forgotten it, and the iterator has moved past it.
                unsafe { self.growth.release(block, source) };
                released = true;
            }
        }
        released
    }

    /// # Safety
    /// `source` is the one that supplied the blocks, and no chunk is used again.
    pub(crate) unsafe fn purge_memory(&mut self, source: &mut impl UserAllocator) -> bool {
        if self.list.capacity() == 0 {
            return false;
        }
        let blocks = self.list.blocks();
        self.list.clear();
        self.growth.restart();
        // SAFETY: the list has forgotten each, and the iterator has moved past it.
        blocks.for_each(|block| unsafe { self.growth.release(block, source) });
        true
    }

    /// Like `purge_memory`, without the cost of leaving the pool usable.
    ///
    /// # Safety
    /// As for `purge_memory`, and the pool is not used again.
    #[inline]
    pub(crate) unsafe fn dispose(&mut self, source: &mut impl UserAllocator) {
        // SAFETY: the iterator has moved past each, and nothing else will look.
        self.list
            .blocks()
            .for_each(|block| unsafe { self.growth.release(block, source) });
    }

    pub(crate) fn is_from(&self, ptr: *const u8) -> bool {
        self.list.block_of(ptr.addr()).is_some()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = PodPtr> + use<'_> {
        self.list
            .blocks()
            .map(|block| PodPtr::new(block, self.growth.alloc_size()))
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn block_above(&self, address: usize) -> Option<PodPtr> {
        self.list
            .block_above(address)
            .map(|block| PodPtr::new(block, self.growth.alloc_size()))
    }

    pub(crate) fn validate(&self) {
        self.list.validate();
        let held: usize = self.blocks().map(|block| block.total_size()).sum();
        assert_eq!(held, self.growth.meter().held, "bytes held");
    }

    pub(crate) fn stats(&self) -> Stats {
        let capacity: usize = self.list.capacity();
        let in_use: usize = capacity - self.list.len();
        Stats {
            blocks: self.list.blocks().count(),
            capacity,
            in_use,
            bytes_in_use: in_use * self.growth.alloc_size(),
            bytes_held: self.growth.meter().held,
            peak_bytes_held: self.growth.meter().peak,
        }
    }
}

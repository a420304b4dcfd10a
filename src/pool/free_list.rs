//! The free list: one sequence in two parts.

use core::ops::Range;
use core::ptr::NonNull;

use crate::SimpleSegregatedStorage;
use crate::block::{AddressIndex, Block};
use crate::storage::Stride;

/// The free chunks of a pool: first a linked head, then a tail in address order.
///
/// While only ordered calls are made, the head ascends and lies below the whole tail, so the
/// sequence is Boost's sorted list. Anything that needs address order empties the head into the
/// tail first; a chunk moves once for each time it is freed.
pub(crate) struct FreeList {
    /// Invariant: a free chunk is in the head or in the tail, and lies in one of the tail's blocks.
    head: SimpleSegregatedStorage,
    tail: AddressIndex,
}

impl FreeList {
    #[inline]
    pub(crate) fn new(alloc_size: usize) -> Self {
        Self {
            head: SimpleSegregatedStorage::with_alloc_size(alloc_size),
            tail: AddressIndex::new(Stride::new(alloc_size)),
        }
    }

    /// Takes the first chunk, if that needs no search.
    #[inline]
    pub(crate) fn pop_ready(&mut self) -> Option<NonNull<u8>> {
        self.head.malloc().or_else(|| self.tail.take_at_cursor())
    }

    /// Takes the first chunk.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<NonNull<u8>> {
        self.pop_ready().or_else(|| self.tail.take_lowest())
    }

    /// Takes the lowest run of `length` chunks; `None` for 0.
    #[inline]
    pub(crate) fn take_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        self.sorted_for(length)?.take_run(length)
    }

    /// Takes a run of `length` chunks that starts at a multiple of `align`; `None` for 0.
    pub(crate) fn take_aligned_run(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        self.sorted_for(length)?.take_aligned_run(length, align)
    }

    /// Like `take_aligned_run`, but overlooks no free run.
    pub(crate) fn take_any_aligned_run(
        &mut self,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        self.sorted_for(length)?.take_any_aligned_run(length, align)
    }

    /// The length of free run that `take_aligned_run` is sure to use.
    pub(crate) fn with_slack(&self, length: usize, align: usize) -> usize {
        self.tail.with_slack(length, align)
    }

    /// Lengthens the run at `first` if the chunks after it are free.
    ///
    /// # Safety
    /// It is `length` chunks of ours that are in use, and `new_length` is greater.
    pub(crate) unsafe fn extend_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> bool {
        self.sorted().extend_run(first, length, new_length)
    }

    /// Puts `chunk` first.
    ///
    /// # Safety
    /// It is a chunk of ours that was in use until now.
    #[inline]
    pub(crate) unsafe fn push(&mut self, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.head.free(chunk) }
    }

    /// Puts `length` adjacent chunks first.
    ///
    /// # Safety
    /// As for `push`, for each of them.
    pub(crate) unsafe fn push_run(&mut self, first: NonNull<u8>, length: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.head.free_n(first, length) }
    }

    /// Puts `chunk` at its place in address order.
    ///
    /// # Safety
    /// As for `push`.
    #[inline]
    pub(crate) unsafe fn insert(&mut self, chunk: NonNull<u8>) {
        match self.head.first() {
            None if chunk.addr().get() >= self.tail.floor() => self.tail.insert(chunk),
            Some(first) if chunk > first => self.insert_behind_head(chunk),
            // SAFETY: the caller's promise.
            _ => unsafe { self.head.free(chunk) },
        }
    }

    #[cold]
    fn insert_behind_head(&mut self, chunk: NonNull<u8>) {
        // The head's first chunk is below this one, so the floor will be too.
        self.sorted().insert(chunk);
    }

    /// Puts `length` adjacent chunks at their place in address order.
    ///
    /// # Safety
    /// As for `push`, for each of them.
    #[inline]
    pub(crate) unsafe fn insert_run(&mut self, first: NonNull<u8>, length: usize) {
        if length > 0 {
            self.sorted().insert_run(first, length);
        }
    }

    /// The tail, once it has every free chunk.
    #[inline]
    fn sorted(&mut self) -> &mut AddressIndex {
        if !self.head.is_empty() {
            self.empty_head();
        }
        &mut self.tail
    }

    /// The sorted tail, unless no run can have `length`; such a request leaves the order alone.
    #[inline]
    fn sorted_for(&mut self, length: usize) -> Option<&mut AddressIndex> {
        (1..=self.capacity())
            .contains(&length)
            .then(|| self.sorted())
    }

    #[inline(never)]
    fn empty_head(&mut self) {
        while let Some(chunk) = self.head.malloc() {
            self.tail.lower_floor(chunk);
            self.tail.insert(chunk);
        }
    }

    /// Sorts the list and yields its chunks.
    pub(crate) fn chunks(&mut self) -> impl Iterator<Item = NonNull<u8>> + use<'_> {
        let tail: &AddressIndex = self.sorted();
        tail.blocks().flat_map(move |block| {
            block
                .free_runs()
                .flatten()
                .map(move |index| tail.chunk(block, index))
        })
    }

    /// Sorts the list and returns its first chunk above `address`.
    pub(crate) fn chunk_above(&mut self, address: usize) -> Option<NonNull<u8>> {
        self.sorted().free_chunk_above(address)
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn block_above(&self, address: usize) -> Option<Block> {
        self.tail.block_above(address)
    }

    /// The number of chunks, free or not.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.tail.capacity()
    }

    /// The number of free chunks.
    pub(crate) fn len(&self) -> usize {
        self.head.free_chunks().count() + self.blocks().map(Block::free_count).sum::<usize>()
    }

    #[inline]
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        self.tail.blocks()
    }

    pub(crate) fn block_of(&self, address: usize) -> Option<Block> {
        self.tail.block_of(address)
    }

    /// Adds a new block whose first `taken` chunks go straight into use.
    #[inline]
    pub(crate) fn add_block(&mut self, block: Block, taken: usize) {
        // The block may lie below the head, which must not then be served first.
        self.sorted().add_block(block, taken);
    }

    /// Adds a new block to an empty list and takes its first chunk.
    #[inline]
    pub(crate) fn add_block_and_pop(&mut self, block: Block) -> NonNull<u8> {
        self.tail.add_block_and_take(block)
    }

    /// Forgets `block` if none of its chunks is in use.
    pub(crate) fn remove_if_empty(&mut self, block: Block) -> bool {
        let tail: &mut AddressIndex = self.sorted();
        let empty: bool = block.is_free(0..block.chunks());
        if empty {
            tail.remove_block(block);
        }
        empty
    }

    /// The first chunk of `block` at or above `from` that is in use, by number and by address.
    pub(crate) fn first_in_use(
        &mut self,
        block: Block,
        from: usize,
    ) -> Option<(usize, NonNull<u8>)> {
        let tail: &AddressIndex = self.sorted();
        block
            .first_in_use(from)
            .map(|index| (index, tail.chunk(block, index)))
    }

    /// Puts the chunks of `block` up to the end of `used` out of service until the next `reset`.
    /// `used` is the first of them that is in use and not retired.
    pub(crate) fn retire(&mut self, block: Block, used: Range<usize>) {
        self.sorted().retire(block, used);
    }

    /// Whether `pointer` is inside a retired chunk.
    pub(crate) fn is_retired(&self, pointer: NonNull<u8>) -> bool {
        self.block_of(pointer.addr().get()).is_some_and(|block| {
            pointer.addr().get() - block.start().addr().get()
                < block.retired() * self.head.alloc_size()
        })
    }

    /// Makes every chunk free.
    pub(crate) fn reset(&mut self) {
        self.head.clear();
        self.tail.reset();
    }

    /// Panics unless every invariant holds.
    pub(crate) fn validate(&self) {
        self.tail.validate();
        for (count, chunk) in self.head.free_chunks().enumerate() {
            assert!(count < self.capacity(), "the head of the free list loops");
            let (block, index) = self
                .tail
                .chunk_at(chunk.addr().get())
                .expect("a chunk of ours");
            assert!(
                !block.is_free(index..index + 1),
                "{chunk:p} is listed twice"
            );
        }
    }

    /// Forgets every block.
    pub(crate) fn clear(&mut self) {
        self.head.clear();
        self.tail.clear();
    }
}

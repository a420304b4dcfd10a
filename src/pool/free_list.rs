//! The free list: one sequence in two parts.

use core::ops::Range;
use core::ptr::NonNull;

use super::{Occupancy, checks};
use crate::SimpleSegregatedStorage;
use crate::block::{AddressIndex, Block};
use crate::fault::{CHECKED, Fault};
use crate::storage::{Links, Stride, shadow};

/// The free chunks of a pool: first a linked head, then a tail in address order.
///
/// While only ordered calls are made, the head ascends and lies below the whole tail, so the
/// sequence is Boost's sorted list. Anything that needs address order empties the head into the
/// tail first; a chunk moves once for each time it is freed.
///
/// Every chunk leaves through `hand_out` and comes back through `take_back`, which is where the
/// checks and the sanitizer hooks are.
pub(crate) struct FreeList {
    /// Invariant: a free chunk is in the head or in the tail, and lies in one of the tail's blocks.
    /// In checked builds those in the head are marked in their bitmaps too.
    head: SimpleSegregatedStorage,
    tail: AddressIndex,
}

impl FreeList {
    #[inline]
    pub(crate) fn new(alloc_size: usize) -> Self {
        Self {
            head: SimpleSegregatedStorage::with_links(alloc_size, Links::Guarded),
            tail: AddressIndex::new(Stride::new(alloc_size)),
        }
    }

    #[inline(always)]
    fn hand_out(&self, first: NonNull<u8>, length: usize) -> NonNull<u8> {
        if CHECKED {
            checks::note_handed_out(&self.tail, first, length);
        }
        shadow::reveal(first, length * self.head.alloc_size());
        first
    }

    #[inline(always)]
    fn take_back(&self, first: NonNull<u8>, length: usize) {
        self.expect_in_use(first, length);
        shadow::hide(first, length * self.head.alloc_size());
    }

    /// In checked builds, reports a fault unless these chunks, at least one, are in use.
    #[inline(always)]
    pub(crate) fn expect_in_use(&self, first: NonNull<u8>, length: usize) {
        if CHECKED {
            checks::expect_in_use(&self.tail, first, length);
        }
    }

    /// In checked builds, reports a fault in the head's links. A call that is going to sort the list
    /// makes this one first, before it changes anything.
    #[inline(always)]
    pub(crate) fn expect_sound_head(&self) {
        if CHECKED {
            self.head_chunks().for_each(drop);
        }
    }

    /// Takes the first chunk, if that needs no search.
    #[inline]
    pub(crate) fn pop_ready(&mut self) -> Option<NonNull<u8>> {
        let chunk: NonNull<u8> = self.pop_head().or_else(|| self.tail.take_at_cursor())?;
        Some(self.hand_out(chunk, 1))
    }

    /// Takes the first chunk.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<NonNull<u8>> {
        self.pop_ready()
            .or_else(|| self.tail.take_lowest().map(|chunk| self.hand_out(chunk, 1)))
    }

    #[inline(always)]
    fn pop_head(&mut self) -> Option<NonNull<u8>> {
        if CHECKED {
            self.tail.mark(self.head_chunks().next()?, 1, false);
        }
        self.head.malloc()
    }

    /// The chunks of the head. In checked builds each one's link is checked before it is yielded.
    fn head_chunks(&self) -> impl Iterator<Item = NonNull<u8>> {
        self.head
            .entries()
            .enumerate()
            .map(|(position, (chunk, link))| {
                if CHECKED {
                    checks::expect_sound_link(&self.tail, chunk, link, position);
                }
                chunk
            })
    }

    /// Takes the lowest run of `length` chunks; `None` for 0.
    #[inline]
    pub(crate) fn take_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        let first: NonNull<u8> = self.sorted_for(length)?.take_run(length)?;
        Some(self.hand_out(first, length))
    }

    /// Takes a run of `length` chunks that starts at a multiple of `align`; `None` for 0.
    pub(crate) fn take_aligned_run(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let first: NonNull<u8> = self.sorted_for(length)?.take_aligned_run(length, align)?;
        Some(self.hand_out(first, length))
    }

    /// Like `take_aligned_run`, but overlooks no free run.
    pub(crate) fn take_any_aligned_run(
        &mut self,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let first: NonNull<u8> = self
            .sorted_for(length)?
            .take_any_aligned_run(length, align)?;
        Some(self.hand_out(first, length))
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
        let added: Option<NonNull<u8>> = self.sorted().extend_run(first, length, new_length);
        added
            .map(|added| self.hand_out(added, new_length - length))
            .is_some()
    }

    /// Puts `chunk` first.
    ///
    /// # Safety
    /// It is a chunk of ours that was in use until now.
    #[inline]
    pub(crate) unsafe fn push(&mut self, chunk: NonNull<u8>) {
        self.take_back(chunk, 1);
        if CHECKED {
            self.tail.mark(chunk, 1, true);
        }
        // SAFETY: the caller's promise.
        unsafe { self.head.free(chunk) }
    }

    /// Puts `length` adjacent chunks first.
    ///
    /// # Safety
    /// As for `push`, for each of them.
    pub(crate) unsafe fn push_run(&mut self, first: NonNull<u8>, length: usize) {
        if length > 0 {
            self.take_back(first, length);
            if CHECKED {
                self.tail.mark(first, length, true);
            }
            // SAFETY: the caller's promise.
            unsafe { self.head.free_n(first, length) }
        }
    }

    /// Puts `chunk` at its place in address order.
    ///
    /// # Safety
    /// As for `push`.
    #[inline]
    pub(crate) unsafe fn insert(&mut self, chunk: NonNull<u8>) {
        match self.head.first() {
            None if chunk.addr().get() >= self.tail.floor() => {
                self.take_back(chunk, 1);
                self.tail.insert(chunk);
            }
            Some(first) if chunk > first => self.insert_behind_head(chunk),
            // SAFETY: the caller's promise.
            _ => unsafe { self.push(chunk) },
        }
    }

    #[cold]
    fn insert_behind_head(&mut self, chunk: NonNull<u8>) {
        self.expect_sound_head();
        self.take_back(chunk, 1);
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
            self.expect_sound_head();
            self.take_back(first, length);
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
        self.expect_sound_head();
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

    /// The number of chunks, free or not.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.tail.capacity()
    }

    /// The number of free chunks.
    pub(crate) fn len(&self) -> usize {
        let unmarked: usize = if CHECKED {
            0
        } else {
            self.head_chunks().count()
        };
        unmarked + self.blocks().map(Block::free_count).sum::<usize>()
    }

    #[inline]
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + Clone + use<> {
        self.tail.blocks()
    }

    pub(crate) fn block_of(&self, address: usize) -> Option<Block> {
        self.tail.block_of(address)
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn block_above(&self, address: usize) -> Option<Block> {
        self.tail.block_above(address)
    }

    /// Adds a new block whose first `taken` chunks go straight into use.
    #[inline]
    pub(crate) fn add_block(&mut self, block: Block, taken: usize) -> NonNull<u8> {
        // The block may lie below the head, which must not then be served first.
        self.sorted().add_block(block, taken);
        self.hide(block);
        self.hand_out(block.start(), taken)
    }

    /// Adds a new block to an empty list and takes its first chunk.
    #[inline]
    pub(crate) fn add_block_and_pop(&mut self, block: Block) -> NonNull<u8> {
        let chunk: NonNull<u8> = self.tail.add_block_and_take(block);
        self.hide(block);
        self.hand_out(chunk, 1)
    }

    #[inline]
    fn hide(&self, block: Block) {
        shadow::hide(block.start(), block.chunks() * self.head.alloc_size());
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
        self.blocks().for_each(|block| self.hide(block));
    }

    /// Forgets every block.
    pub(crate) fn clear(&mut self) {
        self.head.clear();
        self.tail.clear();
    }

    /// Pictures the list without changing its order.
    pub(crate) fn occupancy(&self) -> Occupancy {
        self.with_head_marked(true, || Occupancy::new(self.blocks()))
    }

    /// Panics unless every invariant holds.
    pub(crate) fn validate(&self) {
        self.expect_sound_head();
        for (position, (chunk, link)) in self.head.entries().enumerate() {
            let is_ours = |next: NonNull<u8>| self.tail.chunk_at(next.addr().get()).is_some();
            if position >= self.capacity() || !link.is_none_or(is_ours) {
                Fault::LinkOverwritten.report(chunk.addr().get());
            }
            let (block, index) = self
                .tail
                .chunk_at(chunk.addr().get())
                .expect("a chunk of ours");
            assert_eq!(
                block.is_free(index..index + 1),
                CHECKED,
                "the bit of {chunk:p}"
            );
        }
        self.with_head_marked(false, || self.tail.validate());
    }

    /// Runs `action` while the head's chunks are, or are not, set in the bitmaps.
    fn with_head_marked<R>(&self, marked: bool, action: impl FnOnce() -> R) -> R {
        if marked == CHECKED {
            return action();
        }
        let mark_all = |marked: bool| {
            self.head
                .free_chunks()
                .for_each(|chunk| self.tail.mark(chunk, 1, marked))
        };
        mark_all(marked);
        let result: R = action();
        mark_all(!marked);
        result
    }
}

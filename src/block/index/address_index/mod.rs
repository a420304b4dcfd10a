//! The tail of the free list: free chunks as bits, taken lowest address first.

mod aligned;
mod cursor;
mod first_fit;

use core::iter::successors;
use core::ops::Range;
use core::ptr::NonNull;

use super::bitmap::{BITS, Word};
use super::directory::{Directory, Place};
use super::lanes::UNBOUNDED;
use crate::block::Block;
use crate::storage::Stride;
use crate::storage::tree::Node;

/// Stands in for a bitmap word while there is no cursor. Being empty, it is never written.
static NO_CHUNKS: Word = 0;

/// The blocks of a pool and the free chunks recorded in their bitmaps. It never touches a chunk.
pub(crate) struct AddressIndex {
    /// The cursor. Invariant: it is `NO_CHUNKS`, or a word of one of our bitmaps that is not full,
    /// below which no chunk is free, and whose runs that go on upwards have a witness further up.
    word: NonNull<Word>,
    /// The block that the cursor is in, unless it is `NO_CHUNKS`.
    word_block: Option<Block>,
    /// The chunk that the cursor's lowest bit stands for.
    word_base: NonNull<u8>,
    /// Invariant: no free chunk lies below this address, and it is not below the cursor's word.
    floor: usize,
    stride: Stride,
    /// The number of chunks in all blocks.
    capacity: usize,
    directory: Directory,
}

// SAFETY: the pointers lead only into blocks, and each block belongs to one index.
unsafe impl Send for AddressIndex {}

impl AddressIndex {
    #[inline]
    pub(crate) fn new(stride: Stride) -> Self {
        Self {
            word: NonNull::from(&NO_CHUNKS),
            word_block: None,
            word_base: NonNull::dangling(),
            floor: usize::MAX,
            stride,
            capacity: 0,
            directory: const { Directory::new() },
        }
    }

    /// An address that no free chunk lies below.
    #[inline]
    pub(crate) fn floor(&self) -> usize {
        self.floor
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + Clone + use<> {
        self.directory.blocks()
    }

    /// The block that has `address` among its chunks.
    pub(crate) fn block_of(&self, address: usize) -> Option<Block> {
        let block: Block = self.directory.find(address)?.block;
        (address - block.address() < block.chunks() * self.stride.bytes()).then_some(block)
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn block_above(&self, address: usize) -> Option<Block> {
        self.directory.first_above(address)
    }

    /// The lowest free chunk above `address`.
    pub(crate) fn free_chunk_above(&self, address: usize) -> Option<NonNull<u8>> {
        let here = self
            .block_of(address)
            .map(|block| (block, (address - block.address()) / self.stride.bytes() + 1));
        let later =
            successors(self.block_above(address), |block| block.next()).map(|block| (block, 0));
        here.into_iter()
            .chain(later)
            .find_map(|(block, from)| Some(self.chunk(block, block.free_run_from(from)?.start)))
    }

    /// The block and the number of the chunk that starts at `address`.
    pub(crate) fn chunk_at(&self, address: usize) -> Option<(Block, usize)> {
        let block: Block = self.directory.find(address)?.block;
        let offset: usize = address - block.address();
        let index: usize = self.stride.index_of(offset);
        (index < block.chunks() && index * self.stride.bytes() == offset).then_some((block, index))
    }

    /// Chunk `index` of `block`.
    #[inline]
    pub(crate) fn chunk(&self, block: Block, index: usize) -> NonNull<u8> {
        debug_assert!(index < block.chunks());
        // SAFETY: indices come from the block's own bitmap, so the chunk lies inside the block.
        unsafe { block.start().add(index * self.stride.bytes()) }
    }

    /// The block and the number of one of our chunks.
    #[inline]
    fn locate(&self, chunk: NonNull<u8>) -> (Place, usize) {
        let address: usize = chunk.addr().get();
        let place: Place = self.directory.find(address).expect("a chunk of this pool");
        (place, self.stride.index_of(address - place.block.address()))
    }

    /// Adds a block whose first `taken` chunks are in use and whose others are free.
    #[inline(always)]
    pub(crate) fn add_block(&mut self, block: Block, taken: usize) {
        if taken < block.chunks() {
            block.bitmap().set(taken..block.chunks());
            block.raise(taken / BITS, UNBOUNDED);
            self.lower_floor(block.start());
        }
        self.capacity += block.chunks();
        self.directory.insert(block);
    }

    pub(crate) fn remove_block(&mut self, block: Block) {
        self.word = NonNull::from(&NO_CHUNKS);
        self.capacity -= block.chunks();
        self.directory.remove(block);
    }

    /// Forgets every block.
    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.stride);
    }

    /// Prepares for free chunks from `chunk` upwards.
    #[inline]
    pub(crate) fn lower_floor(&mut self, chunk: NonNull<u8>) {
        self.word = NonNull::from(&NO_CHUNKS);
        self.floor = self.floor.min(chunk.addr().get());
    }

    /// Records `chunk`, which is not below the floor, as free.
    #[inline(never)]
    pub(crate) fn insert(&mut self, chunk: NonNull<u8>) {
        let (Place { block, .. }, index) = self.locate(chunk);
        let known: bool = block.summary().get(index / BITS) == UNBOUNDED;
        block.bitmap().set_one(index);
        if !known {
            self.unbound(block, index / BITS);
        }
    }

    /// Makes `word` a witness for runs of any length.
    #[cold]
    fn unbound(&mut self, block: Block, word: usize) {
        block.raise(word, UNBOUNDED);
        self.directory.update(self.directory.place_of(block));
    }

    /// Records `length` chunks as free.
    #[inline(never)]
    pub(crate) fn insert_run(&mut self, first: NonNull<u8>, length: usize) {
        self.lower_floor(first);
        let (place, index) = self.locate(first);
        place.block.insert(index..index + length);
        self.directory.update(place);
    }

    /// Takes the chunks that make the run at `first` go from `length` to `new_length`, if they are
    /// all free, and returns the first of them.
    pub(crate) fn extend_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> Option<NonNull<u8>> {
        let (place, index) = self.locate(first);
        let added: Range<usize> = index + length..index.saturating_add(new_length);
        place.block.is_free(added.clone()).then(|| {
            self.remove(place, added);
            self.chunk(place.block, index + length)
        })
    }

    /// Sets or clears the bits of chunks that the index does not count as its own. It must not be
    /// searched while any is set.
    pub(crate) fn mark(&self, first: NonNull<u8>, length: usize, set: bool) {
        let (Place { block, .. }, index) = self.locate(first);
        if set {
            block.bitmap().set(index..index + length)
        } else {
            block.bitmap().clear(index..index + length)
        }
    }

    /// Retires the chunks of `block` up to the end of `used`, the first in use that are not retired.
    pub(crate) fn retire(&mut self, block: Block, used: Range<usize>) {
        let free: Range<usize> = block.retired.replace(used.end)..used.start;
        if !free.is_empty() {
            self.remove(self.directory.place_of(block), free);
        }
    }

    /// Makes every chunk free.
    pub(crate) fn reset(&mut self) {
        for block in self.blocks() {
            block.retired.set(0);
            self.insert_run(block.start(), block.chunks());
        }
    }

    /// Panics unless every invariant holds.
    pub(crate) fn validate(&self) {
        self.directory.validate();
        self.blocks().for_each(Block::validate);
        assert_eq!(
            self.capacity,
            self.blocks().map(Block::chunks).sum(),
            "capacity"
        );
        let lowest = self.free_chunk_above(0);
        assert!(
            lowest.is_none_or(|chunk| chunk.addr().get() >= self.floor),
            "floor"
        );
        if let Some((block, index)) = self.cursor() {
            assert!(
                self.word_base.addr().get() < self.floor,
                "cursor above the floor"
            );
            assert_ne!(
                block.bitmap().word(index / BITS),
                Word::MAX,
                "cursor on a full word"
            );
            if let Some(above) = block.free_run_from(index + BITS) {
                assert!(block.has_witness(above), "no witness above the cursor");
            }
        }
    }

    fn remove(&mut self, place: Place, run: Range<usize>) {
        place.block.remove(run);
        self.directory.update(place);
    }
}

//! The tail of the free list: free chunks as bits, taken lowest address first.

use core::ops::Range;
use core::ptr::NonNull;

use super::bitmap::{BITS, Word};
use super::directory::{Directory, Place};
use super::lanes::bound_of;
use crate::block::Block;
use crate::block::tree::Node;
use crate::storage::Stride;

/// Stands in for a bitmap word while there is no cursor. Being empty, it is never written.
static NO_CHUNKS: Word = 0;

/// The blocks of a pool and the free chunks recorded in their bitmaps. It never touches a chunk.
pub(crate) struct AddressIndex {
    /// The cursor. Invariant: it is `NO_CHUNKS`, or a word of one of our bitmaps that is not full,
    /// below which no chunk is free, and whose runs that go on upwards have a witness further up.
    word: NonNull<Word>,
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
            word_base: NonNull::dangling(),
            floor: usize::MAX,
            stride,
            capacity: 0,
            directory: Directory::new(),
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
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        self.directory.blocks()
    }

    /// The block that has `address` among its chunks.
    pub(crate) fn block_of(&self, address: usize) -> Option<Block> {
        let block: Block = self.directory.find(address)?.block;
        (address - block.address() < block.chunks() * self.stride.bytes()).then_some(block)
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
    #[inline]
    pub(crate) fn add_block(&mut self, block: Block, taken: usize) {
        if taken < block.chunks() {
            block.insert(taken..block.chunks());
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
    #[inline]
    pub(crate) fn insert(&mut self, chunk: NonNull<u8>) {
        let (place, index) = self.locate(chunk);
        if place.block.insert_one(index) {
            self.directory.update(place);
        }
    }

    /// Records `length` chunks as free.
    #[inline]
    pub(crate) fn insert_run(&mut self, first: NonNull<u8>, length: usize) {
        self.lower_floor(first);
        let (place, index) = self.locate(first);
        place.block.insert(index..index + length);
        self.directory.update(place);
    }

    /// Takes the lowest free chunk if the cursor has it.
    #[inline]
    pub(crate) fn take_at_cursor(&mut self) -> Option<NonNull<u8>> {
        // SAFETY: the invariant on `word`.
        let bits: Word = unsafe { self.word.read() };
        if bits == 0 {
            return None;
        }
        // SAFETY: it has a bit set, so it is not `NO_CHUNKS`; bitmap words are cells.
        unsafe { self.word.write(bits & (bits - 1)) };
        // SAFETY: a set bit stands for a chunk of the block that `word_base` is in.
        let chunk: NonNull<u8> = unsafe {
            self.word_base
                .add(bits.trailing_zeros() as usize * self.stride.bytes())
        };
        self.floor = chunk.addr().get() + 1;
        Some(chunk)
    }

    /// Takes the lowest free chunk and moves the cursor to its word.
    pub(crate) fn take_lowest(&mut self) -> Option<NonNull<u8>> {
        let (place, index) = self.first_fit(0, 1)?;
        let (block, word): (Block, usize) = (place.block, index / BITS);
        let (bits, _) = block.index();
        bits.clear(index..index + 1);
        if bits.is_set((word + 1) * BITS) && block.unbound(word + 1) {
            self.directory.update(place);
        }
        // SAFETY: `index` is a chunk of the block, so its bitmap has this word.
        self.word = unsafe { block.words().add(word) };
        self.word_base = self.chunk(block, word * BITS);
        let chunk: NonNull<u8> = self.chunk(block, index);
        self.floor = chunk.addr().get() + 1;
        Some(chunk)
    }

    /// Takes the lowest `length` adjacent free chunks.
    #[inline]
    pub(crate) fn take_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (place, index) = self.first_fit(0, length)?;
        Some(self.take(place, index..index + length))
    }

    /// Takes `length` adjacent free chunks, the first of them aligned to `align`.
    ///
    /// Trying every run would be a linear walk. So it tries the first that is long enough, and then
    /// the first that is long enough wherever its aligned chunks fall.
    pub(crate) fn take_aligned_run(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        for needed in [length, length.saturating_add(self.stride.period(align) - 1)] {
            let mut from: usize = 0;
            while let Some((place, index)) = self.first_fit(from, needed) {
                let first: NonNull<u8> = self.chunk(place.block, index);
                let Some(skipped) = self.stride.steps_to_align(first.addr().get(), align) else {
                    from = place.block.address() + 1;
                    continue;
                };
                let run: Range<usize> = index..(index + skipped).saturating_add(length);
                if !place.block.is_free(run.clone()) {
                    break;
                }
                self.take(place, run);
                if skipped > 0 {
                    self.insert_run(first, skipped);
                }
                return Some(self.chunk(place.block, index + skipped));
            }
        }
        None
    }

    /// Takes the chunks that make the run at `first` go from `length` to `new_length`, if they are
    /// all free.
    pub(crate) fn extend_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> bool {
        let (place, index) = self.locate(first);
        let added: Range<usize> = index + length..index.saturating_add(new_length);
        let free: bool = place.block.is_free(added.clone());
        if free {
            self.take(place, added);
        }
        free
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
        let lowest = self
            .blocks()
            .find_map(|block| Some(self.chunk(block, block.free_run_from(0)?.start)));
        assert!(
            lowest.is_none_or(|chunk| chunk.addr().get() >= self.floor),
            "floor"
        );
        if self.word != NonNull::from(&NO_CHUNKS) {
            assert!(
                self.word_base.addr().get() < self.floor,
                "cursor above the floor"
            );
        }
    }

    #[inline]
    fn take(&mut self, place: Place, run: Range<usize>) -> NonNull<u8> {
        place.block.remove(run.clone());
        self.directory.update(place);
        self.chunk(place.block, run.start)
    }

    /// The lowest free run of `length` or more chunks in the blocks at or above `from`.
    #[inline]
    fn first_fit(&mut self, mut from: usize, length: usize) -> Option<(Place, usize)> {
        loop {
            let place: Place = self.directory.first_candidate(from, bound_of(length))?;
            let before = place.block.bound.get();
            let found: Option<usize> = place.block.first_fit(length);
            if place.block.bound.get() != before {
                self.directory.update(place);
            }
            match found {
                Some(index) => return Some((place, index)),
                None => from = place.block.address() + 1,
            }
        }
    }
}

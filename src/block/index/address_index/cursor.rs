//! Single chunks, lowest first, through a cached bitmap word.

use core::ptr::NonNull;

use super::first_fit::Fit;
use super::{AddressIndex, NO_CHUNKS};
use crate::block::Block;
use crate::block::index::bitmap::{BITS, Word};
use crate::block::index::lanes::UNBOUNDED;
use crate::storage::tree::Node;

impl AddressIndex {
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

    /// Takes the lowest free chunk, which the cursor does not have, and moves the cursor there.
    #[inline]
    pub(crate) fn take_lowest(&mut self) -> Option<NonNull<u8>> {
        if self.capacity == 0 {
            None
        } else {
            self.search_lowest()
        }
    }

    fn search_lowest(&mut self) -> Option<NonNull<u8>> {
        if let Some((mut block, index)) = self.cursor() {
            // Most often it is in the very next word.
            let mut next: usize = index + BITS;
            if next >= block.chunks() {
                (block, next) = (block.next()?, 0);
            }
            let bits: Word = block.bitmap().word(next / BITS);
            if bits != 0 {
                return Some(self.move_cursor(block, next + bits.trailing_zeros() as usize));
            }
        }
        let fit: Fit = self.first_fit(0, 1)?;
        Some(self.move_cursor(fit.place.block, fit.run.start))
    }

    /// Adds a block to an index that has no free chunk, and takes the block's first.
    #[inline]
    pub(crate) fn add_block_and_take(&mut self, block: Block) -> NonNull<u8> {
        self.add_block(block, 0);
        self.move_cursor(block, 0)
    }

    /// Takes chunk `index`, the lowest that is free, and puts the cursor on its word.
    #[inline]
    fn move_cursor(&mut self, block: Block, index: usize) -> NonNull<u8> {
        let (word, above): (usize, usize) = (index / BITS, index / BITS * BITS + BITS);
        block.bitmap().clear(index..index + 1);
        if above < block.chunks()
            && block.bitmap().is_set(above)
            && block.summary().get(word + 1) != UNBOUNDED
        {
            self.unbound(block, word + 1);
        }
        // SAFETY: `index` is a chunk of the block, so its bitmap has this word.
        self.word = unsafe { block.words().add(word) };
        self.word_block = Some(block);
        self.word_base = self.chunk(block, word * BITS);
        let chunk: NonNull<u8> = self.chunk(block, index);
        self.floor = chunk.addr().get() + 1;
        chunk
    }

    /// The cursor's block, and the chunk that its lowest bit stands for.
    pub(super) fn cursor(&self) -> Option<(Block, usize)> {
        let block: Block = self
            .word_block
            .filter(|_| self.word != NonNull::from(&NO_CHUNKS))?;
        Some((
            block,
            self.stride
                .index_of(self.word_base.addr().get() - block.address()),
        ))
    }
}

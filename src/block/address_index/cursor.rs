//! Single chunks, lowest first, through a cached bitmap word.

use core::ptr::NonNull;

use crate::block::trailer::{Block, NEXT};
use crate::index::{BITS, Index, Word};
use crate::storage::Stride;

/// Stands in for a bitmap word while there is no cursor. Being empty, it is never written.
static NO_CHUNKS: Word = 0;

pub(super) struct Cursor {
    /// Invariant: `NO_CHUNKS`, or a word of the bitmap of `block`, which is then alive.
    word: NonNull<Word>,
    block: Option<Block<'static>>,
    /// The chunk that the word's lowest bit stands for.
    base: NonNull<u8>,
}

impl Cursor {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            word: NonNull::from(&NO_CHUNKS),
            block: None,
            base: NonNull::dangling(),
        }
    }

    /// Takes the cursor off its word, so that `take` finds nothing.
    #[inline]
    pub(super) fn lift(&mut self) {
        self.word = NonNull::from(&NO_CHUNKS);
    }

    /// A cursor on the word of chunk `index`, and that chunk.
    ///
    /// # Safety
    /// The block has that chunk, `stride` apart from the next. The cursor is lifted before the block
    /// goes back, or is not used after that.
    #[inline]
    pub(super) unsafe fn at(block: Block<'_>, index: usize, stride: Stride) -> (Self, NonNull<u8>) {
        // SAFETY: it is called for `index` and for a chunk below it.
        let chunk = |index: usize| unsafe { block.start().add(index * stride.bytes()) };
        let cursor = Self {
            // SAFETY: the bitmap has a bit for each chunk.
            word: unsafe { block.words().add(index / BITS) },
            // SAFETY: it is read only while the invariant on `word` says that it is alive.
            block: Some(unsafe { core::mem::transmute::<Block<'_>, Block<'static>>(block) }),
            base: chunk(index / BITS * BITS),
        };
        (cursor, chunk(index))
    }

    /// The lowest free chunk of the word after the cursor's, which may be in the next block.
    #[inline]
    pub(super) fn next_word(&self, stride: Stride) -> Option<(Block<'_>, usize)> {
        let (mut block, index) = self.position(stride)?;
        let mut next = index + BITS;
        if next >= block.units() {
            (block, next) = (block.link(NEXT)?, 0);
        }
        let bits = block.bitmap().word(next / BITS);
        (bits != 0).then(|| (block, next + bits.trailing_zeros() as usize))
    }

    /// Takes the lowest chunk of the word.
    #[inline]
    pub(super) fn take(&mut self, stride: Stride) -> Option<NonNull<u8>> {
        // SAFETY: the invariant on `word`.
        let bits = unsafe { self.word.read() };
        if bits == 0 {
            return None;
        }
        // SAFETY: it has a bit set, so it is not `NO_CHUNKS`; bitmap words are cells.
        unsafe { self.word.write(bits & (bits - 1)) };
        let offset = bits.trailing_zeros() as usize * stride.bytes();
        // SAFETY: a set bit stands for a chunk of the block, so the address is not 0.
        Some(unsafe { NonNull::new_unchecked(self.base.as_ptr().wrapping_add(offset)) })
    }

    /// The cursor's block, and the chunk that its lowest bit stands for.
    fn position(&self, stride: Stride) -> Option<(Block<'_>, usize)> {
        let block = self
            .block
            .filter(|_| self.word != NonNull::from(&NO_CHUNKS))?;
        Some((
            block,
            stride.index_of(self.base.addr().get() - block.address()),
        ))
    }

    /// Panics unless taking bits from the word keeps the index sound.
    pub(super) fn validate(&self, stride: Stride, floor: usize) {
        if let Some((block, index)) = self.position(stride) {
            assert!(self.base.addr().get() < floor, "cursor above the floor");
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
}

//! What a pool is built from.

use core::alloc::Layout;

use crate::{block, storage};

/// The sizes of a pool, as plain `const` data. They are checked when the pool is built.
///
/// As in Boost, `next_size` counts chunks, while `max_size` and the `n` of a run count elements of
/// `requested_size` bytes. The two differ when that size has to be rounded up: at size 1, eight
/// elements share an 8-byte chunk.
///
/// ```
/// use segpool::{Pool, PoolConfig};
///
/// const PAGES: PoolConfig = PoolConfig::new(4096).align(4096).next_size(16).max_size(256);
///
/// let layout = PAGES.block_layout(16).unwrap();
/// assert_eq!(PAGES.chunks_in(layout), 16);
///
/// let mut pool = Pool::with_config(PAGES);
/// assert_eq!(pool.malloc().unwrap().addr().get() % 4096, 0);
/// assert_eq!(pool.stats().bytes_held, layout.size());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct PoolConfig {
    pub(crate) requested_size: usize,
    pub(crate) next_size: usize,
    pub(crate) max_size: usize,
    pub(crate) align: usize,
    pub(crate) byte_limit: usize,
    pub(crate) chunk_limit: usize,
}

impl PoolConfig {
    /// Chunks that hold `requested_size` bytes (0 counts as 1) and are aligned for pointers, a
    /// first block of 32, and no caps. O(1).
    pub const fn new(requested_size: usize) -> Self {
        Self {
            requested_size: if requested_size == 0 {
                1
            } else {
                requested_size
            },
            next_size: 32,
            max_size: 0,
            align: 1,
            byte_limit: usize::MAX,
            chunk_limit: usize::MAX,
        }
    }

    /// The number of chunks in the first block, at least 1. Each later block doubles it. O(1).
    pub const fn next_size(mut self, chunks: usize) -> Self {
        self.next_size = chunks;
        self
    }

    /// Where doubling stops, in elements of `requested_size` bytes; 0 means never. As in Boost it
    /// limits neither the first block, nor a run, nor the pool's total, and it does not undo the
    /// raise that a long run gives `next_size`. O(1).
    pub const fn max_size(mut self, elements: usize) -> Self {
        self.max_size = elements;
        self
    }

    /// The alignment of every chunk, a power of two. O(1).
    pub const fn align(mut self, align: usize) -> Self {
        self.align = align;
        self
    }

    /// The most bytes the pool may hold from its source at once, bookkeeping included. The last
    /// block is cut down to fit. [Lowering it](crate::Pool::set_byte_limit) below what is held only
    /// stops growth. O(1).
    pub const fn byte_limit(mut self, bytes: usize) -> Self {
        self.byte_limit = bytes;
        self
    }

    /// The most chunks the pool may have at once, free or not. The last block is cut down to fit,
    /// so all of them can be used. O(1).
    pub const fn chunk_limit(mut self, chunks: usize) -> Self {
        self.chunk_limit = chunks;
        self
    }

    /// The distance between chunks, or `None` if the size or the alignment is impossible. O(1).
    #[inline]
    pub fn alloc_size(&self) -> Option<usize> {
        storage::alloc_size(self.requested_size, self.align).ok()
    }

    /// The layout that a block of `chunks` chunks is requested with, or `None` if there can be no
    /// such block. O(log chunks).
    #[inline]
    pub fn block_layout(&self, chunks: usize) -> Option<Layout> {
        block::block_layout(chunks, self.alloc_size()?, self.align)
            .filter(|_| (1..=block::MOST_CHUNKS).contains(&chunks))
    }

    /// The most chunks whose block fits in `layout`'s size. For a layout that a pool asks its
    /// source for, that is the number the block will have. O(log² size).
    pub fn chunks_in(&self, layout: Layout) -> usize {
        self.alloc_size().map_or(0, |alloc_size| {
            block::chunks_in(layout.size(), alloc_size, self.align).min(block::MOST_CHUNKS)
        })
    }
}

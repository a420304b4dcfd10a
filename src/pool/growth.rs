//! How large the next block is, and the account of what is held from the source.

use core::alloc::Layout;
use core::ptr::NonNull;

use crate::block::{Block, MOST_CHUNKS, block_layout, chunks_in};
use crate::source::Meter;
use crate::{ConfigError, PoolConfig, UserAllocator, storage};

/// Boost's `next_size` rules, and the only place that takes or returns a block.
pub(crate) struct Growth {
    /// Invariant: valid. Its `next_size` is the one that release and purge go back to.
    config: PoolConfig,
    alloc_size: usize,
    next_size: usize,
    meter: Meter,
    chunks_held: usize,
}

impl Growth {
    #[inline]
    pub(crate) fn new(config: PoolConfig) -> Result<Self, ConfigError> {
        let alloc_size: usize = storage::alloc_size(config.requested_size, config.align)?;
        let mut growth: Self = Self {
            config,
            alloc_size,
            next_size: 0,
            meter: Meter::ZERO,
            chunks_held: 0,
        };
        if let Err(error) = growth.set_next_size(config.next_size) {
            growth
                .layout(1)
                .ok_or(ConfigError::RequestedSizeTooLarge(config.requested_size))?;
            return Err(error);
        }
        growth.set_max_size(config.max_size);
        Ok(growth)
    }

    #[inline]
    pub(crate) fn config(&self) -> &PoolConfig {
        &self.config
    }

    #[inline]
    pub(crate) fn alloc_size(&self) -> usize {
        self.alloc_size
    }

    pub(crate) fn next_size(&self) -> usize {
        self.next_size
    }

    pub(crate) fn meter(&self) -> Meter {
        self.meter
    }

    #[inline]
    fn layout(&self, chunks: usize) -> Option<Layout> {
        block_layout(chunks, self.alloc_size, self.config.align)
    }

    #[inline]
    pub(crate) fn set_next_size(&mut self, chunks: usize) -> Result<(), ConfigError> {
        if chunks == 0 {
            return Err(ConfigError::NextSizeZero);
        }
        self.layout(chunks)
            .ok_or(ConfigError::NextSizeTooLarge(chunks))?;
        self.config.next_size = chunks;
        self.restart();
        Ok(())
    }

    #[inline]
    pub(crate) fn set_max_size(&mut self, elements: usize) {
        let possible: bool = elements == 0 || self.layout(elements).is_some();
        self.config.max_size = if possible {
            elements
        } else {
            chunks_in(usize::MAX, self.alloc_size, self.config.align)
        };
    }

    pub(crate) fn set_byte_limit(&mut self, bytes: usize) {
        self.config.byte_limit = bytes;
    }

    pub(crate) fn set_chunk_limit(&mut self, chunks: usize) {
        self.config.chunk_limit = chunks;
    }

    /// Makes the next block the size of the first.
    #[inline]
    pub(crate) fn restart(&mut self) {
        self.next_size = self.config.next_size;
    }

    /// Gets a block of at least `least` chunks, aligned to `align` as well as for its chunks. After
    /// each refusal it asks for half as many; if all are refused, nothing has changed.
    #[inline(always)]
    pub(crate) fn acquire(
        &mut self,
        least: usize,
        align: usize,
        source: &mut impl UserAllocator,
    ) -> Option<Block> {
        let align: usize = align.max(self.config.align);
        let room: usize = self.config.byte_limit.saturating_sub(self.meter.held);
        let allowed: usize = self
            .config
            .chunk_limit
            .saturating_sub(self.chunks_held)
            .min(MOST_CHUNKS);
        let mut chunks: usize = self.next_size.max(least).min(allowed);
        while chunks >= least {
            let fitting =
                block_layout(chunks, self.alloc_size, align).filter(|layout| layout.size() <= room);
            let Some(layout) = fitting else {
                chunks = chunks_in(room, self.alloc_size, align);
                continue;
            };
            if let Some(start) = source.malloc(layout) {
                self.meter.exchange(0, layout.size());
                self.chunks_held += chunks;
                self.next_size = self.size_after(chunks);
                // SAFETY: the source gave it for this layout, and only `release` ends its life.
                return Some(unsafe { Block::new(start, chunks, layout) });
            }
            if chunks == least {
                break;
            }
            chunks = (chunks / 2).max(least);
        }
        None
    }

    #[inline]
    fn size_after(&self, chunks: usize) -> usize {
        match self.config.max_size {
            0 => chunks * 2,
            max => (max * self.config.requested_size / self.alloc_size).clamp(chunks, chunks * 2),
        }
    }

    /// Gives `block` back.
    ///
    /// # Safety
    /// `acquire` got it from `source`, and no handle to it is used again.
    #[inline]
    pub(crate) unsafe fn release(&mut self, block: Block, source: &mut impl UserAllocator) {
        let (start, layout): (NonNull<u8>, Layout) = (block.start(), block.layout());
        self.meter.exchange(layout.size(), 0);
        self.chunks_held -= block.chunks();
        storage::shadow::reveal(start, block.chunks() * self.alloc_size);
        // SAFETY: the caller's promise.
        unsafe { source.free(start, layout) }
    }
}

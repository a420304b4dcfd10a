//! How large the next block is, and the account of what is held from the source.

use core::alloc::Layout;

use crate::block::{MOST_CHUNKS, OwnedBlock, block_layout, chunks_in};
use crate::source::Meter;
use crate::{ConfigError, PoolConfig, UserAllocator, storage};

/// What some blocks come to, in the two measures that have a limit.
#[derive(Clone, Copy)]
pub(super) struct Holding {
    pub(super) chunks: usize,
    pub(super) bytes: usize,
}

impl Holding {
    pub(super) const NONE: Self = Self {
        chunks: 0,
        bytes: 0,
    };

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            chunks: self.chunks.saturating_add(other.chunks),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }

    pub(super) fn less(self, other: Self) -> Self {
        Self {
            chunks: self.chunks.saturating_sub(other.chunks),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

/// What a new block should be.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The chunks to ask for first, and the fewest that will do.
    pub(super) wanted: usize,
    pub(super) least: usize,
    /// A power of two, on top of the chunks' own alignment.
    pub(super) align: usize,
}

impl Request {
    /// For a block with just the chunks' own alignment.
    pub(super) fn up_to(wanted: usize, least: usize) -> Self {
        Self {
            wanted,
            least,
            align: 1,
        }
    }
}

/// Boost's `next_size` rules, and the limits.
pub(crate) struct Growth {
    /// Invariant: valid. Its `next_size` is the one that release and purge go back to.
    config: PoolConfig,
    alloc_size: usize,
    next_size: usize,
    meter: Meter,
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

    pub(crate) fn bytes_held(&self) -> usize {
        self.meter.held
    }

    pub(super) fn peak_bytes_held(&self) -> usize {
        self.meter.peak
    }

    /// The alignment that every chunk has.
    #[inline]
    pub(crate) fn align(&self) -> usize {
        self.config.align.max(align_of::<*const u8>())
    }

    /// The chunks that `n` elements need; on overflow, more than any block has.
    #[inline]
    pub(super) fn chunks_for(&self, n: usize) -> usize {
        if self.config.requested_size == self.alloc_size {
            n
        } else {
            n.checked_mul(self.config.requested_size)
                .map_or(usize::MAX, |bytes| bytes.div_ceil(self.alloc_size))
        }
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
    pub(super) fn restart(&mut self) {
        self.next_size = self.config.next_size;
    }

    /// Keeps the next block from more than doubling a pool that has shrunk to `capacity`.
    pub(super) fn lower_next_size(&mut self, capacity: usize) {
        self.next_size = self.next_size.min(capacity).max(self.config.next_size);
    }

    /// Whether the limits allow a block of `chunks` beside `held`.
    pub(super) fn allows(&self, chunks: usize, held: Holding) -> bool {
        let room = self.config.byte_limit.saturating_sub(held.bytes);
        chunks <= self.chunks_allowed(held.chunks)
            && self
                .layout(chunks)
                .is_some_and(|layout| layout.size() <= room)
    }

    /// The most chunks that the limits, and `room` bytes, allow in one more block of a pool of
    /// `capacity`; `None` if there is no limit.
    pub(super) fn largest_allowed(&self, capacity: usize, room: usize) -> Option<usize> {
        let room = room.min(self.config.byte_limit.saturating_sub(self.meter.held));
        (self.config.byte_limit.min(self.config.chunk_limit) < usize::MAX).then(|| {
            chunks_in(room, self.alloc_size, self.config.align).min(self.chunks_allowed(capacity))
        })
    }

    #[inline]
    fn chunks_allowed(&self, capacity: usize) -> usize {
        self.config
            .chunk_limit
            .saturating_sub(capacity)
            .min(MOST_CHUNKS)
    }

    /// Asks for a block for a pool of `capacity` chunks. After each refusal it asks for half as many.
    ///
    /// # Safety
    /// The block is not used after `source` is gone.
    #[inline(always)]
    pub(super) unsafe fn ask(
        &self,
        Request {
            wanted,
            least,
            align,
        }: Request,
        capacity: usize,
        source: &mut impl UserAllocator,
    ) -> Option<OwnedBlock> {
        let (least, align) = (least.max(1), align.max(self.config.align));
        let room = self.config.byte_limit.saturating_sub(self.meter.held);
        let mut chunks = wanted.max(least).min(self.chunks_allowed(capacity));
        while chunks >= least {
            let fitting =
                block_layout(chunks, self.alloc_size, align).filter(|layout| layout.size() <= room);
            let Some(layout) = fitting else {
                chunks = chunks_in(room, self.alloc_size, align);
                continue;
            };
            if let Some(start) = source.malloc(layout) {
                // SAFETY: the source gave it for this layout, and keeps it valid until it is gone.
                return Some(unsafe {
                    OwnedBlock::new(start, chunks, layout, source.may_fill_chunks())
                });
            }
            if chunks == least {
                break;
            }
            chunks = (chunks / 2).max(least);
        }
        None
    }

    /// Counts a block as held.
    #[inline]
    pub(super) fn note_taken(&mut self, block: &OwnedBlock) {
        self.meter.exchange(0, block.layout().size());
    }

    #[inline]
    pub(super) fn note_returned(&mut self, bytes: usize) {
        self.meter.exchange(bytes, 0);
    }

    /// Sets `next_size` to what follows a block of `chunks`.
    #[inline]
    pub(super) fn double_from(&mut self, chunks: usize) {
        self.next_size = self.doubling_cap().clamp(chunks, chunks * 2);
    }

    /// `max_size`, in chunks.
    #[inline]
    pub(super) fn doubling_cap(&self) -> usize {
        match self.config.max_size {
            0 => usize::MAX,
            max => max * self.config.requested_size / self.alloc_size,
        }
    }
}

//! The public view of a block.

use core::ptr::NonNull;

use super::trailer::Block;
use crate::index::Index;

/// Where one block of a pool lies: its chunks first, then its trailer.
///
/// It is a description and owns nothing. Its pointers dangle once the pool gives the block back.
#[doc(alias = "PODptr")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodPtr {
    begin: NonNull<u8>,
    chunks: usize,
    element_size: usize,
    total_size: usize,
}

impl PodPtr {
    /// Blocks in address order, given a way to find the lowest one `above` an address. Nothing is
    /// borrowed between steps, so the pool may change meanwhile.
    pub(crate) fn ascending(above: impl Fn(usize) -> Option<Self>) -> impl Iterator<Item = Self> {
        let mut last: usize = 0;
        core::iter::from_fn(move || above(last).inspect(|block| last = block.begin().addr().get()))
    }

    pub(super) fn new(block: Block<'_>, alloc_size: usize) -> Self {
        Self {
            begin: block.start(),
            chunks: block.units(),
            element_size: block.units() * alloc_size,
            total_size: block.layout().size(),
        }
    }

    /// The block's first byte, which is also its first chunk. O(1).
    pub fn begin(&self) -> NonNull<u8> {
        self.begin
    }

    /// The first byte after the chunks. O(1).
    pub fn end(&self) -> NonNull<u8> {
        self.begin
            .map_addr(|address| address.saturating_add(self.element_size))
    }

    /// The number of chunks, free or not. O(1).
    pub fn chunk_count(&self) -> usize {
        self.chunks
    }

    /// The bytes that all the chunks take up together; the name is Boost's. O(1).
    pub fn element_size(&self) -> usize {
        self.element_size
    }

    /// The bytes that were asked of the block source: chunks and trailer. O(1).
    pub fn total_size(&self) -> usize {
        self.total_size
    }
}

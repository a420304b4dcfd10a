//! How many bytes a block takes.

use core::alloc::Layout;

use super::trailer::{Trailer, bookkeeping};
use crate::index::{BITS, Extent};

/// Room for aligning the trailer. Every block has it, so that no two chunk counts share a layout.
const MOST_PADDING: usize = align_of::<Trailer>().saturating_sub(align_of::<*const u8>());

/// The most chunks in a block, so that the sizes of its index fit the trailer's fields.
pub(crate) const MOST_CHUNKS: usize = (1usize << 30).saturating_mul(BITS);

/// The layout of a block of `chunks` chunks, unless it overflows.
#[inline]
pub(crate) const fn block_layout(chunks: usize, alloc_size: usize, align: usize) -> Option<Layout> {
    let Some(bytes) = chunks.checked_mul(alloc_size) else {
        return None;
    };
    if bytes > isize::MAX.unsigned_abs() {
        return None;
    }
    let size: usize = bytes + MOST_PADDING + bookkeeping(Extent::of(chunks));
    let align: usize = if align > align_of::<Trailer>() {
        align
    } else {
        align_of::<Trailer>()
    };
    match Layout::from_size_align(size, align) {
        Ok(layout) => Some(layout),
        Err(_) => None,
    }
}

/// The most chunks that a block of at most `bytes` bytes can have.
pub(crate) const fn chunks_in(bytes: usize, alloc_size: usize, align: usize) -> usize {
    let (mut fits, mut most): (usize, usize) = (0, bytes / alloc_size);
    while fits < most {
        let middle: usize = most - (most - fits) / 2;
        match block_layout(middle, alloc_size, align) {
            Some(layout) if layout.size() <= bytes => fits = middle,
            _ => most = middle - 1,
        }
    }
    fits
}

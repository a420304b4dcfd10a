//! The layout of a block, and the handle that reaches its bookkeeping.
//!
//! ```text
//! chunks | Trailer | bitmap, lowest level first | summary
//! ```

use core::alloc::Layout;
use core::cell::Cell;
use core::ops::Deref;
use core::ptr::NonNull;
use core::slice;

use super::index::{Bitmap, Bound, Group, Shape, Summary, Word};
use crate::storage::tree;

/// The fixed part of a block's bookkeeping.
#[repr(C, align(8))]
pub(crate) struct Trailer {
    start: NonNull<u8>,
    chunks: usize,
    /// The PODptr link: the block with the next higher address.
    pub(super) next: Cell<Option<Block>>,
    children: [Cell<Option<Block>>; 2],
    /// The largest bound in this block's summary.
    pub(super) bound: Cell<Bound>,
    /// The largest `bound` among this block and those below it in the tree.
    pub(super) subtree_bound: Cell<Bound>,
    /// The chunks below this one are in use by no one, and stay so until the pool is reset.
    pub(super) retired: Cell<usize>,
    /// In checked builds, no chunk from this one up has ever been in use.
    pub(crate) handed_out: Cell<usize>,
    bitmap_words: u32,
    summary_groups: u32,
    first_leaf: u32,
    unused_lanes: u8,
    align_log2: u8,
    /// The bytes of the block after the index.
    padding: u8,
    height: Cell<u8>,
}

// The index adds up to 48 bytes more than its 2 bits a chunk, and the promise is 128 a block.
static_assertions::const_assert!(size_of::<Trailer>() <= 80);

/// Room for aligning the trailer. Every block has it, so that no two chunk counts share a layout.
const MOST_PADDING: usize = align_of::<Trailer>().saturating_sub(align_of::<*const u8>());

/// The most chunks in a block, so that the sizes of its index fit the trailer's fields.
pub(crate) const MOST_CHUNKS: usize = (1usize << 30).saturating_mul(Word::BITS as usize);

/// The words of the bitmap, and the groups and shape of the summary, for `chunks` chunks.
#[inline]
const fn index_sizes(chunks: usize) -> (usize, usize, Shape) {
    let leaves: usize = chunks.div_ceil(Word::BITS as usize);
    let shape: Shape = Shape::new(leaves);
    (Bitmap::all_words_for(chunks), shape.groups(leaves), shape)
}

/// The bytes after the chunks.
#[inline]
const fn trailer_size(bitmap_words: usize, groups: usize) -> usize {
    size_of::<Trailer>() + bitmap_words * size_of::<Word>() + groups * size_of::<Group>()
}

/// The layout of a block of `chunks` chunks, unless it overflows.
#[inline]
pub(crate) const fn block_layout(chunks: usize, alloc_size: usize, align: usize) -> Option<Layout> {
    let Some(bytes) = chunks.checked_mul(alloc_size) else {
        return None;
    };
    if bytes > isize::MAX.unsigned_abs() {
        return None;
    }
    let (bitmap_words, groups, _) = index_sizes(chunks);
    let size: usize = bytes + MOST_PADDING + trailer_size(bitmap_words, groups);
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

/// A handle to a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Block {
    /// Invariant: derives from the block's own pointer and points at a `Trailer` followed by an
    /// initialised index, which are only ever reached through shared references. No handle is used
    /// after its block has gone back to the source.
    trailer: NonNull<Trailer>,
}

impl Block {
    /// Writes the bookkeeping of a block in which no chunk is free yet.
    ///
    /// # Safety
    /// `start` is ours and fits `layout`, which `block_layout` gave for `chunks`, and
    /// those are at most `MOST_CHUNKS`. The caller
    /// upholds the invariant on `trailer`.
    #[inline]
    pub(crate) unsafe fn new(start: NonNull<u8>, chunks: usize, layout: Layout) -> Self {
        let (bitmap_words, groups, shape) = index_sizes(chunks);
        let size: usize = trailer_size(bitmap_words, groups);
        let padding: usize = (layout.size() - size) % align_of::<Trailer>();
        // SAFETY: `layout` ends with room for `size` bytes of bookkeeping, aligned for a `Trailer`.
        let trailer: NonNull<Trailer> = unsafe { start.add(layout.size() - size - padding) }.cast();
        let fields: Trailer = Trailer {
            start,
            chunks,
            next: Cell::new(None),
            children: [Cell::new(None), Cell::new(None)],
            bound: Cell::new(0),
            subtree_bound: Cell::new(0),
            retired: Cell::new(0),
            handed_out: Cell::new(0),
            bitmap_words: bitmap_words as u32,
            summary_groups: groups as u32,
            first_leaf: shape.first_leaf as u32,
            unused_lanes: shape.unused_lanes as u8,
            align_log2: layout.align().trailing_zeros() as u8,
            padding: padding as u8,
            height: Cell::new(1),
        };
        // SAFETY: those bytes are ours.
        unsafe { trailer.write(fields) };
        let block: Self = Self { trailer };
        // SAFETY: the index takes up the rest of them, and all zeroes is an empty one.
        unsafe {
            block
                .words()
                .cast::<u8>()
                .write_bytes(0, size - size_of::<Trailer>())
        };
        block
    }

    #[inline]
    pub(crate) fn start(self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub(crate) fn chunks(self) -> usize {
        self.chunks
    }

    #[inline]
    pub(crate) fn retired(self) -> usize {
        self.retired.get()
    }

    /// Whether `address` lies between the block's first byte and its trailer.
    #[inline]
    pub(super) fn spans(self, address: usize) -> bool {
        let start: usize = self.start.addr().get();
        address.wrapping_sub(start) < self.trailer.addr().get() - start
    }

    /// The layout that the block was requested with.
    #[inline]
    pub(crate) fn layout(self) -> Layout {
        let size: usize = self.trailer.addr().get() - self.start.addr().get()
            + trailer_size(self.bitmap_words as usize, self.summary_groups as usize)
            + usize::from(self.padding);
        // SAFETY: this undoes what `new` did to a valid layout.
        unsafe { Layout::from_size_align_unchecked(size, 1 << self.align_log2) }
    }

    /// The block with the next higher address.
    #[inline]
    pub(crate) fn next(self) -> Option<Self> {
        self.next.get()
    }

    /// What `subtree_bound` should be, given that the children's are right.
    #[inline]
    pub(super) fn bound_with_children(self) -> Bound {
        let children = self.children.iter().filter_map(Cell::get);
        children
            .map(|child| child.subtree_bound.get())
            .fold(self.bound.get(), Bound::max)
    }

    /// The bitmap's first word.
    #[inline]
    pub(super) fn words(self) -> NonNull<Word> {
        // SAFETY: the index follows the trailer, by the invariant on `trailer`.
        unsafe { self.trailer.add(1) }.cast()
    }

    #[inline(always)]
    pub(super) fn bitmap(&self) -> Bitmap<'_> {
        let first: *const Cell<Word> = self.words().as_ptr().cast();
        // SAFETY: the invariant on `trailer`.
        Bitmap::new(
            unsafe { slice::from_raw_parts(first, self.bitmap_words as usize) },
            self.chunks,
        )
    }

    #[inline(always)]
    pub(super) fn summary(&self) -> Summary<'_> {
        let shape: Shape = Shape {
            first_leaf: self.first_leaf as usize,
            unused_lanes: self.unused_lanes.into(),
        };
        let first: *const Group = self
            .words()
            .as_ptr()
            .wrapping_add(self.bitmap_words as usize)
            .cast();
        // SAFETY: the invariant on `trailer`; the summary follows the bitmap.
        Summary::new(
            unsafe { slice::from_raw_parts(first, self.summary_groups as usize) },
            shape,
        )
    }
}

impl Deref for Block {
    type Target = Trailer;

    #[inline]
    fn deref(&self) -> &Trailer {
        // SAFETY: the invariant on `trailer`.
        unsafe { self.trailer.as_ref() }
    }
}

impl tree::Node for Block {
    #[inline]
    fn address(&self) -> usize {
        self.start.addr().get()
    }

    #[inline]
    fn children(&self) -> &[Cell<Option<Self>>; 2] {
        &self.children
    }

    #[inline]
    fn height(&self) -> &Cell<u8> {
        &self.height
    }

    #[inline]
    fn summarise(&self) {
        self.subtree_bound.set(self.bound_with_children());
    }
}

//! A block's bookkeeping, and the two handles that reach it.
//!
//! ```text
//! chunks | Trailer | bitmap, lowest level first | summary
//! ```

use core::alloc::Layout;
use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::NonNull;
use core::slice;

use super::page_record::RetiredOrRecord;
use crate::index::lanes::{Bound, Group};
use crate::index::{BITS, Bitmap, Extent, Index, Shape, Summary, Word};
use crate::storage::prefetch;

/// What has happened to a block, as a set of the constants below. A sweep for memory to give back
/// visits only the blocks that are marked.
pub(super) type Marks = u8;

/// It has gained free chunks since it was last checked for being empty.
pub(super) const FREED_INTO: Marks = 1;
/// It was empty when it was last checked.
pub(super) const WAS_EMPTY: Marks = 2;
/// It has gained free chunks since it was last trimmed, and has no record of which.
pub(super) const UNTRIMMED: Marks = 4;
/// Likewise, but its `PageRecord` says where.
pub(super) const PARTLY_UNTRIMMED: Marks = 8;
/// What a free sets in a block with no record. A further free then has nothing to note.
pub(super) const CHANGED: Marks = FREED_INTO | UNTRIMMED;

/// The PODptr link, to the block with the next higher address. Links 0 and 1 are the tree's.
pub(super) const NEXT: usize = 2;

/// The fixed part of a block's bookkeeping.
#[repr(C, align(8))]
pub(super) struct Trailer {
    start: NonNull<u8>,
    chunks: usize,
    /// Invariant: while a `Block` can reach this trailer, they lead to blocks with the same owner.
    links: [Cell<Option<NonNull<Trailer>>>; 3],
    /// The largest leaf of this block's summary.
    bound: Cell<Bound>,
    /// The largest `bound` among this block and those below it in the tree.
    pub(super) subtree_bound: Cell<Bound>,
    /// The number of chunks at the front that an `ObjectPool`'s teardown has passed. They hold no
    /// value, but are not free until the pool is reset. The same word leads to the `PageRecord`.
    pub(super) extra: RetiredOrRecord,
    /// In checked builds, no chunk from this one up has ever been in use. It saturates.
    pub(super) handed_out: Cell<u32>,
    // The index's `Extent`, packed.
    bitmap_words: u32,
    summary_groups: u32,
    first_leaf: u32,
    unused_lanes: u8,
    /// The alignment that the block was requested with.
    align_log2: u8,
    /// The bytes of the block after the index.
    padding: u8,
    /// Whether the source may have written to the chunks.
    pub(super) filled: bool,
    /// Its height in the directory's tree.
    pub(super) height: Cell<u8>,
    pub(super) marks: Cell<Marks>,
    /// The `marks` of this block and of those below it in the tree.
    pub(super) subtree_marks: Cell<Marks>,
}

// The index adds up to 48 bytes more than its 2 bits a chunk, and the promise is 128 a block.
static_assertions::const_assert!(size_of::<Trailer>() <= 80);

/// The bytes after the chunks.
#[inline]
pub(super) const fn bookkeeping(index: Extent) -> usize {
    size_of::<Trailer>() + index.bytes()
}

/// The one handle that owns a block. Dropping it leaks the block.
pub(crate) struct OwnedBlock {
    /// Invariant: derives from the block's own pointer and points at a `Trailer` followed by an
    /// initialised index, which are only ever reached through shared references.
    trailer: NonNull<Trailer>,
}

impl OwnedBlock {
    /// Writes the bookkeeping of a block in which no chunk is free yet.
    ///
    /// # Safety
    /// `start` fits `layout`, which `block_layout` gave for `chunks`, at most `MOST_CHUNKS`. The
    /// memory is the handle's for as long as that is used.
    #[inline]
    pub(crate) unsafe fn new(
        start: NonNull<u8>,
        chunks: usize,
        layout: Layout,
        filled: bool,
    ) -> Self {
        let index = Extent::of(chunks);
        let room = layout.size() - bookkeeping(index);
        let padding = room % align_of::<Trailer>();
        // SAFETY: `layout` ends with room for the bookkeeping, aligned for a `Trailer`.
        let trailer: NonNull<Trailer> = unsafe { start.add(room - padding) }.cast();
        let fields = Trailer {
            start,
            chunks,
            links: Default::default(),
            bound: Cell::new(0),
            subtree_bound: Cell::new(0),
            extra: RetiredOrRecord::new(),
            handed_out: Cell::new(0),
            bitmap_words: index.words as u32,
            summary_groups: index.groups as u32,
            first_leaf: index.shape.first_leaf as u32,
            unused_lanes: index.shape.unused_lanes as u8,
            align_log2: layout.align().trailing_zeros() as u8,
            padding: padding as u8,
            filled,
            height: Cell::new(1),
            marks: Cell::new(CHANGED),
            subtree_marks: Cell::new(CHANGED),
        };
        // SAFETY: those bytes are ours.
        unsafe { trailer.write(fields) };
        let owned = Self { trailer };
        // SAFETY: the index takes up the rest of them, and all zeroes is an empty one.
        unsafe {
            owned
                .block()
                .words()
                .cast::<u8>()
                .write_bytes(0, index.bytes())
        };
        owned
    }

    /// Owns again what `into_block` gave up, and cuts its links.
    ///
    /// # Safety
    /// Neither `block` nor any copy of it or link to it is used again.
    #[inline]
    pub(super) unsafe fn from_block(block: Block<'static>) -> Self {
        block.links.iter().for_each(|link| link.set(None));
        Self {
            trailer: block.trailer,
        }
    }

    /// A handle that lasts until `from_block`.
    #[inline]
    pub(super) fn into_block(self) -> Block<'static> {
        Block {
            trailer: self.trailer,
            owner: PhantomData,
        }
    }

    #[inline]
    pub(super) fn block(&self) -> Block<'_> {
        Block {
            trailer: self.trailer,
            owner: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn chunks(&self) -> usize {
        self.block().chunks
    }

    /// The layout that the block was requested with.
    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        self.block().layout()
    }

    /// Ends the block, and returns the source's pointer.
    #[inline]
    pub(crate) fn into_start(self) -> NonNull<u8> {
        // SAFETY: this is the block's one owner, and it ends here.
        unsafe { self.block().extra.drop_record() };
        self.block().start
    }
}

/// A borrowed block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block<'a> {
    /// Invariant: as in `OwnedBlock`, for all of `'a`.
    trailer: NonNull<Trailer>,
    owner: PhantomData<&'a Trailer>,
}

impl Block<'_> {
    #[inline]
    pub(super) fn start(self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub(super) fn address(self) -> usize {
        self.start.addr().get()
    }

    /// The bytes between the block's first and its trailer.
    #[inline]
    pub(super) fn span(self) -> usize {
        self.trailer.addr().get() - self.address()
    }

    /// The layout that the block was requested with.
    #[inline]
    pub(super) fn layout(self) -> Layout {
        let size = self.span() + bookkeeping(self.extent()) + usize::from(self.padding);
        // SAFETY: this undoes what `OwnedBlock::new` did to a valid layout.
        unsafe { Layout::from_size_align_unchecked(size, 1 << self.align_log2) }
    }

    #[inline]
    pub(super) fn link(self, link: usize) -> Option<Self> {
        let trailer = self.links[link].get()?;
        Some(Self { trailer, ..self })
    }

    /// # Safety
    /// The caller owns both blocks, and upholds the invariant on `links`.
    #[inline]
    pub(super) unsafe fn set_link(self, link: usize, to: Option<Self>) {
        self.links[link].set(to.map(|block| block.trailer));
    }

    /// The bitmap's first word.
    #[inline]
    pub(super) fn words(self) -> NonNull<Word> {
        // SAFETY: the index follows the trailer, by the invariant on `trailer`.
        unsafe { self.trailer.add(1) }.cast()
    }

    /// Sets the bit of chunk `index`, and returns the summary's leaf for that word.
    ///
    /// Every ordered free comes here, so one bounds check stands for the bitmap's and the summary's.
    #[inline(always)]
    pub(super) fn set_bit(self, index: usize) -> Bound {
        assert!(index < self.chunks);
        let (extent, word): (Extent, usize) = (self.extent(), index / BITS);
        let words: *const Cell<Word> = self.words().as_ptr().cast();
        let lanes: *const Cell<Bound> = words.wrapping_add(extent.words).cast();
        // SAFETY: the invariant on `trailer`; the summary follows the bitmap, with a leaf for each word.
        let leaf: Bound = unsafe { &*lanes.wrapping_add(extent.shape.first_leaf + word) }.get();
        // SAFETY: the invariant on `trailer`; the bitmap has a bit for each chunk.
        let bits: &Cell<Word> = unsafe { &*words.wrapping_add(word) };
        bits.set(bits.get() | 1 << (index % BITS));
        leaf
    }

    /// Starts to fetch the summary's leaf for chunk `index`. A free finds its leaf by reading the
    /// bitmap, and in a large pool would otherwise wait for one cache miss after the other.
    #[inline(always)]
    pub(super) fn prefetch_leaf(self, index: usize) {
        let extent: Extent = self.extent();
        let lanes: *mut Bound = self.words().as_ptr().wrapping_add(extent.words).cast();
        prefetch(
            lanes
                .wrapping_add(extent.shape.first_leaf + index / BITS)
                .cast::<u8>(),
        );
    }

    #[inline(always)]
    fn extent(self) -> Extent {
        Extent {
            words: self.bitmap_words as usize,
            groups: self.summary_groups as usize,
            shape: Shape {
                first_leaf: self.first_leaf as usize,
                unused_lanes: self.unused_lanes.into(),
            },
        }
    }
}

impl Deref for Block<'_> {
    type Target = Trailer;

    #[inline]
    fn deref(&self) -> &Trailer {
        // SAFETY: the invariant on `trailer`.
        unsafe { self.trailer.as_ref() }
    }
}

impl Index for Block<'_> {
    #[inline]
    fn units(self) -> usize {
        self.chunks
    }

    #[inline(always)]
    fn bitmap(&self) -> Bitmap<'_> {
        let first: *const Cell<Word> = self.words().as_ptr().cast();
        // SAFETY: the invariant on `trailer`.
        let words = unsafe { slice::from_raw_parts(first, self.extent().words) };
        Bitmap::new(words, self.chunks)
    }

    #[inline(always)]
    fn summary(&self) -> Summary<'_> {
        let index = self.extent();
        let first: *const Group = self.words().as_ptr().wrapping_add(index.words).cast();
        // SAFETY: the invariant on `trailer`; the summary follows the bitmap.
        let groups = unsafe { slice::from_raw_parts(first, index.groups) };
        Summary::new(groups, index.shape)
    }

    #[inline]
    fn bound(&self) -> &Cell<Bound> {
        &self.bound
    }
}

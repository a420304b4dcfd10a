//! Which pages of a block `trim` has dealt with, so that the next one need not.
//!
//! A block has no room for this: large chunks would need a third bit each. So it is a side table,
//! made when a trim first finds holes in the block. It has a bit for each whole page, which a trim
//! sets and a free into that page clears.
//!
//! ```text
//!                    pages  0    1    2    3
//! trim                      #... .... ..## ....     discards 1 and 3       bits 1 1 1 1
//! free, in page 2           #... .... .... ....                            bits 1 1 0 1
//! trim                                              looks at 2 alone       bits 1 1 1 1
//! ```

use core::cell::Cell;
use core::ops::Range;
use core::ptr;
use core::slice;

use crate::index::{Bitmap, Extent, Word};
use crate::support::SideTable;

/// The start of the table. The bitmap's words follow it.
#[repr(C)]
struct Header {
    _aligned: [Word; 0],
    /// The trailer's count, whose word now leads here.
    retired: Cell<usize>,
    /// The address of the first page over the page size, the number of pages, and the log of that size.
    first: usize,
    pages: usize,
    shift: u32,
}

const HEADER_WORDS: usize = size_of::<Header>() / size_of::<Word>();

/// A borrowed record.
#[derive(Clone, Copy)]
pub(super) struct TrimRecord<'a> {
    header: &'a Header,
    trimmed: Bitmap<'a>,
}

impl TrimRecord<'_> {
    /// Notes that the bytes at `addresses` have been in use.
    #[inline]
    pub(super) fn note_used(self, addresses: Range<usize>) {
        let header: &Header = self.header;
        let start = (addresses.start >> header.shift).saturating_sub(header.first);
        let end = (((addresses.end - 1) >> header.shift) + 1).saturating_sub(header.first);
        if start < end.min(header.pages) {
            self.trimmed.clear(start..end.min(header.pages));
        }
    }

    /// The addresses of the lowest adjacent pages that were used, which now count as trimmed.
    pub(super) fn take_used(self) -> Option<Range<usize>> {
        let header: &Header = self.header;
        let start = Some(self.trimmed.stretch_end(0)).filter(|&page| page < header.pages)?;
        let end = (self.trimmed.first_set(start..header.pages)).unwrap_or(header.pages);
        self.trimmed.set(start..end);
        Some((header.first + start) << header.shift..(header.first + end) << header.shift)
    }
}

/// The word of a trailer that counts its retired chunks, or else owns its record, which then counts
/// them. Dropping it leaks the record.
pub(super) struct RetiredOrRecord(
    /// Invariant: twice the count plus 1, or a side table of words with a `Header` and its bitmap.
    Cell<*mut Header>,
);

impl RetiredOrRecord {
    #[inline]
    pub(super) fn new() -> Self {
        Self(Cell::new(ptr::without_provenance_mut(1)))
    }

    #[inline]
    pub(super) fn record(&self) -> Option<TrimRecord<'_>> {
        let table: *mut Header = Some(self.0.get()).filter(|table| table.addr() & 1 == 0)?;
        // SAFETY: the invariant on the word. The table stays until `drop_record`.
        let header: &Header = unsafe { &*table };
        let first: *const Cell<Word> = table.wrapping_add(1).cast();
        // SAFETY: likewise.
        let words = unsafe { slice::from_raw_parts(first, Extent::of(header.pages).words) };
        let trimmed = Bitmap::new(words, header.pages);
        Some(TrimRecord { header, trimmed })
    }

    #[inline]
    pub(super) fn retired(&self) -> usize {
        (self.record()).map_or(self.0.get().addr() / 2, |record| {
            record.header.retired.get()
        })
    }

    #[inline]
    pub(super) fn set_retired(&self, chunks: usize) {
        match self.record() {
            Some(record) => record.header.retired.set(chunks),
            None => self.0.set(ptr::without_provenance_mut(2 * chunks + 1)),
        }
    }

    /// Makes a record in which all the whole pages among `addresses` are trimmed, unless there is one
    /// already, or no such page, or no memory.
    pub(super) fn start_record(&self, addresses: Range<usize>, page_size: usize) {
        let first = addresses.start.div_ceil(page_size);
        let pages = (addresses.end / page_size).saturating_sub(first);
        if pages == 0 || self.record().is_some() {
            return;
        }
        let Some(table) = SideTable::zeroed_words(HEADER_WORDS + Extent::of(pages).words) else {
            return;
        };
        let table: *mut Header = table.into_raw().cast();
        let header = Header {
            _aligned: [],
            retired: Cell::new(self.retired()),
            first,
            pages,
            shift: page_size.trailing_zeros(),
        };
        // SAFETY: the table is ours, and starts with room for it.
        unsafe { table.write(header) };
        self.0.set(table);
        if let Some(record) = self.record() {
            record.trimmed.set(0..pages);
        }
    }

    /// # Safety
    /// Neither this word nor a record borrowed from it is used again.
    #[inline]
    pub(super) unsafe fn drop_record(&self) {
        if let Some(pages) = self.record().map(|record| record.header.pages) {
            let words = HEADER_WORDS + Extent::of(pages).words;
            let table: *mut [Word] = ptr::slice_from_raw_parts_mut(self.0.get().cast(), words);
            // SAFETY: the invariant on the word, and the caller's promise.
            let _table = unsafe { SideTable::from_raw(table) };
        }
    }
}

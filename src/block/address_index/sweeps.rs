//! Finding the memory that can go back. The marks on the blocks make the cost go with what was freed
//! since the last time, not with the size of the pool.

use core::cell::Cell;
use core::ops::Range;
use core::ptr::NonNull;

use super::{AddressIndex, locate};
use crate::PodPtr;
use crate::block::page_record::PageRecord;
use crate::block::trailer::{Block, FREED_INTO, Marks, PARTLY_UNTRIMMED, UNTRIMMED, WAS_EMPTY};
use crate::index::Index;
use crate::source::pages::page_size;

const TO_TRIM: Marks = UNTRIMMED | PARTLY_UNTRIMMED;

impl AddressIndex {
    /// The lowest empty block that starts at or above `from`. With `only_new` it may leave out those
    /// that it has returned before.
    pub(crate) fn empty_block_from(&self, from: usize, only_new: bool) -> Option<PodPtr> {
        let marks = FREED_INTO | if only_new { 0 } else { WAS_EMPTY };
        loop {
            let filed = self.directory.first_marked(from, marks)?;
            let (block, kept) = (filed.block, filed.block.marks.get() & TO_TRIM);
            if block.is_free(0..block.units()) {
                self.directory.set_marks(filed, kept | WAS_EMPTY);
                return Some(PodPtr::new(block, self.stride.bytes()));
            }
            self.directory.set_marks(filed, kept);
        }
    }

    /// The bytes of the pages that are known not to be resident.
    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) fn clean_bytes(&self) -> usize {
        self.clean.get()
    }

    /// Sets whether the pages of `block` that `addresses` touch are `clean`, if it has a record.
    #[inline(never)]
    pub(super) fn set_clean(&self, block: Block<'_>, addresses: Range<usize>, clean: bool) {
        if let Some(record) = block.extra.record() {
            let others = self.clean.get() - record.clean_bytes();
            record.set_clean(addresses, clean);
            self.clean.set(others + record.clean_bytes());
        }
    }

    /// Starts the record of a new block, of which nothing was touched but the `taken` chunks at `first`.
    pub(crate) fn count_pages(&self, first: NonNull<u8>, taken: usize) {
        let (filed, _) = locate(&self.directory, self.stride, first, 1);
        let block = filed.block;
        let chunks = self.addresses(block, 0..block.units());
        block.extra.start_record(chunks.clone(), page_size());
        if block.extra.record().is_some() {
            self.directory.set_marks(filed, FREED_INTO);
            self.set_clean(block, chunks, true);
            if taken > 0 {
                self.set_clean(block, self.addresses(block, 0..taken), false);
            }
        }
    }

    /// The last block, to a plain search, that has gained free chunks since it was trimmed, and
    /// the most that is resident of it.
    pub(crate) fn last_untrimmed(&self) -> Option<(PodPtr, usize)> {
        let block = self.directory.last_marked(TO_TRIM)?.block;
        let clean = block.extra.record().map_or(0, PageRecord::clean_bytes);
        let whole = PodPtr::new(block, self.stride.bytes());
        Some((whole, whole.total_size() - clean))
    }

    /// Offers `discard` each stretch of whole free pages in `block` that it has not had since they were last
    /// in use, highest first, until it has accepted `wanted` bytes. Says how many it did.
    ///
    /// That takes a record, which is made if it `may_record`. With none, it is offered all the free pages.
    pub(crate) fn trim_block(
        &self,
        block: PodPtr,
        wanted: usize,
        may_record: bool,
        mut discard: impl FnMut(NonNull<u8>, usize) -> bool,
    ) -> usize {
        let (filed, _) = locate(&self.directory, self.stride, block.begin(), 1);
        let (block, discarded) = (filed.block, Cell::new(0));
        let mut offer = |start: NonNull<u8>, bytes: usize| {
            if discard(start, bytes) {
                discarded.set(discarded.get() + bytes);
                self.set_clean(block, start.addr().get()..start.addr().get() + bytes, true);
            }
        };
        if let Some(record) = block.extra.record() {
            while let Some(pages) = record.take_untrimmed(wanted - discarded.get()) {
                self.visit_free_among(block, pages, &mut offer);
                if discarded.get() >= wanted {
                    return discarded.get();
                }
            }
        } else {
            let mut has_holes: bool = false;
            for hole in block.fits(page_size().div_ceil(self.stride.bytes())) {
                // `discard` may not return.
                self.directory.update(filed);
                let Range { start, end } = self.addresses(block, hole);
                self.visit_free_among(block, start.next_multiple_of(page_size())..end, &mut offer);
                has_holes = true;
            }
            self.directory.update(filed);
            if has_holes && may_record {
                block
                    .extra
                    .start_record(self.addresses(block, 0..block.units()), page_size());
            }
        }
        self.directory
            .set_marks(filed, block.marks.get() & !TO_TRIM);
        discarded.get()
    }

    /// Visits those of the pages at `addresses` that are wholly free.
    fn visit_free_among(
        &self,
        block: Block<'_>,
        mut addresses: Range<usize>,
        mut visit: impl FnMut(NonNull<u8>, usize),
    ) {
        let (page, stride) = (page_size(), self.stride.bytes());
        while !addresses.is_empty() {
            let offset = addresses.start - block.address();
            let free_to = block.bitmap().stretch_end(offset / stride) * stride;
            let bytes = free_to.saturating_sub(offset).min(addresses.len()) & !(page - 1);
            if bytes > 0 {
                visit(
                    block.start().map_addr(|start| start.saturating_add(offset)),
                    bytes,
                );
            }
            // The page after those has a chunk in use.
            addresses.start = addresses.start.saturating_add(bytes + page);
        }
    }
}

//! Finding the memory that can go back. The marks on the blocks make the cost go with what was freed
//! since the last time, not with the size of the pool.

use core::ops::Range;
use core::ptr::NonNull;

use super::{AddressIndex, chunk};
use crate::PodPtr;
use crate::block::directory::FiledBlock;
use crate::block::trailer::{Block, FREED_INTO, Marks, PARTLY_UNTRIMMED, UNTRIMMED, WAS_EMPTY};
use crate::index::Index;
use crate::source::pages::{page_size, whole_pages};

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

    /// Calls `visit` with the start and size of each stretch of whole free pages that it has not had
    /// since they were last in use, and with their block. That takes a record, which is made if it
    /// `may_record`; with none, `visit` gets all the free pages of a block that has gained a chunk.
    pub(crate) fn visit_untrimmed(
        &self,
        may_record: bool,
        mut visit: impl FnMut(PodPtr, NonNull<u8>, usize),
    ) {
        while let Some(filed) = self.directory.first_marked(0, TO_TRIM) {
            let block = filed.block;
            let mut visit =
                |start, bytes| visit(PodPtr::new(block, self.stride.bytes()), start, bytes);
            if let Some(record) = block.extra.record() {
                while let Some(pages) = record.take_used() {
                    self.visit_free_among(block, pages, &mut visit);
                }
            } else if self.visit_holes(filed, visit) && may_record {
                let chunks = self.addresses(block, 0..block.units());
                block.extra.start_record(chunks, page_size());
            }
            self.directory
                .set_marks(filed, block.marks.get() & !TO_TRIM);
        }
    }

    /// Visits all the whole free pages of a block, and says whether any hole was the size of one.
    fn visit_holes(
        &self,
        filed: FiledBlock<'_>,
        mut visit: impl FnMut(NonNull<u8>, usize),
    ) -> bool {
        let mut found = false;
        for run in filed.block.fits(page_size().div_ceil(self.stride.bytes())) {
            found = true;
            // `visit` may not return.
            self.directory.update(filed);
            let first = chunk(filed.block, run.start, self.stride);
            if let Some((start, bytes)) = whole_pages(first, run.len() * self.stride.bytes()) {
                visit(start, bytes);
            }
        }
        self.directory.update(filed);
        found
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

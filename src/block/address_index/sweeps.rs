//! Finding the memory that can go back. The marks on the blocks make the cost go with what was freed
//! since the last time, not with the size of the pool.

use core::ptr::NonNull;

use super::{AddressIndex, chunk};
use crate::PodPtr;
use crate::block::trailer::{FREED_INTO, UNTRIMMED, WAS_EMPTY};
use crate::index::Index;

impl AddressIndex {
    /// The lowest empty block that starts at or above `from`. With `only_new` it may leave out those
    /// that it has returned before.
    pub(crate) fn empty_block_from(&self, from: usize, only_new: bool) -> Option<PodPtr> {
        let marks = FREED_INTO | if only_new { 0 } else { WAS_EMPTY };
        loop {
            let filed = self.directory.first_marked(from, marks)?;
            let (block, kept) = (filed.block, filed.block.marks.get() & UNTRIMMED);
            if block.is_free(0..block.units()) {
                self.directory.set_marks(filed, kept | WAS_EMPTY);
                return Some(PodPtr::new(block, self.stride.bytes()));
            }
            self.directory.set_marks(filed, kept);
        }
    }

    /// Calls `visit` with each free run of `least` or more chunks, and its length, in the blocks that
    /// have gained free chunks since the last time.
    pub(crate) fn visit_untrimmed(&self, least: usize, mut visit: impl FnMut(NonNull<u8>, usize)) {
        while let Some(filed) = self.directory.first_marked(0, UNTRIMMED) {
            for run in filed.block.fits(least) {
                // `visit` may not return.
                self.directory.update(filed);
                visit(chunk(filed.block, run.start, self.stride), run.len());
            }
            self.directory.update(filed);
            self.directory
                .set_marks(filed, filed.block.marks.get() & !UNTRIMMED);
        }
    }
}

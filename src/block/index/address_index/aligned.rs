//! Runs that are aligned more strictly than the chunks.

use core::ops::Range;
use core::ptr::NonNull;

use super::AddressIndex;
use super::first_fit::Fit;
use crate::block::Block;
use crate::storage::tree::Node;

impl AddressIndex {
    /// The length of run that holds `length` aligned chunks wherever in it they fall.
    pub(crate) fn with_slack(&self, length: usize, align: usize) -> usize {
        length.saturating_add(self.stride.period(align) - 1)
    }

    /// Takes `length` adjacent free chunks, the first of them aligned to `align`.
    ///
    /// Trying every run would be a linear walk. So it tries the first that is long enough, and then
    /// the first that has slack to spare.
    pub(crate) fn take_aligned_run(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        [length, self.with_slack(length, align)]
            .into_iter()
            .find_map(|needed| {
                let mut fit: Fit = self.first_fit(0, needed)?;
                while self
                    .stride
                    .steps_to_align(fit.place.block.address(), align)
                    .is_none()
                {
                    fit = self.first_fit(fit.place.block.address() + 1, needed)?;
                }
                self.take_aligned_from(fit.place.block, fit.run.start, length, align)
            })
    }

    /// Like `take_aligned_run`, but tries every free run.
    pub(crate) fn take_any_aligned_run(
        &mut self,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        self.blocks().find_map(|block| {
            block
                .free_runs()
                .find_map(|run| self.take_aligned_from(block, run.start, length, align))
        })
    }

    /// Takes an aligned part of the free run that begins at chunk `index`, if it has room.
    fn take_aligned_from(
        &mut self,
        block: Block,
        index: usize,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let first: NonNull<u8> = self.chunk(block, index);
        let skipped: usize = self.stride.steps_to_align(first.addr().get(), align)?;
        let run: Range<usize> = index..(index + skipped).saturating_add(length);
        if !block.is_free(run.clone()) {
            return None;
        }
        self.remove(self.directory.place_of(block), run);
        if skipped > 0 {
            self.insert_run(first, skipped);
        }
        Some(self.chunk(block, index + skipped))
    }
}

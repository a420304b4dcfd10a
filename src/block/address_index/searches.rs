//! Taking runs out of the index.

use core::ptr::NonNull;

use super::{AddressIndex, chunk, locate};
use crate::block::directory::{Directory, FiledBlock};
use crate::index::lanes::bound_of;
use crate::index::{Fit, Index};

/// The most empty blocks that a search passes over by choice, so that it stays logarithmic.
const MOST_SPARED: usize = 8;

/// The lowest free run of `length` or more chunks in the blocks at or above `from`. The search may
/// have lowered that block's bound, so the caller updates the directory.
#[inline(always)]
pub(super) fn first_fit(
    directory: &Directory,
    mut from: usize,
    length: usize,
) -> Option<(FiledBlock<'_>, Fit)> {
    loop {
        let filed = directory.first_candidate(from, bound_of(length))?;
        match filed.block.first_fit(length) {
            Some(fit) => return Some((filed, fit)),
            None => from = pass_over(directory, filed),
        }
    }
}

/// Notes what a search has learnt of a block, and returns where to go on.
#[cold]
pub(super) fn pass_over(directory: &Directory, filed: FiledBlock<'_>) -> usize {
    directory.update(filed);
    filed.block.address() + 1
}

impl AddressIndex {
    /// Takes the lowest `length` adjacent free chunks.
    #[inline(never)]
    pub(crate) fn take_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (filed, fit) = first_fit(&self.directory, 0, length)?;
        let first = chunk(filed.block, fit.start, self.stride);
        filed.block.remove_fit(fit, length);
        self.directory.update(filed);
        *self.free.get_mut() -= length;
        Some(first)
    }

    /// Takes up to `most` chunks of the lowest free run that has `least`, and says how many.
    ///
    /// It passes over the first few empty blocks that have more than `spared` chunks. One short run
    /// in such a block would make the next long run need a new one.
    #[inline(never)]
    pub(crate) fn take_up_to(
        &mut self,
        least: usize,
        most: usize,
        spared: usize,
    ) -> Option<(NonNull<u8>, usize)> {
        let (mut from, mut passed) = (0, 0);
        let (filed, mut fit) = loop {
            let (filed, fit) = first_fit(&self.directory, from, least)?;
            let chunks = filed.block.units();
            if fit.start > 0
                || chunks <= spared
                || passed == MOST_SPARED
                || !filed.block.is_free(0..chunks)
            {
                break (filed, fit);
            }
            (from, passed) = (pass_over(&self.directory, filed), passed + 1);
        };
        let first = chunk(filed.block, fit.start, self.stride);
        let length = if most > least {
            filed.block.measure(&mut fit).len().min(most)
        } else {
            least
        };
        filed.block.remove_fit(fit, length);
        self.directory.update(filed);
        *self.free.get_mut() -= length;
        Some((first, length))
    }

    /// Takes `length` chunks with half as many left free on either side, so that they have room to
    /// grow, and first fit puts other runs below them.
    pub(crate) fn take_roomy_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (filed, fit) = first_fit(&self.directory, 0, length.checked_mul(2)?)?;
        self.directory.update(filed);
        let first = chunk(filed.block, fit.start + length / 2, self.stride);
        self.remove(first, length);
        Some(first)
    }

    /// Takes the first `length` chunks from `from` on that start at a multiple of `align`, if they are free.
    pub(crate) fn take_aligned_from(
        &mut self,
        from: NonNull<u8>,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let (FiledBlock { block, .. }, at) = locate(&self.directory, self.stride, from, 1);
        let start = at.start + self.stride.steps_to_align(from.addr().get(), align)?;
        let first = (start < block.units() && block.is_free(start..start.saturating_add(length)))
            .then(|| chunk(block, start, self.stride))?;
        self.remove(first, length);
        Some(first)
    }

    /// Takes the chunks that make the run at `first` go from `length` to `new_length`, if they are
    /// all free, and returns the first of them.
    pub(crate) fn extend_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> Option<NonNull<u8>> {
        let (FiledBlock { block, .. }, run) = locate(&self.directory, self.stride, first, length);
        let added = chunk(block, run.end, self.stride);
        block
            .is_free(run.end..run.start.saturating_add(new_length))
            .then(|| {
                self.remove(added, new_length - length);
                added
            })
    }

    /// Takes the free chunks on both sides of the run at `first`, if together they hold `new_length`
    /// aligned to `align`, and returns where that begins. All of them from there on are then in use.
    pub(crate) fn surround_run(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
    ) -> Option<(NonNull<u8>, usize)> {
        let (FiledBlock { block, .. }, run) = locate(&self.directory, self.stride, first, length);
        let at = |index| chunk(block, index, self.stride);
        let lowest = block.bitmap().stretch_start(run.start);
        let start = lowest + self.stride.steps_to_align(at(lowest).addr().get(), align)?;
        let end = start.saturating_add(new_length).max(run.end);
        if start >= run.start || !block.is_free(run.end..end) {
            return None;
        }
        let (below, above) = (at(start), at(run.end));
        self.remove(below, run.start - start);
        if end > run.end {
            self.remove(above, end - run.end);
        }
        Some((below, end - start))
    }
}

//! Discarding the free pages of a class that nobody asked to trim, a few stretches at a time.
//!
//! A step takes its stretches out of the pool and puts them back afterwards. In between nobody else
//! can be given them, so a lock need not be held while the system discards their pages.

use core::ptr::NonNull;

use super::{Class, ClassPools, SweepPosition};
use crate::source::pages::{forgo_huge_pages, page_size, whole_pages};
use crate::{PodPtr, UserAllocator};

/// A step looks at no more free stretches than this, and ends once it has taken `BYTES_A_STEP`.
const LOOKS_A_STEP: usize = 32;
const BYTES_A_STEP: usize = 512 << 10;

/// Free stretches of one class that are out of their pool until `end_sweep_step`.
pub(in crate::allocators) struct SweepStep {
    class: usize,
    stride: usize,
    /// Invariant: nothing else points to these runs.
    stretches: [Option<Stretch>; LOOKS_A_STEP],
}

#[derive(Clone, Copy)]
struct Stretch {
    block: PodPtr,
    first: NonNull<u8>,
    length: usize,
}

impl SweepStep {
    /// Calls `discard` with the start and the size of the whole pages in each stretch.
    pub(in crate::allocators) fn discard_with(
        &self,
        mut discard: impl FnMut(NonNull<u8>, usize) -> bool,
    ) {
        let mut advised = None;
        for &Stretch {
            block,
            first,
            length,
        } in self.stretches.iter().flatten()
        {
            let discarded = whole_pages(first, length * self.stride)
                .is_some_and(|(start, bytes)| discard(start, bytes));
            if discarded && advised.replace(block.begin()) != Some(block.begin()) {
                forgo_huge_pages(block.begin(), block.total_size());
            }
        }
    }
}

impl Class {
    /// The sweep's next stretch. A length of 0 ends a block.
    fn next_stretch(&mut self) -> Option<Stretch> {
        let (at, stride) = (self.sweep.take()?, self.pool.alloc_size());
        let block = self.pool.block_above(at.block)?;
        let start = block.begin().addr().get();
        let block_end = start + block.element_size();
        let first = self.pool.chunk_above(at.chunk.max(start - 1))?;
        let address = first.addr().get();
        if address >= block_end {
            self.sweep = Some(SweepPosition { block: start, ..at });
            return Some(Stretch {
                block,
                first,
                length: 0,
            });
        }
        let in_use = self.pool.first_in_use(address);
        let end = in_use.map_or(block_end, |chunk| chunk.addr().get().min(block_end));
        // No chunk before the one that holds the start of the next page can begin a free page.
        let chunk = ((end | (page_size() - 1)).saturating_sub(stride - 1)).max(end);
        self.sweep = Some(SweepPosition { chunk, ..at });
        Some(Stretch {
            block,
            first,
            length: (end - address) / stride,
        })
    }
}

impl<A: UserAllocator, const N: usize> ClassPools<A, N> {
    /// Takes the next few stretches, if a class is being swept.
    pub(in crate::allocators) fn begin_sweep_step(&mut self) -> Option<SweepStep> {
        let class = (0..N).find(|&class| self.get(class).is_some_and(|it| it.sweep.is_some()));
        self.sweeping = class.is_some();
        let swept = self.get_mut(class?)?;
        let mut step = SweepStep {
            class: class?,
            stride: swept.pool.alloc_size(),
            stretches: [None; LOOKS_A_STEP],
        };
        let mut bytes = 0;
        for place in &mut step.stretches {
            let stretch = (bytes < BYTES_A_STEP).then(|| swept.next_stretch());
            let Some(stretch @ Stretch { first, length, .. }) = stretch.flatten() else {
                break;
            };
            if whole_pages(first, length * step.stride).is_some() {
                *place = (swept.pool.take_from(first, length, 1))
                    .map(|first| Stretch { first, ..stretch });
                bytes += length * step.stride;
            }
        }
        Some(step)
    }

    /// # Safety
    /// `step` came from these pools, and its pages are not used again.
    pub(in crate::allocators) unsafe fn end_sweep_step(&mut self, step: &mut SweepStep) {
        if let Some(class) = self.get_mut(step.class) {
            for Stretch { first, length, .. } in step.stretches.iter_mut().filter_map(Option::take)
            {
                // SAFETY: the caller's promise, and the invariant on `stretches`.
                unsafe { class.pool.insert_run(first, length) };
            }
        }
    }

    /// Sweeps, through the source, at least twice the `bytes` by which a class has grown.
    pub(super) fn sweep_after_growth(&mut self, bytes: usize) {
        for _ in 0..(2 * bytes).div_ceil(BYTES_A_STEP.min(LOOKS_A_STEP * page_size())) {
            let Some(mut step) = self.begin_sweep_step() else {
                return;
            };
            // SAFETY: they lie in one of the source's blocks, and are the step's alone.
            step.discard_with(|start, bytes| unsafe { self.supply.source.discard(start, bytes) });
            // SAFETY: it has just begun.
            unsafe { self.end_sweep_step(&mut step) };
        }
    }
}

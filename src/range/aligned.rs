//! The exact search for an aligned range, which remembers where it found none.
//!
//! The index knows how long a run is, but not how much of it is left after its first aligned unit:
//! its *room*. So an alignment that needs this search gets a summary of its own, with a leaf for
//! each region of the space. It keeps the index's witness rule, with rooms for lengths: a change
//! unbounds a leaf, and the next search to read that region makes the leaf exact again.

use alloc::vec::Vec;
use core::ops::Range;

use super::table::{filled, lend};
use crate::index::lanes::{Bound, LANES, UNBOUNDED, bound_of};
use crate::index::{Index, Shape, Summary};

/// The units under one leaf.
const REGION: usize = 4096;

/// The alignments that have a summary at any one time.
const REMEMBERED: usize = 8;

/// The part of `run` from its first multiple of `align`. It may be empty.
#[inline]
pub(super) fn room(run: Range<usize>, align: usize) -> Range<usize> {
    let start = run.start.checked_next_multiple_of(align);
    start.map_or(run.end, |start| start.min(run.end))..run.end
}

#[derive(Clone)]
pub(super) struct AlignedSearch {
    /// Whom each summary serves. Invariant: those that serve nobody, with 0, come last.
    aligns: [usize; REMEMBERED],
    /// The summary that the next new alignment gets.
    next: usize,
    /// The summaries, one after another.
    groups: Vec<[Bound; LANES]>,
    shape: Shape,
    regions: usize,
}

impl AlignedSearch {
    pub(super) fn new(units: usize) -> Option<Self> {
        let regions = units / REGION + 1;
        let shape = Shape::new(regions);
        Some(Self {
            aligns: [0; REMEMBERED],
            next: 0,
            groups: filled([0; LANES], REMEMBERED * shape.groups(regions))?,
            shape,
            regions,
        })
    }

    pub(super) fn forget(&mut self) {
        (self.aligns, self.next) = ([0; REMEMBERED], 0);
    }

    /// Keeps a witness for the run that has `unit`, if there is one.
    #[inline]
    pub(super) fn note_run_at(&mut self, unit: usize) {
        if self.aligns[0] != 0 {
            self.unbound(unit / REGION);
        }
    }

    #[cold]
    fn unbound(&mut self, region: usize) {
        for nth in 0..REMEMBERED {
            if self.aligns[nth] != 0 && self.summary(nth).get(region) != UNBOUNDED {
                self.summary(nth).raise(region, UNBOUNDED);
            }
        }
    }

    /// The lowest multiple of `align` from which `len` units of `index` are free.
    pub(super) fn find(&mut self, index: impl Index, len: usize, align: usize) -> Option<usize> {
        let known = self.aligns.iter().position(|&known| known == align);
        let nth = known.unwrap_or_else(|| self.remember(align));
        let summary = self.summary(nth);
        let mut region = summary.first(bound_of(len))?;
        loop {
            let mut most = 0;
            let units = region * REGION..index.units().min((region + 1) * REGION);
            for run in index.runs_touching(units) {
                let room = room(run, align);
                if room.len() >= len {
                    return Some(room.start);
                }
                most = most.max(room.len());
            }
            summary.set(region, bound_of(most));
            region = summary.next(region, bound_of(len))?;
        }
    }

    /// Gives `align` the oldest summary, with nothing ruled out.
    fn remember(&mut self, align: usize) -> usize {
        let (nth, regions) = (self.next, self.regions);
        (self.aligns[nth], self.next) = (align, (nth + 1) % REMEMBERED);
        let summary = self.summary(nth);
        (0..regions).for_each(|region| summary.raise(region, UNBOUNDED));
        nth
    }

    fn summary(&mut self, nth: usize) -> Summary<'_> {
        let each = self.groups.len() / REMEMBERED;
        Summary::new(lend(&mut self.groups[nth * each..][..each]), self.shape)
    }

    /// Panics unless every run of `index` has a witness in each summary.
    pub(super) fn validate(&mut self, index: impl Index) {
        let aligns = self.aligns.into_iter().enumerate();
        for (nth, align) in aligns.filter(|&(_, align)| align != 0) {
            let summary = self.summary(nth);
            summary.validate();
            for run in index.free_runs() {
                let need = bound_of(room(run.clone(), align).len());
                let mut regions = run.start / REGION..=(run.end - 1) / REGION;
                assert!(
                    regions.any(|region| summary.get(region) >= need),
                    "no witness for {run:?} at an alignment of {align}"
                );
            }
        }
    }
}

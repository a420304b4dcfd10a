//! The exact search for an aligned range, which remembers where it found none.
//!
//! The space knows how long a run is, but not how much of it is left after its first aligned unit:
//! its *room*. So an alignment that needs this search gets a summary of its own, with a leaf for
//! each region of the space. A leaf is at least the room of every run that ends in its region: a new
//! run unbounds it, and the next search to read that region makes it exact again.

use alloc::boxed::Box;
use core::iter::successors;
use core::ops::Range;

use super::edges::Edges;
use super::table::lend;
use crate::index::lanes::{Bound, LANES, UNBOUNDED, bound_of};
use crate::index::{Shape, Summary};
use crate::support::zeroed;

/// The units under one leaf.
const REGION: usize = 4096;

/// The alignments that have a summary at any one time.
const REMEMBERED: usize = 8;

/// The units that are aligned: `first`, which is less than `step`, and every `step`th after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid {
    pub(super) first: usize,
    pub(super) step: usize,
}

impl Grid {
    #[inline]
    pub(super) fn has(self, unit: usize) -> bool {
        unit % self.step == self.first
    }

    /// The part of `run` from its first aligned unit. It may be empty.
    #[inline]
    pub(super) fn room(self, run: Range<usize>) -> Range<usize> {
        let past = run.start % self.step;
        let skip = (self.first.checked_sub(past)).unwrap_or_else(|| self.step - past + self.first);
        run.start + skip.min(run.len())..run.end
    }
}

pub(super) struct AlignedSearch {
    /// Whom each summary serves. Invariant: those that serve nobody come last.
    grids: [Option<Grid>; REMEMBERED],
    /// The summary that the next new alignment gets.
    next: usize,
    /// The summaries, one after another.
    groups: Box<[[Bound; LANES]]>,
    shape: Shape,
}

impl AlignedSearch {
    pub(super) fn new(units: usize) -> Option<Self> {
        let regions = units / REGION + 1;
        let shape = Shape::new(regions);
        Some(Self {
            grids: [None; REMEMBERED],
            next: 0,
            groups: zeroed(REMEMBERED * shape.groups(regions))?,
            shape,
        })
    }

    /// Records that a run which is new, or has grown, ends at `end`.
    #[inline]
    pub(super) fn note_end(&mut self, end: usize) {
        if self.grids[0].is_some() {
            self.unbound(end / REGION);
        }
    }

    #[cold]
    fn unbound(&mut self, region: usize) {
        for nth in 0..REMEMBERED {
            if self.grids[nth].is_some() && self.summary(nth).get(region) != UNBOUNDED {
                self.summary(nth).raise(region, UNBOUNDED);
            }
        }
    }

    /// The lowest unit of `grid` from which `len` are free.
    pub(super) fn find(&mut self, edges: &Edges, len: usize, grid: Grid) -> Option<usize> {
        let known = self.grids.iter().position(|&known| known == Some(grid));
        let nth = known.unwrap_or_else(|| self.remember(edges, grid));
        let summary = self.summary(nth);
        let mut region = summary.first(bound_of(len))?;
        loop {
            let mut most = 0;
            let first = edges.run_from((region * REGION).saturating_sub(1));
            let runs = successors(first, |run| edges.run_from(run.end));
            for run in runs.take_while(|run| run.end / REGION == region) {
                let room = grid.room(run);
                if room.len() >= len {
                    return Some(room.start);
                }
                most = most.max(room.len());
            }
            summary.set(region, bound_of(most));
            region = summary.next(region, bound_of(len))?;
        }
    }

    /// Gives `grid` the oldest summary, with no region ruled out in which a run ends.
    fn remember(&mut self, edges: &Edges, grid: Grid) -> usize {
        let nth = self.next;
        (self.grids[nth], self.next) = (Some(grid), (nth + 1) % REMEMBERED);
        let summary = self.summary(nth);
        let below_region = |&edge: &usize| edges.before(edge / REGION * REGION);
        for edge in successors(edges.last(), below_region) {
            summary.raise(edge / REGION, UNBOUNDED);
        }
        nth
    }

    fn groups_of(&self, nth: usize) -> Range<usize> {
        let each = self.groups.len() / REMEMBERED;
        nth * each..(nth + 1) * each
    }

    fn summary(&mut self, nth: usize) -> Summary<'_> {
        let groups = self.groups_of(nth);
        Summary::new(lend(&mut self.groups[groups]), self.shape)
    }

    /// Panics if a summary would hide `run`.
    pub(super) fn validate(&self, run: Range<usize>) {
        for (nth, grid) in self.grids.into_iter().flatten().enumerate() {
            let summary = Summary::new(&self.groups[self.groups_of(nth)], self.shape);
            let need = bound_of(grid.room(run.clone()).len());
            assert!(
                summary.get(run.end / REGION) >= need,
                "{run:?} is hidden from {grid:?}"
            );
        }
    }
}

//! What is free and what is taken, read without settling the lists.
//!
//! A *gap* is a stretch of free units between taken ones. It may be made of several listed ranges
//! and runs of the space. Over short distances the bits of `taken` show its ends; a long gap or a
//! long taken stretch is crossed by asking the other two parts.

use core::cmp::Reverse;
use core::ops::Range;

use super::recent::{LONGEST, Recent};
use super::space::Space;
use super::taken::Taken;

/// Up to this many units, reading their bits is quicker than reading the lists.
pub(super) const LONGEST_SCAN: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    pub(super) taken: &'a Taken,
    pub(super) recent: &'a Recent,
    pub(super) space: &'a Space,
    pub(super) capacity: usize,
}

impl Survey<'_> {
    /// The first free unit of `range`, which is not empty.
    fn first_free(self, range: Range<usize>) -> Option<usize> {
        let far = range.end.min(range.start + LONGEST_SCAN);
        let near = self.taken.first(false, range.start..far);
        if near.is_some() || far == range.end {
            return near;
        }
        let later =
            (self.recent.ranges().chain(self.space.run_from(far))).filter(|run| run.end > far);
        later
            .map(|run| run.start)
            .min()
            .filter(|&unit| unit < range.end)
    }

    /// The first taken unit at or above `from`, or else the capacity.
    fn gap_end(self, mut from: usize) -> usize {
        while from < self.capacity {
            let far = self.capacity.min(from + LONGEST);
            if let Some(unit) = self.taken.first(true, from..far) {
                return unit;
            }
            from = self.space.run_at(far).map_or(far, |run| run.end);
        }
        self.capacity
    }

    /// The unit after the last taken one below `to`, or else 0.
    fn gap_start(self, mut to: usize) -> usize {
        while to > 0 {
            let far = to.saturating_sub(LONGEST);
            if let Some(unit) = self.taken.last(far..to) {
                return unit + 1;
            }
            to = self.space.run_at(far).map_or(far, |run| run.start);
        }
        0
    }

    /// The gaps among the units from `from`, lowest first.
    pub(super) fn gaps(self, from: usize) -> impl Iterator<Item = Range<usize>> {
        let mut rest = from..self.capacity;
        core::iter::from_fn(move || {
            let start = (!rest.is_empty()).then(|| self.first_free(rest.clone()))??;
            rest.start = self.gap_end(start);
            Some(start..rest.start)
        })
    }

    /// The stretches between the gaps, lowest first.
    pub(super) fn stretches(self) -> impl Iterator<Item = Range<usize>> {
        let mut from = 0;
        let gaps = self.gaps(0).chain(Some(self.capacity..self.capacity));
        gaps.map(move |gap| core::mem::replace(&mut from, gap.end)..gap.start)
            .filter(|stretch| !stretch.is_empty())
    }

    /// The longest gap, and of several the lowest.
    pub(super) fn longest_gap(self) -> Option<Range<usize>> {
        let likeliest = self.space.longest_run().map(|run| self.gap_around(run));
        let available = self.space.free_units() + self.recent.units();
        if likeliest
            .as_ref()
            .is_some_and(|gap| gap.len() > available / 2)
        {
            return likeliest;
        }
        let firsts = (self.recent.ranges()).filter(|listed| self.is_first_listed(listed.start));
        let gaps = firsts
            .map(|listed| self.gap_around(listed))
            .chain(likeliest);
        gaps.max_by_key(|gap| (gap.len(), Reverse(gap.start)))
    }

    /// The gap that has `free`.
    fn gap_around(self, free: Range<usize>) -> Range<usize> {
        self.gap_start(free.start)..self.gap_end(free.end)
    }

    /// The part of that gap within `LONGEST` units of `free`. O(1), where the whole gap may be made
    /// of thousands of listed ranges.
    pub(super) fn gap_near(self, free: Range<usize>) -> Range<usize> {
        let low = free.start.saturating_sub(LONGEST);
        let high = self.capacity.min(free.end + LONGEST);
        // One unit of `free` keeps each stretch from being empty.
        let below = self.taken.last(low..free.start + 1);
        let above = self.taken.first(true, free.end - 1..high);
        below.map_or(low, |unit| unit + 1)..above.unwrap_or(high)
    }

    /// Whether the listed range at `start` is the lowest in its gap. It lets each gap be measured
    /// once.
    fn is_first_listed(self, start: usize) -> bool {
        let starts_gap = |start: usize| start == 0 || self.taken.contains(start - 1);
        starts_gap(start) || (self.space.run_at(start - 1)).is_some_and(|run| starts_gap(run.start))
    }
}

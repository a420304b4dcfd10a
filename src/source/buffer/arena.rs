//! First fit over a row of units, with nothing stored beside the blocks.

use core::alloc::Layout;
use core::ops::Range;

use super::freed::Freed;
use super::gap_tree::{Gap, GapTree};
use super::units::{UNIT, Units};
use crate::fault::{CHECKED, Fault};
use crate::storage::shadow;

/// Hands out and takes back blocks, which it knows by their first unit.
pub(crate) struct Arena {
    /// Invariant: holds every gap below `top`, and none of them touches it.
    gaps: GapTree,
    /// Invariant: the units from here on are free. The arena writes nothing in them.
    top: u32,
    /// The units in blocks.
    taken: u32,
}

// SAFETY: it stands for the free units, which are its own.
unsafe impl Send for Arena {}

impl Arena {
    /// # Safety
    /// Apart from the blocks that it hands out, the units are the arena's alone.
    pub(crate) const unsafe fn new(units: Units) -> Self {
        Self {
            gaps: GapTree::new(units),
            top: 0,
            taken: 0,
        }
    }

    /// An arena that refuses everything.
    // SAFETY: there are no units.
    pub(crate) const EMPTY: Self = unsafe { Self::new(Units::NONE) };

    #[inline]
    pub(crate) fn units(&self) -> Units {
        self.gaps.units()
    }

    /// Where the highest block ends.
    pub(crate) fn top(&self) -> u32 {
        self.top
    }

    /// The units in blocks.
    #[inline]
    pub(crate) fn taken(&self) -> u32 {
        self.taken
    }

    pub(super) fn free_bytes(&self) -> usize {
        (self.top - self.taken) as usize * UNIT + self.top_bytes()
    }

    #[inline]
    pub(super) fn longest_gap(&self) -> usize {
        self.top_bytes().max(self.gaps.longest() as usize * UNIT)
    }

    #[inline]
    pub(crate) fn has_gap_below_top(&self, length: usize) -> bool {
        self.gaps.longest() as usize >= length
    }

    #[inline]
    fn top_bytes(&self) -> usize {
        self.units().bytes(self.top, self.units().count())
    }

    /// Whether any of `start..end` is free.
    pub(crate) fn is_any_free(&self, start: u32, end: u32) -> bool {
        self.first_fit(start + 1, 1).start < end
    }

    /// Cuts a block from the lowest gap that holds it. An empty one is refused.
    ///
    /// With a `margin`, the gap must have that many units to spare on each side of the block. The
    /// block keeps its own above it, and leaves the rest of the gap for its lower neighbour to grow in.
    pub(crate) fn take(&mut self, layout: Layout, margin: u32) -> Option<u32> {
        if layout.size() == 0 {
            return None;
        }
        let length = u32::try_from(Units::needed(layout)).unwrap_or(u32::MAX);
        let mut from = 0;
        loop {
            let gap = self.first_fit(from, length.saturating_add(margin.saturating_mul(2)));
            let lowest: u32 = match margin == 0 || gap.start == self.top {
                true => gap.start.saturating_add(margin).min(gap.end),
                false => gap.end - margin - length,
            };
            if let Some(start) = self.units().place(lowest, gap.end, layout) {
                // SAFETY: the block is inside the gap, which touches no other.
                unsafe { self.occupy(gap.start, start, layout, gap) };
                return Some(start);
            }
            if gap.start == self.top {
                return None;
            }
            from = gap.end + 1;
        }
    }

    /// Takes the lowest gap below the top that has `length` units, or its first `most` if it has more.
    pub(crate) fn take_gap(&mut self, length: u32, most: u32) -> Option<Range<u32>> {
        let gap: Gap = self.gaps.first_fit(0, length)?;
        let end: u32 = gap.start + most.max(length).min(gap.end - gap.start);
        self.taken += end - gap.start;
        // SAFETY: it gains no units.
        unsafe { self.move_start(gap, end) };
        Some(gap.start..end)
    }

    /// Takes a block back from its user.
    ///
    /// # Safety
    /// As for `give`, and the block held `freed`.
    #[inline(never)]
    pub(crate) unsafe fn free(&mut self, block: Range<u32>, freed: Freed) {
        // SAFETY: the caller's promise.
        self.freeing(freed, |arena| unsafe { arena.give(block) });
    }

    /// # Safety
    /// The units are taken, and are not used again.
    pub(crate) unsafe fn give(&mut self, Range { start, end }: Range<u32>) {
        let (below, above) = self.neighbours(start, end);
        self.taken -= end - start;
        self.empty(below);
        // SAFETY: these are the block and the gap that was just unlisted.
        unsafe { self.move_start(above, below.start) };
    }

    /// Resizes a block where it lies if the gap above allows, and else, if it `may_slide`, moves it
    /// into the gap below. Returns its new start, or `None` if those two are not enough.
    ///
    /// # Safety
    /// A block of the layout `old` starts at `start`, and holds `freed`. On success it is not used
    /// again.
    pub(crate) unsafe fn resize(
        &mut self,
        start: u32,
        freed: Freed,
        old: Layout,
        new: Layout,
        may_slide: bool,
    ) -> Option<u32> {
        // SAFETY: the caller's promise.
        self.freeing(freed, |arena| unsafe {
            arena.resize_freed(start, old, new, may_slide)
        })
    }

    /// Tells the tree of `freed` for as long as `action` runs.
    #[inline(always)]
    fn freeing<R>(&mut self, freed: Freed, action: impl FnOnce(&mut Self) -> R) -> R {
        /// A checked build's report of misuse may unwind.
        struct Freeing<'a>(&'a mut Arena);
        impl Drop for Freeing<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.gaps.freed = Freed::NOTHING;
            }
        }
        self.gaps.freed = freed;
        action(Freeing(self).0)
    }

    /// # Safety
    /// As for `resize`, inside `freeing`.
    unsafe fn resize_freed(
        &mut self,
        start: u32,
        old: Layout,
        new: Layout,
        may_slide: bool,
    ) -> Option<u32> {
        let units = self.units();
        let end = units.end_of(start, old);
        let (below, mut above) = self.neighbours(start, end);
        let (mut floor, mut moved) = (start, start);
        if units.place(start, above.end, new) != Some(start) {
            if !may_slide {
                return None;
            }
            (floor, moved) = (below.start, units.place(below.start, above.end, new)?);
            // The contents may land on either gap's node.
            self.empty(below);
            self.empty(above);
            above.start = above.end;
            // SAFETY: a block starts inside the arena.
            let (to, kept) = (unsafe { units.pointer(moved) }, old.size().min(new.size()));
            if units.is_hidden() {
                shadow::reveal(to, kept);
            }
            // SAFETY: both stretches lie within the block and the two unlisted gaps.
            unsafe { self.gaps.freed.move_to(to, kept) };
        }
        self.taken -= end - start;
        // SAFETY: from `floor` up there are only the old block and its gaps. If that is the old
        // start then so is `moved`, so no second gap appears next to the one below.
        unsafe { self.occupy(floor, moved, new, above) };
        Some(moved)
    }

    /// Panics unless the gaps are in order, apart, and all that is not taken. O(gaps × depth).
    pub(crate) fn validate(&self) {
        let (mut from, mut free) = (0, 0);
        while let Some(gap) = self.gaps.first_fit(from, 1) {
            assert!(from <= gap.start && gap.end < self.top, "gaps touch");
            self.gaps.validate_path(gap);
            (from, free) = (gap.end + 1, free + (gap.end - gap.start));
        }
        assert!(free + self.taken == self.top, "count of free units");
    }

    /// The lowest gap of `length` units that ends at or above `from`, or else whatever is on top.
    #[inline]
    fn first_fit(&self, from: u32, length: u32) -> Gap {
        self.gaps.first_fit(from, length).unwrap_or(self.top_gap())
    }

    #[inline]
    fn top_gap(&self) -> Gap {
        Gap {
            start: self.top,
            end: self.units().count(),
        }
    }

    /// The gaps that touch a block from below and from above. Either may be empty.
    fn neighbours(&self, start: u32, end: u32) -> (Gap, Gap) {
        let [below, above] = self.gaps.around(start);
        let below: Gap = below.unwrap_or(Gap { start, end: start });
        let mut above: Gap = above.unwrap_or(self.top_gap());
        if CHECKED && above.start < end {
            Fault::DoubleFree.report(self.units().address(start));
        }
        if above.start != end {
            above = Gap { start: end, end };
        }
        (below, above)
    }

    /// Records a block at `start`, and gaps from `floor` up to it and from it to the end of `above`.
    ///
    /// # Safety
    /// The block fits, and `move_start` may be given `above`. All units from `floor` to its start
    /// are the caller's, and if `floor` is not `start` then no gap ends there.
    #[inline]
    unsafe fn occupy(&mut self, floor: u32, start: u32, layout: Layout, above: Gap) {
        let end = self.units().end_of(start, layout);
        self.taken += end - start;
        // SAFETY: any units that it gains are the caller's, and follow the block.
        unsafe { self.move_start(above, end) };
        if floor < start {
            // SAFETY: these units are in no gap now, and touch none.
            unsafe {
                self.gaps.insert(Gap {
                    start: floor,
                    end: start,
                })
            };
        }
    }

    /// Unlists the gap, if there is one, that ends where `gap` does.
    #[inline]
    fn empty(&mut self, gap: Gap) {
        // SAFETY: it gains no units.
        unsafe { self.move_start(gap, gap.end) };
    }

    /// Makes a gap start at `start`, which lists it if it was empty and unlists it if it now is.
    ///
    /// # Safety
    /// Any units that it gains are the caller's to give, and then it touches no other gap.
    unsafe fn move_start(&mut self, gap: Gap, start: u32) {
        let moved = Gap { start, ..gap };
        if gap.end == self.units().count() {
            self.top = start;
        } else if gap.start < gap.end {
            // SAFETY: the caller's promise.
            unsafe { self.gaps.resize(moved) };
        } else if start < gap.end {
            // SAFETY: the caller's promise.
            unsafe { self.gaps.insert(moved) };
        }
    }
}

//! First fit over a row of units, with nothing stored beside the blocks.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::gap_tree::{Gap, GapTree};
use super::units::{UNIT, Units};
use crate::fault::{CHECKED, Fault};

/// Hands out and takes back blocks, which it knows by their first unit.
pub(crate) struct Arena {
    /// Invariant: holds every gap below `top`, and none of them touches it.
    gaps: GapTree,
    /// Invariant: the units from here on are free. The arena writes nothing in them.
    top: u32,
    /// The units in blocks.
    taken: u32,
    blocks: u32,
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
            blocks: 0,
        }
    }

    /// An arena that refuses everything.
    // SAFETY: there are no units.
    pub(crate) const EMPTY: Self = unsafe { Self::new(Units::NONE) };

    #[inline]
    pub(crate) fn units(&self) -> Units {
        self.gaps.units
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

    pub(crate) fn blocks(&self) -> u32 {
        self.blocks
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
    pub(crate) fn take(&mut self, layout: Layout) -> Option<u32> {
        if layout.size() == 0 {
            return None;
        }
        let length = u32::try_from(Units::needed(layout)).unwrap_or(u32::MAX);
        let mut from = 0;
        loop {
            let gap = self.first_fit(from, length);
            if let Some(start) = self.units().place(gap.start, gap.end, layout) {
                // SAFETY: the block is inside the gap, which touches no other.
                unsafe { self.occupy(gap.start, start, layout, gap) };
                self.blocks += 1;
                return Some(start);
            }
            if gap.start == self.top {
                return None;
            }
            from = gap.end + 1;
        }
    }

    /// Takes a block back from its user, and touches its bytes only through `block`.
    ///
    /// # Safety
    /// `block` is valid for `layout`, which the block at `start` has. It is not used again.
    #[inline]
    pub(crate) unsafe fn free(&mut self, start: u32, block: NonNull<u8>, layout: Layout) {
        let end: u32 = self.units().end_of(start, layout);
        // SAFETY: the caller's promise.
        let give = |arena: &mut Self| unsafe { arena.give(start, end) };
        // SAFETY: the caller's promise.
        unsafe { self.freeing(block, layout, give) };
    }

    /// # Safety
    /// `start..end` is a block, and is not used again.
    pub(crate) unsafe fn give(&mut self, start: u32, end: u32) {
        let (below, above) = self.neighbours(start, end);
        self.taken -= end - start;
        self.blocks -= 1;
        self.empty(below);
        // SAFETY: these are the block and the gap that was just unlisted.
        unsafe { self.move_start(above, below.start) };
    }

    /// Resizes a block where it lies if the gap above allows, and else moves it into the gap below.
    /// Returns its new start, or `None` if those two are not enough.
    ///
    /// # Safety
    /// As for `free` with `old`, if it succeeds.
    pub(crate) unsafe fn resize(
        &mut self,
        start: u32,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Option<u32> {
        // SAFETY: the caller's promise.
        let resize = |arena: &mut Self| unsafe { arena.resize_freed(start, old, new) };
        // SAFETY: the caller's promise.
        unsafe { self.freeing(block, old, resize) }
    }

    /// Runs `action` with the units that `Units::freeing` gives.
    ///
    /// # Safety
    /// `block` starts a block, and is valid for `layout`.
    #[inline(always)]
    unsafe fn freeing<R>(
        &mut self,
        block: NonNull<u8>,
        layout: Layout,
        action: impl FnOnce(&mut Self) -> R,
    ) -> R {
        /// A checked build's report of misuse may unwind.
        struct Freeing<'a>(&'a mut Arena);
        impl Drop for Freeing<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: any pointer is valid for no bytes.
                self.0.gaps.units = unsafe { self.0.units().freeing(NonNull::dangling(), 0) };
            }
        }
        // SAFETY: the caller's promise, and `Freeing` ends it with this call.
        self.gaps.units = unsafe { self.units().freeing(block, layout.size()) };
        action(Freeing(self).0)
    }

    /// # Safety
    /// As for `resize`, inside `freeing`.
    unsafe fn resize_freed(&mut self, start: u32, old: Layout, new: Layout) -> Option<u32> {
        let units = self.units();
        let end = units.end_of(start, old);
        let (below, mut above) = self.neighbours(start, end);
        let (mut floor, mut moved) = (start, start);
        if units.place(start, above.end, new) != Some(start) {
            (floor, moved) = (below.start, units.place(below.start, above.end, new)?);
            // The contents may land on either gap's node.
            self.empty(below);
            self.empty(above);
            above.start = above.end;
            // SAFETY: both stretches lie within the block and the two unlisted gaps.
            unsafe { units.move_freed(moved, old.size().min(new.size())) };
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
        self.gaps.first_fit(from, length).unwrap_or(Gap {
            start: self.top,
            end: self.units().count(),
        })
    }

    /// The gaps that touch a block from below and from above. Either may be empty.
    fn neighbours(&self, start: u32, end: u32) -> (Gap, Gap) {
        let mut below = Gap { start, end: start };
        let mut above = self.first_fit(start, 1);
        if above.end == start {
            (below, above) = (above, self.first_fit(start + 1, 1));
        }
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

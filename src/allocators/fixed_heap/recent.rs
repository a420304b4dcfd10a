//! The last few long stretches to be freed, which are joined and cut again with no search of the tree.
//!
//! Long blocks come in too many lengths for a list each. But a program that takes several for one job
//! gets them side by side, and frees them together:
//!
//! ```text
//!                     0    5    10   15
//! in use              AAAAABBBCCCCCCC
//! free A and C        .....BBB.......    two stretches, 0..5 and 8..15
//! free B              ...............    one, 0..15
//! take D, of 6        DDDDDD.........    6..15
//! ```
//!
//! Each call looks at all the slots at once (`scans`). Nothing is written into the stretches.

use core::ops::Range;

use super::scans::{ROW_SLOTS, Row, slots_with, tightest};

const ALL: u32 = (1 << ROW_SLOTS) - 1;

/// Where an empty slot starts and ends. It is not a position.
const NOWHERE: u32 = u32::MAX;

/// It gives out only units that it was given, and each of them once.
pub(super) struct Recent {
    starts: Row,
    ends: Row,
    /// Invariant: a bit for each slot that is not empty.
    filled: u32,
    /// The slot that was last emptied to make room.
    hand: u32,
    units: u32,
}

impl Recent {
    pub(super) const EMPTY: Self = Self {
        starts: [NOWHERE; ROW_SLOTS],
        ends: [NOWHERE; ROW_SLOTS],
        filled: 0,
        hand: 0,
        units: 0,
    };

    pub(super) fn units(&self) -> u32 {
        self.units
    }

    pub(super) fn stretches(&self) -> impl Iterator<Item = Range<u32>> {
        let all = (0..ROW_SLOTS).map(|slot| self.starts[slot]..self.ends[slot]);
        all.filter(|stretch| !stretch.is_empty())
    }

    /// Cuts `length` units from the front of the shortest stretch that has them, if that start `suits`.
    #[inline(always)]
    pub(super) fn take(&mut self, length: u32, suits: impl FnOnce(u32) -> bool) -> Option<u32> {
        let slot: usize = tightest(&self.starts, &self.ends, length);
        let (start, end) = (self.starts[slot], self.ends[slot]);
        if end - start < length || !suits(start) {
            return None;
        }
        self.units -= length;
        self.starts[slot] += length;
        if end - start == length {
            self.remove(slot);
        }
        Some(start)
    }

    /// Adds a stretch that is not empty. If that needs a slot and none is free, another comes back.
    #[inline(always)]
    pub(super) fn give(&mut self, Range { start, end }: Range<u32>) -> Option<Range<u32>> {
        let (below, above) = (slots_with(&self.ends, start), slots_with(&self.starts, end));
        self.units += end - start;
        let mut displaced: Option<Range<u32>> = None;
        if (below | above | (self.filled ^ ALL)) == 0 {
            self.hand = (self.hand + 1) % ROW_SLOTS as u32;
            displaced = Some(self.remove(self.hand as usize));
        }
        // Which neighbours it has is hard to predict, so an empty slot stands in for a missing one.
        let spare: u32 = [!self.filled, below | above][usize::from(below | above != 0)];
        let [low, high] = [below, above].map(|slots| first(if slots == 0 { spare } else { slots }));
        let (start, end) = (
            start.min(self.starts[low]),
            end.max(self.ends[high].wrapping_add(1).saturating_sub(1)),
        );
        (self.starts[high], self.ends[high]) = (NOWHERE, NOWHERE);
        (self.starts[low], self.ends[low]) = (start, end);
        self.filled = self.filled & !(1 << high) | 1 << low;
        displaced
    }

    /// Takes any one stretch whole.
    pub(super) fn pop(&mut self) -> Option<Range<u32>> {
        (self.filled != 0).then(|| self.remove(first(self.filled)))
    }

    /// Takes the stretch that starts at `start`.
    pub(super) fn pop_at(&mut self, start: u32) -> Option<Range<u32>> {
        let slots: u32 = slots_with(&self.starts, start);
        (slots != 0).then(|| self.remove(first(slots)))
    }

    #[inline]
    fn remove(&mut self, slot: usize) -> Range<u32> {
        let (start, end) = (self.starts[slot], self.ends[slot]);
        (self.starts[slot], self.ends[slot]) = (NOWHERE, NOWHERE);
        self.filled &= !(1 << slot);
        self.units -= end - start;
        start..end
    }
}

#[inline(always)]
fn first(slots: u32) -> usize {
    slots.trailing_zeros() as usize % ROW_SLOTS
}

//! Freed memory that has not gone back to the arena yet, because the arena's tree is slow beside a list.
//!
//! A short block waits on the list for its length, and serves only that length. A long one joins the
//! recent stretches, from which any long length is cut. Those go back to the arena in turn: keeping
//! the longest, or keeping more, is quicker, but spreads lasting blocks all over the heap.

use core::ops::Range;

use super::lists::{Lists, SHORT};
use super::recent::Recent;
use crate::source::{Arena, Freed, Units};

/// A long request that has to search the arena's gaps brings back room for up to this many like it.
const BATCH: u32 = 8;

/// To the arena all of this is still taken. Every call is given the same arena, or its units.
pub(super) struct Idle {
    /// Invariant: the units in these two are ours alone.
    lists: Lists,
    recent: Recent,
    /// With this many blocks listed, a further one goes to the arena at once.
    most_listed: u32,
}

impl Idle {
    pub(super) const fn new(most_listed: u32) -> Self {
        Self {
            lists: Lists::EMPTY,
            recent: Recent::EMPTY,
            most_listed,
        }
    }

    /// Forgets what it holds.
    pub(super) fn clear(&mut self) {
        *self = Self::new(self.most_listed);
    }

    #[inline]
    pub(super) fn units(&self) -> u32 {
        self.lists.units() + self.recent.units()
    }

    pub(super) fn listed(&self) -> u32 {
        self.lists.blocks()
    }

    /// The listed blocks and the recent stretches.
    pub(super) fn pieces(&self) -> usize {
        self.listed() as usize + self.recent.stretches().count()
    }

    /// # Safety
    /// `units` are the arena's.
    #[inline(always)]
    pub(super) unsafe fn take_short(
        &mut self,
        units: Units,
        length: usize,
        align: usize,
    ) -> Option<u32> {
        // SAFETY: the caller's promise.
        unsafe { self.lists.pop(units, length, align) }
    }

    #[inline(always)]
    pub(super) fn take_long(&mut self, units: Units, length: usize, align: usize) -> Option<u32> {
        self.recent
            .take(if_long(length)?, |start| units.is_aligned(start, align))
    }

    /// Cuts a long block from one of the arena's gaps, and keeps what follows it as a recent stretch.
    /// The two together take at most `room` units, which is at least `length`.
    ///
    /// # Safety
    /// It is the same arena.
    #[inline]
    pub(super) unsafe fn take_with_batch(
        &mut self,
        arena: &mut Arena,
        length: usize,
        room: usize,
    ) -> Option<u32> {
        let length: u32 = if_long(length)?;
        let most: usize = room.min(length.saturating_mul(BATCH) as usize);
        let Range { start, end } = arena.take_gap(length, most as u32)?;
        if start + length < end {
            // SAFETY: it has just been taken.
            unsafe { self.give_long(arena, start + length..end) };
        }
        Some(start)
    }

    /// # Safety
    /// `block` is taken from the same arena, and is now ours. It held `freed`.
    #[inline(always)]
    pub(super) unsafe fn give(&mut self, arena: &mut Arena, block: Range<u32>, freed: Freed) {
        if (block.end - block.start).wrapping_sub(1) >= SHORT {
            // SAFETY: the caller's promise.
            unsafe { self.give_long(arena, block) };
        } else if self.listed() < self.most_listed {
            // SAFETY: the caller's promise.
            unsafe { self.lists.push(arena.units(), block, freed) };
        } else {
            // SAFETY: the caller's promise.
            unsafe { arena.free(block, freed) };
        }
    }

    /// Gives the arena the recent stretch that starts at `start`, if there is one.
    ///
    /// # Safety
    /// It is the same arena.
    pub(super) unsafe fn merge_at(&mut self, arena: &mut Arena, start: u32) {
        if let Some(stretch) = self.recent.pop_at(start) {
            // SAFETY: the invariant on `recent`.
            unsafe { arena.give(stretch) };
        }
    }

    /// Gives the arena up to `most` pieces, long ones first, until it has a gap of `length` units
    /// below its top.
    ///
    /// # Safety
    /// It is the same arena.
    #[inline(never)]
    pub(super) unsafe fn merge(&mut self, arena: &mut Arena, most: u32, length: usize) {
        let mut lists: usize = usize::MAX;
        for _ in 0..most {
            if arena.has_gap_below_top(length) {
                return;
            }
            // SAFETY: they are the arena's units.
            let listed = || unsafe { self.lists.pop_longest(arena.units(), &mut lists) };
            let Some(piece) = self.recent.pop().or_else(listed) else {
                return;
            };
            // SAFETY: the invariant on `lists`.
            unsafe { arena.give(piece) };
        }
    }

    /// Calls `visit` with every piece, and panics unless the counts agree.
    ///
    /// # Safety
    /// `units` are the arena's.
    pub(super) unsafe fn scan(&self, units: Units, mut visit: impl FnMut(Range<u32>)) {
        let recent: usize = self.recent.stretches().map(|stretch| stretch.len()).sum();
        assert!(
            recent == self.recent.units() as usize,
            "count of recent units"
        );
        self.recent.stretches().for_each(&mut visit);
        // SAFETY: the caller's promise.
        unsafe { self.lists.scan(units, visit) };
    }

    /// It does not touch `block`, where a value may still be being freed.
    ///
    /// # Safety
    /// `block` is taken from the same arena, and is now ours.
    #[inline(never)]
    unsafe fn give_long(&mut self, arena: &mut Arena, block: Range<u32>) {
        if let Some(displaced) = self.recent.give(block) {
            // SAFETY: the invariant on `recent`.
            unsafe { arena.give(displaced) };
        }
    }
}

#[inline(always)]
fn if_long(length: usize) -> Option<u32> {
    u32::try_from(length).ok().filter(|&length| length > SHORT)
}

//! An arena with idle memory in front of it, the misuse checks and the sanitizer hooks.

use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;

use super::idle::Idle;
use super::ledger::Ledger;
use crate::Stats;
use crate::fault::{CHECKED, Fault};
use crate::source::{Arena, Freed, UNIT, Units};
use crate::storage::shadow;

/// A new block on top cuts into the longest gap. So if over one part in `IDLE_SHARE` of the arena
/// is idle, that is merged first: all of `FEW_BLOCKS`, or up to `MERGE_AHEAD` of more.
const IDLE_SHARE: u32 = 32;
const FEW_BLOCKS: u32 = 1024;
const MERGE_AHEAD: u32 = 64;

/// A heap in one stretch of memory. No layout that it sees has size 0.
pub(super) struct Region {
    arena: Arena,
    /// Invariant: its memory is the arena's. In a checked build that is only what the ledger covers,
    /// so that the arena sees a second free of the rest.
    idle: Idle,
    /// The blocks in use.
    lent: u32,
    /// Invariant: it lies above the arena's top, and has the blocks in use that it covers.
    ledger: Option<Ledger>,
}

// SAFETY: the ledger and the idle memory lie in the arena, which is `Send`.
unsafe impl Send for Region {}

impl Region {
    /// A closed region, which refuses everything.
    pub(super) const fn new(most_listed: u32) -> Self {
        Self {
            arena: Arena::EMPTY,
            idle: Idle::new(most_listed),
            lent: 0,
            ledger: None,
        }
    }

    pub(super) fn close(&mut self) {
        self.idle.clear();
        (self.arena, self.lent, self.ledger) = (Arena::EMPTY, 0, None);
    }

    /// # Safety
    /// The region is closed, and the bytes are its own until it is closed again.
    pub(super) unsafe fn open(&mut self, bytes: NonNull<[u8]>) {
        shadow::hide(bytes.cast(), bytes.len());
        // SAFETY: they outlive the region.
        let units = unsafe { Units::new(bytes, true) };
        // SAFETY: the ledger uses only what is above the top, which the arena leaves alone.
        self.arena = unsafe { Arena::new(units) };
        self.ledger = None;
    }

    #[inline(always)]
    pub(super) fn contains(&self, block: NonNull<u8>) -> bool {
        self.arena.units().find(block).is_some()
    }

    /// The bytes of the blocks in use, and the idle ones.
    pub(super) fn bytes_held(&self) -> usize {
        self.arena.taken() as usize * UNIT
    }

    /// Whether a third of it would still be free with `length` more units in use.
    pub(super) fn is_roomy_with(&self, length: usize) -> bool {
        let in_use: usize = (self.arena.taken() - self.idle.units()) as usize;
        in_use + length <= self.arena.units().count() as usize / 3 * 2
    }

    pub(super) fn has_idle(&self) -> bool {
        self.idle.units() > 0
    }

    /// Takes a listed block of just this length. O(1).
    #[inline(always)]
    pub(super) fn take_short(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let (units, length) = (self.arena.units(), Units::needed(layout));
        // SAFETY: the invariant on `idle`.
        let start: u32 = unsafe { self.idle.take_short(units, length, layout.align()) }?;
        // SAFETY: it has just been taken, and has the length for this layout.
        Some(unsafe { self.lend(start, layout) })
    }

    /// Cuts a block from a recent stretch, unless it is short. O(1).
    #[inline(always)]
    pub(super) fn take_long(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let length: usize = Units::needed(layout);
        let start: u32 = self
            .idle
            .take_long(self.arena.units(), length, layout.align())?;
        // SAFETY: it has just been taken, and has the length for this layout.
        Some(unsafe { self.lend(start, layout) })
    }

    /// Cuts a new block from the arena, with the `margin` of `Arena::take`. It comes to hold at most
    /// `room` units more.
    #[inline]
    pub(super) fn carve(
        &mut self,
        layout: Layout,
        margin: u32,
        room: usize,
    ) -> Option<NonNull<u8>> {
        let length: usize = Some(Units::needed(layout)).filter(|&length| length <= room)?;
        if self.has_idle() && self.lent == 0 {
            self.idle.clear();
            // SAFETY: no block is in use, so all the units are free for a new arena.
            self.arena = unsafe { Arena::new(self.arena.units()) };
        }
        let idle = self.idle.units() > self.arena.units().count() / IDLE_SHARE;
        if idle && !self.arena.has_gap_below_top(length) {
            let (most, enough) = match self.idle.listed() {
                ..=FEW_BLOCKS => (u32::MAX, usize::MAX),
                _ => (MERGE_AHEAD, length),
            };
            // SAFETY: the invariant on `idle`.
            unsafe { self.idle.merge(&mut self.arena, most, enough) };
        }
        let top = self.arena.top();
        if CHECKED && self.ledger_for(top).is_none() {
            // SAFETY: `lend` drops it as soon as the top passes its first unit.
            self.ledger = Some(unsafe { Ledger::new(self.arena.units(), top) });
        }
        let batches: bool =
            margin == 0 && layout.align() <= UNIT && (!CHECKED || self.ledger_for(0).is_some());
        // SAFETY: the invariant on `idle`.
        let batched =
            batches.then(|| unsafe { self.idle.take_with_batch(&mut self.arena, length, room) });
        let start: u32 = batched
            .flatten()
            .or_else(|| self.arena.take(layout, margin))?;
        // SAFETY: it has just been taken for this layout.
        Some(unsafe { self.lend(start, layout) })
    }

    /// # Safety
    /// `block` came from this region with this `layout`, and is not used again.
    #[inline(always)]
    pub(super) unsafe fn give(&mut self, block: NonNull<u8>, layout: Layout) {
        let (start, end) = self.take_back(block, layout);
        shadow::hide(block, self.arena.units().bytes(start, end));
        // SAFETY: the caller's promise.
        let freed: Freed = unsafe { Freed::new(block, layout.size()) };
        if !CHECKED || self.ledger_for(start).is_some() {
            // SAFETY: it is a block of the arena, which its user has given up.
            unsafe { self.idle.give(&mut self.arena, start..end, freed) };
        } else {
            // SAFETY: likewise.
            unsafe { self.arena.free(start..end, freed) };
        }
    }

    /// Resizes a block as `Arena::resize` does, or leaves it as it was.
    ///
    /// # Safety
    /// `block` came from this region with the layout `old`. On success it is not used again.
    pub(super) unsafe fn resize(
        &mut self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
        may_slide: bool,
    ) -> Option<NonNull<u8>> {
        let units = self.arena.units();
        let (start, end) = self.take_back(block, old);
        let moved =
            if units.place(start, end, new) == Some(start) && units.end_of(start, new) == end {
                Some(start)
            } else {
                // SAFETY: the caller's promise.
                let freed: Freed = unsafe { Freed::new(block, old.size()) };
                // SAFETY: the invariant on `idle`.
                unsafe { self.idle.merge_at(&mut self.arena, end) };
                // SAFETY: the caller's promise.
                unsafe { self.arena.resize(start, freed, old, new, may_slide) }
            };
        let Some(moved) = moved else {
            // SAFETY: it is as it was.
            unsafe { self.lend(start, old) };
            return None;
        };
        shadow::hide(block, units.bytes(start, end));
        // SAFETY: it has just been placed for this layout.
        Some(unsafe { self.lend(moved, new) })
    }

    /// Merges the idle memory into the gaps, and returns whether there was any.
    pub(super) fn merge_idle(&mut self) -> bool {
        let had_idle = self.has_idle();
        // SAFETY: the invariant on `idle`.
        unsafe { self.idle.merge(&mut self.arena, u32::MAX, usize::MAX) };
        had_idle
    }

    /// Each block counts as one with a single chunk.
    pub(super) fn stats(&self) -> Stats {
        let blocks: usize = self.lent as usize + self.idle.pieces();
        Stats {
            blocks,
            capacity: blocks,
            in_use: self.lent as usize,
            bytes_in_use: self.bytes_held() - self.idle.units() as usize * UNIT,
            bytes_held: self.bytes_held(),
            ..Stats::default()
        }
    }

    pub(super) fn validate(&self) {
        self.arena.validate();
        let check =
            |Range { start, end }| assert!(!self.arena.is_any_free(start, end), "an idle gap");
        // SAFETY: the invariant on `idle`.
        unsafe { self.idle.scan(self.arena.units(), check) };
    }

    /// Records that a block is in use.
    ///
    /// # Safety
    /// A block of the arena that fits `layout`, and is not idle, starts at `start`.
    #[inline(always)]
    unsafe fn lend(&mut self, start: u32, layout: Layout) -> NonNull<u8> {
        self.lent += 1;
        if let Some(ledger) = self.ledger.as_mut().filter(|_| CHECKED) {
            if self.arena.top() <= ledger.first() {
                ledger.toggle(start, self.arena.units().end_of(start, layout));
            } else {
                self.ledger = None;
                self.merge_idle();
            }
        }
        // SAFETY: a block starts inside the arena.
        let block = unsafe { self.arena.units().pointer(start) };
        shadow::reveal(block, layout.size());
        block
    }

    /// Records that a block is no longer in use, and returns its units.
    #[inline(always)]
    fn take_back(&mut self, block: NonNull<u8>, layout: Layout) -> (u32, u32) {
        let units = self.arena.units();
        let address = block.addr().get();
        let start = units
            .find(block)
            .unwrap_or_else(|| Fault::Foreign.report(address));
        let end = units.end_of(start, layout);
        if CHECKED {
            if let Some(fault) = self.fault_in(address, start, end) {
                fault.report(address);
            }
            if let Some(ledger) = &mut self.ledger {
                ledger.toggle(start, end);
            }
        }
        self.lent -= 1;
        (start, end)
    }

    fn ledger_for(&self, start: u32) -> Option<&Ledger> {
        self.ledger.as_ref().filter(|ledger| ledger.covers(start))
    }

    /// What is wrong with freeing `start..end` through `address`.
    fn fault_in(&self, address: usize, start: u32, end: u32) -> Option<Fault> {
        if address % UNIT != 0 {
            return Some(Fault::Interior);
        }
        match self.ledger_for(start) {
            Some(ledger) if ledger.is_start(start) => {
                (!ledger.ends_at(start, end)).then_some(Fault::Foreign)
            }
            Some(_) => {
                let mut free = self.arena.is_any_free(start, start + 1);
                let note = |piece: Range<u32>| free |= piece.contains(&start);
                // SAFETY: the invariant on `idle`.
                unsafe { self.idle.scan(self.arena.units(), note) };
                Some(if free {
                    Fault::DoubleFree
                } else {
                    Fault::Interior
                })
            }
            None => self
                .arena
                .is_any_free(start, end)
                .then_some(Fault::DoubleFree),
        }
    }
}

//! An arena with lists in front of it, the misuse checks and the sanitizer hooks.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::ledger::Ledger;
use super::lists::Lists;
use crate::Stats;
use crate::fault::{CHECKED, Fault};
use crate::source::{Arena, UNIT, Units};
use crate::storage::shadow;

/// A new block on top cuts into the longest gap. So if the lists hold over one part in `IDLE_SHARE`
/// of the arena, they are merged first: all of `FEW_BLOCKS`, or up to `MERGE_AHEAD` of more.
const IDLE_SHARE: u32 = 32;
const FEW_BLOCKS: u32 = 1024;
const MERGE_AHEAD: u32 = 64;

/// A heap in one stretch of memory. No layout that it sees has size 0.
pub(super) struct Region {
    arena: Arena,
    /// Invariant: the listed blocks are the arena's. A checked build lists only what the ledger
    /// covers, so that the arena sees a second free of the rest.
    lists: Lists,
    /// Invariant: it lies above the arena's top, and has the blocks in use that it covers.
    ledger: Option<Ledger>,
}

// SAFETY: the ledger and the lists lie in the arena, which is `Send`.
unsafe impl Send for Region {}

impl Region {
    pub(super) const EMPTY: Self = Self {
        arena: Arena::EMPTY,
        lists: Lists::EMPTY,
        ledger: None,
    };

    /// # Safety
    /// The region is `EMPTY`, and the bytes are its own for as long as it is used.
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

    /// The bytes of the blocks in use or listed.
    pub(super) fn bytes_held(&self) -> usize {
        self.arena.taken() as usize * UNIT
    }

    pub(super) fn has_listed(&self) -> bool {
        self.lists.blocks() > 0
    }

    /// Takes a listed block. O(1).
    #[inline(always)]
    pub(super) fn take_listed(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let length = u32::try_from(Units::needed(layout)).ok()?;
        // SAFETY: the invariant on `lists`.
        let start = unsafe { self.lists.pop(self.arena.units(), length, layout.align()) }?;
        // SAFETY: it has just been taken, and has the length for this layout.
        Some(unsafe { self.lend(start, layout) })
    }

    /// Cuts a new block from the arena.
    #[inline]
    pub(super) fn carve(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        if self.has_listed() && self.lists.blocks() == self.arena.blocks() {
            self.lists = Lists::EMPTY;
            // SAFETY: no block is in use, so all the units are free for a new arena.
            self.arena = unsafe { Arena::new(self.arena.units()) };
        }
        let length = Units::needed(layout);
        // SAFETY: the invariant on `lists`.
        unsafe { self.lists.evict(&mut self.arena, length as u32) };
        let idle = self.lists.units() > self.arena.units().count() / IDLE_SHARE;
        if idle && !self.arena.has_gap_below_top(length) {
            let (most, enough) = match self.lists.blocks() {
                ..=FEW_BLOCKS => (u32::MAX, usize::MAX),
                _ => (MERGE_AHEAD, length),
            };
            // SAFETY: the invariant on `lists`.
            unsafe { self.lists.merge(&mut self.arena, most, enough) };
        }
        let top = self.arena.top();
        if CHECKED && self.ledger_for(top).is_none() {
            // SAFETY: `lend` drops it as soon as the top passes its first unit.
            self.ledger = Some(unsafe { Ledger::new(self.arena.units(), top) });
        }
        let start = self.arena.take(layout)?;
        // SAFETY: it has just been taken for this layout.
        Some(unsafe { self.lend(start, layout) })
    }

    /// Lists a block, or merges it at once if `most_listed` are waiting already.
    ///
    /// # Safety
    /// `block` came from this region with this `layout`, and is not used again.
    #[inline(always)]
    pub(super) unsafe fn give(&mut self, block: NonNull<u8>, layout: Layout, most_listed: u32) {
        let (start, end) = self.take_back(block, layout);
        shadow::hide(block, self.arena.units().bytes(start, end));
        if self.lists.blocks() < most_listed && (!CHECKED || self.ledger_for(start).is_some()) {
            // SAFETY: the caller's promise.
            let units: Units = unsafe { self.arena.units().freeing(block, layout.size()) };
            // SAFETY: it is a block of the arena, which its user has given up.
            unsafe { self.lists.push(units, start, end) };
        } else {
            // SAFETY: likewise.
            unsafe { self.arena.free(start, block, layout) };
        }
    }

    /// Resizes a block with the gaps next to it, or leaves it as it was.
    ///
    /// # Safety
    /// `block` came from this region with the layout `old`. On success it is not used again.
    pub(super) unsafe fn resize(
        &mut self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Option<NonNull<u8>> {
        let units = self.arena.units();
        let (start, end) = self.take_back(block, old);
        let moved =
            if units.place(start, end, new) == Some(start) && units.end_of(start, new) == end {
                Some(start)
            } else {
                // SAFETY: the caller's promise.
                unsafe { self.arena.resize(start, block, old, new) }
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

    /// Merges the listed blocks into the gaps, and returns whether there were any.
    pub(super) fn empty_lists(&mut self) -> bool {
        let had_listed = self.has_listed();
        // SAFETY: the invariant on `lists`.
        unsafe { self.lists.merge(&mut self.arena, u32::MAX, usize::MAX) };
        had_listed
    }

    /// Each block counts as one with a single chunk.
    pub(super) fn stats(&self) -> Stats {
        let blocks = self.arena.blocks() as usize;
        Stats {
            blocks,
            capacity: blocks,
            in_use: blocks - self.lists.blocks() as usize,
            bytes_in_use: self.bytes_held() - self.lists.units() as usize * UNIT,
            bytes_held: self.bytes_held(),
            ..Stats::default()
        }
    }

    pub(super) fn validate(&self) {
        self.arena.validate();
        let check = |start, end| assert!(!self.arena.is_any_free(start, end), "a listed gap");
        // SAFETY: the invariant on `lists`.
        unsafe { self.lists.scan(self.arena.units(), check) };
    }

    /// Records that a block is in use.
    ///
    /// # Safety
    /// A block of the arena that fits `layout`, and is not listed, starts at `start`.
    #[inline(always)]
    unsafe fn lend(&mut self, start: u32, layout: Layout) -> NonNull<u8> {
        if let Some(ledger) = self.ledger.as_mut().filter(|_| CHECKED) {
            if self.arena.top() <= ledger.first() {
                ledger.toggle(start, self.arena.units().end_of(start, layout));
            } else {
                self.ledger = None;
                self.empty_lists();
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
                let note = |first, end| free |= (first..end).contains(&start);
                // SAFETY: the invariant on `lists`.
                unsafe { self.lists.scan(self.arena.units(), note) };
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

//! Freed blocks that wait, unmerged, for the next request of their length.

use crate::fault::{CHECKED, Fault};
use crate::source::{Arena, Units};

/// Each length up to this many units has a list of its own.
const SHORT: u32 = 32;
/// Longer blocks share this many lists, by a hash of their length.
const SHARED: u32 = 64;

const SCRAMBLE: u64 = 0x9E37_79B9_7F4A_7C15;
const UNSCRAMBLE: u64 = 0xF1DE_83E1_9937_733D;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

/// The first unit of a listed block.
#[derive(Clone, Copy)]
struct Entry {
    /// One more than where the next block starts, or 0.
    next: u32,
    length: u32,
}

/// To the arena a listed block is still taken. Every call is given the same arena, or its units.
pub(super) struct Lists {
    /// Invariant: like `Entry::next`. Each listed block is the lists', and starts with an `Entry`.
    heads: [u32; (SHORT + SHARED) as usize],
    blocks: u32,
    units: u32,
}

#[inline(always)]
fn list_for(length: u32) -> usize {
    let hash = length.wrapping_mul(0x9E37_79B9) >> (u32::BITS - SHARED.ilog2());
    // With no branch, which a mix of short and long requests would mispredict.
    let mask = u32::from(length > SHORT).wrapping_neg();
    (length.wrapping_sub(1).min(SHORT) + (hash & mask)) as usize
}

/// Checked builds scramble an entry, so that whatever overwrites one reads back as nonsense.
#[inline(always)]
fn scrambled([low, high]: [u32; 2], factor: u64) -> [u32; 2] {
    if !CHECKED {
        return [low, high];
    }
    let product = (u64::from(high) << 32 | u64::from(low)).wrapping_mul(factor);
    [product as u32, (product >> 32) as u32]
}

impl Lists {
    pub(super) const EMPTY: Self = Self {
        heads: [0; (SHORT + SHARED) as usize],
        blocks: 0,
        units: 0,
    };

    pub(super) fn blocks(&self) -> u32 {
        self.blocks
    }

    pub(super) fn units(&self) -> u32 {
        self.units
    }

    /// Takes the newest block of a list, if it has this length and alignment.
    ///
    /// # Safety
    /// `units` are those of the listed blocks.
    #[inline(always)]
    pub(super) unsafe fn pop(&mut self, units: Units, length: u32, align: usize) -> Option<u32> {
        let list = list_for(length);
        let start = self.heads[list].checked_sub(1)?;
        // SAFETY: it is listed.
        let entry = unsafe { read(units, start) };
        if entry.length != length || units.address(start) & (align - 1) != 0 {
            return None;
        }
        self.unlink(list, entry);
        Some(start)
    }

    /// # Safety
    /// `start..end` is a block in `units`, as all listed ones are. They are freeing it, and it is
    /// now the lists'.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, units: Units, start: u32, end: u32) {
        let length = end - start;
        let head = &mut self.heads[list_for(length)];
        // SAFETY: the block is ours now.
        unsafe { units.store_first(start, scrambled([*head, length], SCRAMBLE)) };
        *head = start + 1;
        self.blocks += 1;
        self.units += length;
    }

    /// Gives the arena the block, if any, that kept `pop` from finding one of this length.
    ///
    /// # Safety
    /// The listed blocks are this arena's.
    #[inline]
    pub(super) unsafe fn evict(&mut self, arena: &mut Arena, length: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.give_first(arena, list_for(length)) };
    }

    /// Gives the arena up to `most` blocks, long ones first, until it has a gap of `length` units
    /// below its top.
    ///
    /// # Safety
    /// The listed blocks are this arena's.
    #[inline(never)]
    pub(super) unsafe fn merge(&mut self, arena: &mut Arena, most: u32, length: usize) {
        let kept = self.blocks.saturating_sub(most);
        let mut lists = self.heads.len();
        while lists > 0 && self.blocks > kept && !arena.has_gap_below_top(length) {
            // SAFETY: the caller's promise.
            lists -= usize::from(!unsafe { self.give_first(arena, lists - 1) });
        }
    }

    /// Calls `visit` with the start and end of every block, and panics unless the counts agree.
    ///
    /// # Safety
    /// `units` are those of the listed blocks.
    pub(super) unsafe fn scan(&self, units: Units, mut visit: impl FnMut(u32, u32)) {
        let (mut blocks, mut total) = (0, 0);
        for (list, &head) in self.heads.iter().enumerate() {
            let mut next = head;
            while let Some(start) = next.checked_sub(1) {
                // SAFETY: it is listed.
                let entry = unsafe { read(units, start) };
                assert!(
                    blocks < self.blocks && list_for(entry.length) == list,
                    "list of blocks"
                );
                visit(start, start + entry.length);
                (next, blocks, total) = (entry.next, blocks + 1, total + entry.length);
            }
        }
        assert!(
            (blocks, total) == (self.blocks, self.units),
            "count of listed blocks"
        );
    }

    /// # Safety
    /// The listed blocks are this arena's.
    #[inline]
    unsafe fn give_first(&mut self, arena: &mut Arena, list: usize) -> bool {
        let Some(start) = self.heads[list].checked_sub(1) else {
            return false;
        };
        // SAFETY: it is listed.
        let entry = unsafe { read(arena.units(), start) };
        self.unlink(list, entry);
        // SAFETY: by the invariant on `heads`, it was ours alone.
        unsafe { arena.give(start, start + entry.length) };
        true
    }

    #[inline(always)]
    fn unlink(&mut self, list: usize, first: Entry) {
        self.heads[list] = first.next;
        self.blocks -= 1;
        self.units -= first.length;
    }
}

/// # Safety
/// A listed block starts at `start`.
#[inline(always)]
unsafe fn read(units: Units, start: u32) -> Entry {
    // SAFETY: by the invariant on `heads`, `push` has filled it.
    let [next, length] = scrambled(unsafe { units.load(start) }, UNSCRAMBLE);
    if CHECKED && (next > units.count() || !(1..=units.count() - start).contains(&length)) {
        Fault::LinkOverwritten.report(units.address(start));
    }
    Entry { next, length }
}

//! Short freed blocks that wait, unmerged, for the next request of their length.

use core::ops::Range;

use crate::fault::{CHECKED, Fault};
use crate::source::{Freed, Units};

/// Each length up to this many units has a list of its own.
pub(super) const SHORT: u32 = 48;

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

/// Every call is given the same units.
pub(super) struct Lists {
    /// Invariant: like `Entry::next`. Each listed block is the lists', and starts with an `Entry`.
    heads: [u32; SHORT as usize],
    blocks: u32,
    units: u32,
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
        heads: [0; SHORT as usize],
        blocks: 0,
        units: 0,
    };

    pub(super) fn blocks(&self) -> u32 {
        self.blocks
    }

    pub(super) fn units(&self) -> u32 {
        self.units
    }

    /// Takes the newest block of a length, if that is short and the block has this alignment.
    ///
    /// # Safety
    /// `units` are those of the listed blocks.
    #[inline(always)]
    pub(super) unsafe fn pop(&mut self, units: Units, length: usize, align: usize) -> Option<u32> {
        let list: usize = length.wrapping_sub(1);
        let start: u32 = self.heads.get(list)?.checked_sub(1)?;
        if !units.is_aligned(start, align) {
            return None;
        }
        // SAFETY: it is listed.
        self.heads[list] = unsafe { read(units, start) }.next;
        self.blocks -= 1;
        self.units -= length as u32;
        Some(start)
    }

    /// Takes a block from the last list that has one among the first `lists`, and lowers that to it.
    ///
    /// # Safety
    /// `units` are those of the listed blocks.
    #[inline]
    pub(super) unsafe fn pop_longest(
        &mut self,
        units: Units,
        lists: &mut usize,
    ) -> Option<Range<u32>> {
        *lists = 1 + self
            .heads
            .iter()
            .take(*lists)
            .rposition(|&head| head != 0)?;
        let length: usize = *lists;
        // SAFETY: the caller's promise.
        let start: u32 = unsafe { self.pop(units, length, 1) }?;
        Some(start..start + length as u32)
    }

    /// # Safety
    /// `block` is short, is in `units` as all listed ones are, and is now the lists'. It held `freed`.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, units: Units, block: Range<u32>, freed: Freed) {
        let length: u32 = block.end - block.start;
        let head: &mut u32 = &mut self.heads[length.wrapping_sub(1) as usize];
        let entry: [u32; 2] = scrambled([*head, length], SCRAMBLE);
        *head = block.start + 1;
        self.blocks += 1;
        self.units += length;
        // SAFETY: the block is ours now.
        unsafe { freed.store_first(units, block.start, entry) };
    }

    /// Calls `visit` with every block, and panics unless the counts agree.
    ///
    /// # Safety
    /// `units` are those of the listed blocks.
    pub(super) unsafe fn scan(&self, units: Units, mut visit: impl FnMut(Range<u32>)) {
        let (mut blocks, mut total) = (0, 0);
        for (list, &head) in self.heads.iter().enumerate() {
            let mut next = head;
            while let Some(start) = next.checked_sub(1) {
                // SAFETY: it is listed.
                let entry = unsafe { read(units, start) };
                assert!(
                    blocks < self.blocks && entry.length as usize == list + 1,
                    "list of blocks"
                );
                visit(start..start + entry.length);
                (next, blocks, total) = (entry.next, blocks + 1, total + entry.length);
            }
        }
        assert!(
            (blocks, total) == (self.blocks, self.units),
            "count of listed blocks"
        );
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

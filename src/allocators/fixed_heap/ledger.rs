//! Where the blocks in use start and end, which checked builds hold every free against.
//!
//! The ledger takes no memory from the user. It lies in the last units of the arena, which first fit
//! reaches last, and is given up when a block does. Its successor knows nothing of the blocks that
//! are there already, so it covers only what starts above them.

use crate::source::{UNIT, Units};

/// Each unit has a bit for "a block starts here" and one for "a block ends here".
const UNITS_A_WORD: u32 = (UNIT * 8 / 2) as u32;
const STARTS: usize = 0;
const ENDS: usize = 1;

/// How far it looks for a block's end, so that a long block costs no more than a short one.
const WORDS_SEARCHED: u32 = 16;

pub(super) struct Ledger {
    /// Invariant: the units from `first` on are the ledger's.
    units: Units,
    first: u32,
    /// Invariant: this many of them are filled. The rest are cleared when they are first needed.
    filled: u32,
    /// The unit that the first bit stands for.
    floor: u32,
}

impl Ledger {
    /// A ledger for the blocks that will start at or above `floor`.
    ///
    /// # Safety
    /// `floor` is at most the count. Nothing else uses the units from `first()` on, which is not
    /// below it, unless the ledger is never called again.
    pub(super) unsafe fn new(units: Units, floor: u32) -> Self {
        Self {
            units,
            first: units.count() - (units.count() - floor).div_ceil(UNITS_A_WORD),
            filled: 0,
            floor,
        }
    }

    pub(super) fn first(&self) -> u32 {
        self.first
    }

    pub(super) fn covers(&self, start: u32) -> bool {
        start >= self.floor
    }

    /// Enters the block `start..end` if it is not in the ledger, and else strikes it out. One that
    /// it does not cover is left out.
    pub(super) fn toggle(&mut self, start: u32, end: u32) {
        if !self.covers(start) {
            return;
        }
        assert!(start < end && end <= self.first);
        let (start, last) = (start - self.floor, end - 1 - self.floor);
        while self.filled <= last / UNITS_A_WORD {
            // SAFETY: there is a word for every unit from `floor` to `first`.
            unsafe { self.units.store(self.first + self.filled, [0; 2]) };
            self.filled += 1;
        }
        for (half, bit) in [(STARTS, start), (ENDS, last)] {
            let mut word = self.word(bit);
            word[half] ^= 1 << (bit % UNITS_A_WORD);
            // SAFETY: it is one of those just filled.
            unsafe { self.units.store(self.first + bit / UNITS_A_WORD, word) };
        }
    }

    /// Whether a block starts at a unit that it covers.
    pub(super) fn is_start(&self, unit: u32) -> bool {
        self.bits_from(unit - self.floor, STARTS) & 1 == 1
    }

    /// Whether the block that starts at `start` ends at `end`. For a long one, the end of a later
    /// block passes too.
    pub(super) fn ends_at(&self, start: u32, end: u32) -> bool {
        let (mut bit, last) = (start - self.floor, end - 1 - self.floor);
        for _ in 0..WORDS_SEARCHED {
            match self.bits_from(bit, ENDS) {
                0 => bit = (bit + 1).next_multiple_of(UNITS_A_WORD),
                ends => return bit + ends.trailing_zeros() == last,
            }
        }
        self.bits_from(last, ENDS) & 1 == 1
    }

    fn bits_from(&self, bit: u32, half: usize) -> u32 {
        self.word(bit)[half] >> (bit % UNITS_A_WORD)
    }

    fn word(&self, bit: u32) -> [u32; 2] {
        if bit / UNITS_A_WORD >= self.filled {
            return [0; 2];
        }
        // SAFETY: the invariant on `filled`.
        unsafe { self.units.load(self.first + bit / UNITS_A_WORD) }
    }
}

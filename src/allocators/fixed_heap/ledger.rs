//! Where the blocks in use start and end, which checked builds hold every free against.
//!
//! The ledger takes no memory from the user. It lies in the last units of the arena, which first fit
//! reaches last, and is given up when a block does.

use crate::source::{UNIT, Units};

/// Each unit has a bit for "a block starts here" and one for "a block ends here".
const UNITS_A_WORD: u32 = (UNIT * 8 / 2) as u32;

pub(super) struct Ledger {
    /// Invariant: the units from `first` on are the ledger's.
    units: Units,
    first: u32,
    /// Invariant: this many of them are filled. The rest are cleared when they are first needed.
    filled: u32,
}

impl Ledger {
    /// # Safety
    /// Nothing else uses the units from `first()` on, unless the ledger is never called again.
    pub(super) unsafe fn new(units: Units) -> Self {
        Self {
            units,
            first: units.count() - units.count().div_ceil(UNITS_A_WORD),
            filled: 0,
        }
    }

    pub(super) fn first(&self) -> u32 {
        self.first
    }

    /// Enters the block `start..end` if it is not in the ledger, and else strikes it out.
    pub(super) fn toggle(&mut self, start: u32, end: u32) {
        assert!(start < end && end <= self.first);
        while self.filled <= (end - 1) / UNITS_A_WORD {
            // SAFETY: there is a word for every unit below `first`.
            unsafe { self.units.store(self.first + self.filled, [0; 2]) };
            self.filled += 1;
        }
        for (half, unit) in [start, end - 1].into_iter().enumerate() {
            let mut word = self.word(unit);
            word[half] ^= 1 << (unit % UNITS_A_WORD);
            // SAFETY: it is one of those just filled.
            unsafe { self.units.store(self.first + unit / UNITS_A_WORD, word) };
        }
    }

    pub(super) fn is_start(&self, unit: u32) -> bool {
        self.word(unit)[0] >> (unit % UNITS_A_WORD) & 1 == 1
    }

    pub(super) fn is_end(&self, end: u32) -> bool {
        self.word(end - 1)[1] >> ((end - 1) % UNITS_A_WORD) & 1 == 1
    }

    fn word(&self, unit: u32) -> [u32; 2] {
        if unit / UNITS_A_WORD >= self.filled {
            return [0; 2];
        }
        // SAFETY: the invariant on `filled`.
        unsafe { self.units.load(self.first + unit / UNITS_A_WORD) }
    }
}

//! One bit for each unit, set when it is free.

use core::cell::Cell;
use core::ops::Range;

pub(crate) type Word = u64;

pub(crate) const BITS: usize = Word::BITS as usize;

/// A view of a bitmap that finds either end of a stretch of set bits in logarithmic time.
///
/// It does so through a smaller bitmap of the same kind, with a bit for each word known to be full.
/// A scan sets that bit when it first crosses the word, so setting bits costs nothing extra.
#[derive(Clone, Copy)]
pub(crate) struct Bitmap<'a> {
    /// This level's words, then those of the levels above. Invariant: the last word of a level is
    /// never full, so every scan upwards ends, and a set bit in the next level stands for a full
    /// word.
    levels: &'a [Cell<Word>],
    /// The number of words in this level.
    len: usize,
}

impl<'a> Bitmap<'a> {
    /// The words in all the levels of a bitmap of `bits` bits.
    #[inline]
    pub(super) const fn all_words_for(bits: usize) -> usize {
        let mut words: usize = bits / BITS + 1;
        let mut total: usize = words;
        while words > 1 {
            words = words.div_ceil(BITS);
            total += words;
        }
        total
    }

    #[inline]
    pub(crate) fn new(levels: &'a [Cell<Word>], bits: usize) -> Self {
        Self {
            levels,
            len: bits / BITS + 1,
        }
    }

    /// The level above. There is one whenever a word can be full.
    #[inline]
    fn full_words(self) -> Self {
        Self {
            levels: &self.levels[self.len..],
            len: self.len.div_ceil(BITS),
        }
    }

    /// The word at `index`. Outside all the levels it is 0. Just past this level it is arbitrary,
    /// which a stretch of set bits never reaches.
    #[inline]
    pub(crate) fn word(self, index: usize) -> Word {
        self.levels.get(index).map_or(0, Cell::get)
    }

    #[inline]
    pub(crate) fn is_set(self, bit: usize) -> bool {
        self.word(bit / BITS) >> (bit % BITS) & 1 == 1
    }

    pub(crate) fn count(self) -> usize {
        self.levels[..self.len]
            .iter()
            .map(|word| word.get().count_ones() as usize)
            .sum()
    }

    /// How many of `bits`, which are not empty, are set.
    pub(crate) fn count_among(self, bits: Range<usize>) -> usize {
        let ones = |word: Word| word.count_ones() as usize;
        let below = |bit: usize| ones(self.word(bit / BITS) & !(Word::MAX << (bit % BITS)));
        let whole = (bits.start / BITS..bits.end / BITS).map(|index| ones(self.word(index)));
        whole.sum::<usize>() + below(bits.end) - below(bits.start)
    }

    #[inline]
    pub(crate) fn set_one(self, bit: usize) {
        let word: &Cell<Word> = &self.levels[bit / BITS];
        word.set(word.get() | 1 << (bit % BITS));
    }

    /// Sets a range that is not empty.
    #[inline]
    pub(crate) fn set(self, bits: Range<usize>) {
        self.update(bits, |word, mask| word.set(word.get() | mask), Word::MAX);
    }

    /// Clears a range that is not empty.
    #[inline(always)]
    pub(crate) fn clear(self, bits: Range<usize>) {
        let words: Range<usize> = bits.start / BITS..(bits.end - 1) / BITS + 1;
        let mut was_full: bool = words.len() > 2;
        self.update(
            bits,
            |word, mask| was_full |= word.replace(word.get() & !mask) == Word::MAX,
            0,
        );
        if was_full {
            Self::forget_full(self.levels, self.len, words);
        }
    }

    /// Records that `words` are no longer full. It takes the fields of `self` one by one, so that the
    /// caller can keep them in registers.
    #[inline(never)]
    fn forget_full(levels: &'a [Cell<Word>], len: usize, words: Range<usize>) {
        Self { levels, len }.full_words().clear(words);
    }

    /// Calls `change` with the first and last word that `bits` touches and the part of each that
    /// they cover, and sets the words between to `whole`.
    #[inline(always)]
    fn update(self, bits: Range<usize>, mut change: impl FnMut(&Cell<Word>, Word), whole: Word) {
        let (first, last): (usize, usize) = (bits.start / BITS, (bits.end - 1) / BITS);
        let from: Word = Word::MAX << (bits.start % BITS);
        let up_to: Word = Word::MAX >> (bits.end.wrapping_neg() % BITS);
        if first == last {
            return change(&self.levels[first], from & up_to);
        }
        change(&self.levels[first], from);
        change(&self.levels[last], up_to);
        self.levels[first + 1..last]
            .iter()
            .for_each(|word| word.set(whole));
    }

    /// The first word among `words` that is not full.
    #[inline]
    pub(crate) fn first_partial(self, words: Range<usize>) -> Option<usize> {
        let rest: &[Cell<Word>] = &self.levels[words.start..words.end.min(self.len)];
        rest.iter()
            .position(|word| word.get() != Word::MAX)
            .map(|index| words.start + index)
    }

    /// How many bits are set in a row from `bit` upwards, counting no further than `BITS`.
    #[inline]
    pub(crate) fn ones_from(self, bit: usize) -> usize {
        (self.pair(bit / BITS, bit % BITS)).trailing_ones() as usize
    }

    /// How many bits are set in a row just below `bit`, counting no further than `BITS`.
    #[inline]
    pub(crate) fn ones_below(self, bit: usize) -> usize {
        self.pair((bit / BITS).wrapping_sub(1), bit % BITS)
            .leading_ones() as usize
    }

    /// The `BITS` bits that begin `shift` bits into word `index`.
    #[inline]
    fn pair(self, index: usize, shift: usize) -> Word {
        ((u128::from(self.word(index.wrapping_add(1))) << BITS | u128::from(self.word(index)))
            >> shift) as Word
    }

    /// The first clear bit at or above `bit`. Amortised O(log).
    pub(crate) fn stretch_end(self, bit: usize) -> usize {
        let mut index: usize = bit / BITS;
        let clear: Word = !self.word(index) >> (bit % BITS);
        if clear != 0 {
            return bit + clear.trailing_zeros() as usize;
        }
        let full: Self = self.full_words();
        loop {
            index = full.stretch_end(index + 1);
            match self.word(index) {
                Word::MAX => full.set_one(index),
                word => return index * BITS + word.trailing_ones() as usize,
            }
        }
    }

    /// The lowest bit from which all are set up to, but not counting, `bit`. Amortised O(log).
    pub(crate) fn stretch_start(self, bit: usize) -> usize {
        let mut index: usize = bit / BITS;
        let clear: Word = !self.word(index) & !(Word::MAX << (bit % BITS));
        if clear != 0 {
            return (index + 1) * BITS - clear.leading_zeros() as usize;
        }
        while index > 0 {
            index = self.full_words().stretch_start(index);
            let Some(below) = index.checked_sub(1) else {
                break;
            };
            match self.word(below) {
                Word::MAX => self.full_words().set_one(below),
                word => return index * BITS - word.leading_ones() as usize,
            }
            index = below;
        }
        0
    }

    /// Panics unless the invariant on `levels` holds.
    pub(crate) fn validate(self) {
        assert_ne!(self.word(self.len - 1), Word::MAX, "last bitmap word");
        if self.len > 1 {
            let full: Self = self.full_words();
            let mut known_full = (0..self.len).filter(|&index| full.is_set(index));
            assert!(
                known_full.all(|index| self.word(index) == Word::MAX),
                "full words"
            );
            full.validate();
        }
    }

    /// The first set bit among `bits`. O(the distance to it, in words).
    pub(crate) fn first_set(self, bits: Range<usize>) -> Option<usize> {
        let mut mask: Word = Word::MAX << (bits.start % BITS);
        let found: Option<usize> = (bits.start / BITS..bits.end.div_ceil(BITS)).find_map(|index| {
            let word: Word = self.word(index) & core::mem::replace(&mut mask, Word::MAX);
            (word != 0).then(|| index * BITS + word.trailing_zeros() as usize)
        });
        found.filter(|&bit| bit < bits.end)
    }
}

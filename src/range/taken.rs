//! The units that the user holds.

use alloc::vec::Vec;
use core::num::NonZero;
use core::ops::Range;

use super::table::filled;
use crate::index::{BITS, Word};

/// A set of units, in which a range of up to 4,096 is added or removed in a fixed number of steps.
///
/// A range has a bit for each unit in its first and last word, and one for each word between.
/// Ranges passed in are not empty. Both tables have a spare word, for `flip_window`.
#[derive(Clone)]
pub(super) struct Taken {
    units: Vec<Word>,
    /// Invariant: where a bit is set, that word of `units` is 0 and stands for a full one.
    whole_words: Vec<Word>,
}

impl Taken {
    pub(super) fn new(units: usize) -> Option<Self> {
        Some(Self {
            units: filled(0, units / BITS + 2)?,
            whole_words: filled(0, units / BITS / BITS + 2)?,
        })
    }

    pub(super) fn copy_from(&mut self, smaller: &Self) {
        self.units[..smaller.units.len()].copy_from_slice(&smaller.units);
        self.whole_words[..smaller.whole_words.len()].copy_from_slice(&smaller.whole_words);
    }

    pub(super) fn clear(&mut self) {
        self.units.fill(0);
        self.whole_words.fill(0);
    }

    /// Adds `len` units from `start`, none of which is in the set.
    #[inline(always)]
    pub(super) fn insert(&mut self, start: usize, len: usize) {
        self.flip::<false>(start, len);
    }

    /// Removes `len` units from `start` if they are recorded as `insert` would record them.
    #[inline(always)]
    pub(super) fn remove_as_inserted(&mut self, start: usize, len: usize) -> bool {
        self.flip::<true>(start, len)
    }

    /// Flips the bits that stand for a range; with `IF_SET`, only if all of them are set.
    #[inline(always)]
    fn flip<const IF_SET: bool>(&mut self, start: usize, len: usize) -> bool {
        if len <= BITS {
            flip_window::<IF_SET>(&mut self.units, start, Word::MAX >> (BITS - len))
        } else {
            self.flip_long::<IF_SET>(start..start + len)
        }
    }

    fn flip_long<const IF_SET: bool>(&mut self, range: Range<usize>) -> bool {
        let [(first, from), (last, up_to)] = ends(range);
        let (head, tail) = (self.units[first], self.units[last]);
        if IF_SET && from & !head | up_to & !tail != 0 {
            return false;
        }
        let flipped = match last - first - 1 {
            words @ ..BITS => {
                flip_window::<IF_SET>(&mut self.whole_words, first + 1, (1 << words) - 1)
            }
            _ => flip_many::<IF_SET>(&mut self.whole_words, first + 1..last),
        };
        if flipped {
            (self.units[first], self.units[last]) = (head ^ from, tail ^ up_to);
        }
        flipped
    }

    /// Removes `range`, however it is recorded. O(its length in words).
    pub(super) fn remove(&mut self, range: Range<usize>) {
        for (word, mask) in masks(range) {
            self.units[word] = self.word(word) & !mask;
            self.whole_words[word / BITS] &= !(1 << (word % BITS));
        }
    }

    /// The first unit of `range` that is not in the set. O(the distance to it, in words).
    pub(super) fn first_missing(&self, range: Range<usize>) -> Option<usize> {
        masks(range).find_map(|(word, mask)| {
            let missing = mask & !self.word(word);
            (missing != 0).then(|| word * BITS + missing.trailing_zeros() as usize)
        })
    }

    /// `range`, which has no member, widened on each side up to the nearest one, but by no more
    /// than `reach`. It may end beyond the last unit.
    pub(super) fn gap_around(&self, range: Range<usize>, reach: usize) -> Range<usize> {
        let lowest = range.start.saturating_sub(reach);
        let highest = (range.end + reach).min(self.units.len() * BITS);
        let members =
            |(word, mask): (usize, Word)| Some((word, NonZero::new(self.word(word) & mask)?));
        // Each scan starts on a unit of `range`, so that it is not empty.
        let below = masks(lowest..range.start + 1).rev().find_map(members);
        let above = masks(range.end - 1..highest).find_map(members);
        let start = below.map_or(lowest, |(word, bits)| {
            (word + 1) * BITS - bits.leading_zeros() as usize
        });
        start..above.map_or(highest, |(word, bits)| {
            word * BITS + bits.trailing_zeros() as usize
        })
    }

    /// The members among the `BITS` units of `word`.
    fn word(&self, word: usize) -> Word {
        self.units[word] | (self.whole_words[word / BITS] >> (word % BITS) & 1).wrapping_neg()
    }

    pub(super) fn count(&self) -> usize {
        let ones =
            |table: &[Word]| -> usize { table.iter().map(|word| word.count_ones() as usize).sum() };
        ones(&self.units) + ones(&self.whole_words) * BITS
    }
}

/// Flips the bits of `mask`, moved up to bit `start`. It works on two words, so that straddling them
/// costs no branch.
#[inline(always)]
fn flip_window<const IF_SET: bool>(table: &mut [Word], start: usize, mask: Word) -> bool {
    let mask = u128::from(mask) << (start % BITS);
    let (low, high) = (mask as Word, (mask >> BITS) as Word);
    let words = &mut table[start / BITS..start / BITS + 2];
    if IF_SET && low & !words[0] | high & !words[1] != 0 {
        return false;
    }
    words[0] ^= low;
    words[1] ^= high;
    true
}

#[inline(never)]
fn flip_many<const IF_SET: bool>(table: &mut [Word], bits: Range<usize>) -> bool {
    if IF_SET && masks(bits.clone()).any(|(word, mask)| mask & !table[word] != 0) {
        return false;
    }
    masks(bits).for_each(|(word, mask)| table[word] ^= mask);
    true
}

/// The first and last word of `range`, each with a mask that cuts off what lies beyond that end.
#[inline(always)]
fn ends(range: Range<usize>) -> [(usize, Word); 2] {
    [
        (range.start / BITS, Word::MAX << (range.start % BITS)),
        (
            (range.end - 1) / BITS,
            Word::MAX >> (range.end.wrapping_neg() % BITS),
        ),
    ]
}

/// Each word that `range` touches, and the part of it that it covers.
fn masks(range: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, Word)> {
    let [(first, from), (last, up_to)] = ends(range);
    (first..last + 1).map(move |word| {
        let cut = |end, mask| if word == end { mask } else { Word::MAX };
        (word, cut(first, from) & cut(last, up_to))
    })
}

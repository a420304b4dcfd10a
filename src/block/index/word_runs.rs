//! Runs of set bits inside one word, found without a branch.

use super::bitmap::{BITS, Word};

/// The bits of `word` at which `length` set bits begin, for a `length` from 1 to `BITS`.
#[inline]
pub(super) fn starts(mut word: Word, mut length: usize) -> Word {
    for _ in 0..BITS.ilog2() {
        let half: usize = length / 2;
        word &= word >> half;
        length -= half;
    }
    word
}

/// The length of the longest run of set bits in a `word` that is not full.
#[inline]
pub(super) fn longest(word: Word) -> usize {
    // Entry k has the bits at which 2^k set bits begin.
    let mut powers: [Word; BITS.ilog2() as usize] = [word; BITS.ilog2() as usize];
    for k in 1..powers.len() {
        powers[k] = powers[k - 1] & powers[k - 1] >> (1 << (k - 1));
    }
    // Settle the length one binary digit at a time; `ends` marks the bit after each run so far.
    let (mut ends, mut length): (Word, usize) = (Word::MAX, 0);
    for (k, power) in powers.into_iter().enumerate().rev() {
        let longer: Word = ends & power;
        let grew: bool = longer != 0;
        ends = if grew { longer << (1 << k) } else { ends };
        length += usize::from(grew) << k;
    }
    length
}

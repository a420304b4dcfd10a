//! The free runs of one block: first fit over its bitmap, steered by its summary.
//!
//! The rule that makes this exact: every free run touches a word, its *witness*, whose summary
//! leaf is at least the run's length. A leaf may overstate. A search that is misled by one lowers
//! it to the truth, so each is misleading once, and the change that made it so pays for that.

use core::iter::successors;
use core::ops::Range;

use super::bitmap::{BITS, Bitmap, Word};
use super::lanes::{Bound, UNBOUNDED, bound_of};
use super::word_runs;
use crate::block::Block;

impl Block {
    /// Makes chunk `index` free. Returns whether the block's bound changed.
    #[inline]
    pub(super) fn insert_one(self, index: usize) -> bool {
        let (bits, summary) = self.index();
        bits.set_one(index);
        summary.get(index / BITS) != UNBOUNDED && self.unbound(index / BITS)
    }

    /// Makes `word` a witness for any run. Returns whether the block's bound changed.
    #[cold]
    pub(super) fn unbound(self, word: usize) -> bool {
        self.raise(word, UNBOUNDED);
        true
    }

    /// Makes the chunks of `run` free.
    #[inline]
    pub(super) fn insert(self, run: Range<usize>) {
        let (bits, _) = self.index();
        let (below, above): (usize, usize) = (bits.ones_below(run.start), bits.ones_from(run.end));
        bits.set(run.clone());
        let bound: Bound = if (below | above) >= BITS {
            UNBOUNDED
        } else {
            bound_of(below + run.len() + above)
        };
        self.raise((run.start - below) / BITS, bound);
    }

    /// Takes `run`, which is the low end of a free run.
    #[inline]
    pub(super) fn remove(self, run: Range<usize>) {
        let (bits, summary) = self.index();
        bits.clear(run.clone());
        let (first, last): (usize, usize) = (run.start / BITS, run.end / BITS);
        if last != first && bits.is_set(run.end) {
            // What is left may have lost its witness.
            let left: usize = bits.ones_from(run.end);
            self.raise(
                last,
                if left == BITS {
                    UNBOUNDED
                } else {
                    left as Bound
                },
            );
        }
        self.bound
            .set(summary.set(first, estimate(bits, first).min(summary.get(first))));
    }

    /// Where the lowest free run of `length` or more chunks begins.
    #[inline]
    pub(super) fn first_fit(self, length: usize) -> Option<usize> {
        let (bits, summary) = self.index();
        let mut word: usize = summary.first(bound_of(length))?;
        loop {
            if let Some(start) = fit_touching(bits, word, length) {
                return Some(start);
            }
            word = self.pass_over(word, length)?;
        }
    }

    /// Corrects a `word` that had no run of `length`, and returns the next one that may.
    #[inline(never)]
    fn pass_over(self, word: usize, length: usize) -> Option<usize> {
        let (bits, summary) = self.index();
        self.bound
            .set(summary.set(word, bound_of(longest_touching(bits, word))));
        summary.next(word, bound_of(length))
    }

    #[inline]
    fn raise(self, word: usize, bound: Bound) {
        self.index().1.raise(word, bound);
        self.bound.set(self.bound.get().max(bound));
    }

    /// Whether all of `run` is free.
    pub(crate) fn is_free(self, run: Range<usize>) -> bool {
        self.index().0.stretch_end(run.start) >= run.end
    }

    pub(crate) fn free_count(self) -> usize {
        self.index().0.count()
    }

    /// The free runs, lowest first.
    pub(crate) fn free_runs(self) -> impl Iterator<Item = Range<usize>> {
        successors(self.free_run_from(0), move |run| {
            self.free_run_from(run.end)
        })
    }

    /// Panics unless the bitmap and the summary are sound and every run has a witness.
    pub(super) fn validate(self) {
        let (bits, summary) = self.index();
        bits.validate();
        assert_eq!(summary.validate(), self.bound.get(), "bound of a block");
        for run in self.free_runs() {
            assert!(run.end <= self.chunks(), "a free chunk beyond the block");
            let mut words = run.start / BITS..=(run.end - 1) / BITS;
            assert!(
                words.any(|word| summary.get(word) >= bound_of(run.len())),
                "no witness for {run:?}"
            );
        }
    }

    /// The first free run at or above chunk `from`.
    pub(crate) fn free_run_from(self, from: usize) -> Option<Range<usize>> {
        let (bits, _) = self.index();
        bits.next_set(from)
            .map(|start| start..bits.stretch_end(start))
    }
}

/// The start of the lowest run of `length` or more among those that touch `word`.
#[inline]
fn fit_touching(bits: Bitmap<'_>, word: usize, length: usize) -> Option<usize> {
    let (base, here): (usize, Word) = (word * BITS, bits.word(word));
    if here & bits.word(word.wrapping_sub(1)) >> (BITS - 1) != 0 {
        let start: usize = bits.stretch_start(base);
        if bits.stretch_end(base) - start >= length {
            return Some(start);
        }
    }
    let inside: Word = if length <= BITS {
        word_runs::starts(here, length)
    } else {
        0
    };
    let top: usize = BITS - here.leading_ones() as usize;
    let start: usize = base + top.min(inside.trailing_zeros() as usize);
    let seen: usize = bits.ones_from(start);
    let fits: bool = seen >= length || seen == BITS && bits.stretch_end(start) - start >= length;
    (fits && start < base + BITS).then_some(start)
}

/// The length of the longest run that touches `word`.
fn longest_touching(bits: Bitmap<'_>, word: usize) -> usize {
    let through = |bit: usize| {
        if bits.is_set(bit) {
            bits.stretch_end(bit) - bits.stretch_start(bit)
        } else {
            0
        }
    };
    match bits.word(word) {
        0 => 0,
        Word::MAX => through(word * BITS),
        here => word_runs::longest(here)
            .max(through(word * BITS))
            .max(through(word * BITS + BITS - 1)),
    }
}

/// A bound on the runs that touch a `word` which is not full, from it and its two neighbours. It
/// is exact unless one of them crosses a whole neighbour.
#[inline]
fn estimate(bits: Bitmap<'_>, word: usize) -> Bound {
    let here: Word = bits.word(word);
    let below: Word = bits.word(word.wrapping_sub(1)) & (here & 1).wrapping_neg();
    let above: Word = bits.word(word + 1) & (here >> (BITS - 1)).wrapping_neg();
    if below == Word::MAX || above == Word::MAX {
        return UNBOUNDED;
    }
    let edges: u32 = (below.leading_ones() + here.trailing_ones())
        .max(here.leading_ones() + above.trailing_ones());
    word_runs::longest(here).max(edges as usize) as Bound
}

//! The free runs of one block: first fit over its bitmap, steered by its summary.
//!
//! The rule that makes this exact: every free run touches a word, its *witness*, whose summary
//! leaf is at least the run's length. A leaf may overstate. A search that is misled by one lowers
//! it to the truth, so each is misleading once, and the change that made it so pays for that.

use core::iter::successors;
use core::ops::Range;

use super::bitmap::{BITS, Bitmap, Word};
use super::lanes::{Bound, UNBOUNDED, bound_of};
use crate::block::Block;

/// Stands for the end of a run that is long enough and was not measured any further.
const FAR: usize = usize::MAX;

/// What a search saw in one word.
pub(super) struct Sighting {
    /// The first run that is long enough, whose end may be `FAR`.
    pub(super) fit: Option<Range<usize>>,
    /// The length of the longest other run that touches the word.
    pub(super) longest_other: usize,
}

impl Block {
    /// Makes the chunks of `run` free.
    #[inline(always)]
    pub(super) fn insert(self, run: Range<usize>) {
        let bits: Bitmap<'_> = self.bitmap();
        let (below, above): (usize, usize) = (bits.ones_below(run.start), bits.ones_from(run.end));
        bits.set(run.clone());
        let length: usize = if (below | above) >= BITS {
            FAR
        } else {
            below + (run.end - run.start) + above
        };
        self.raise((run.start - below) / BITS, bound_of(length));
    }

    /// Takes `run`, which is the low end of a free run.
    pub(super) fn remove(self, run: Range<usize>) {
        self.bitmap().clear(run.clone());
        if self.bitmap().is_set(run.end) {
            self.raise(run.end / BITS, UNBOUNDED);
        }
    }

    /// Takes the first `length` chunks of `fit`, which was seen in `word`. Unlike `remove` it
    /// leaves that word's leaf exact, which is cheaper than misleading the next search.
    #[inline(always)]
    pub(super) fn remove_fit(
        self,
        word: usize,
        fit: Range<usize>,
        length: usize,
        longest_other: usize,
    ) {
        let end: usize = fit.start + length;
        self.bitmap().clear(fit.start..end);
        let mut left: usize = fit.end - end;
        if end / BITS > word && left > 0 && end < self.chunks() {
            self.raise(end / BITS, bound_of(left));
            left = 0;
        }
        self.correct(word, longest_other.max(left));
    }

    /// Goes through the runs that touch `word`, looking for one of `length` chunks.
    #[inline(always)]
    pub(super) fn examine(self, word: usize, length: usize) -> Sighting {
        let base: usize = word * BITS;
        let mut seen: Sighting = Sighting {
            fit: None,
            longest_other: 0,
        };
        let mut rest: Word = self.bitmap().word(word);
        let mut start: usize = base + rest.trailing_zeros() as usize;
        if rest & self.bitmap().word(word.wrapping_sub(1)) >> (BITS - 1) != 0 {
            start = self.start_before(word);
        }
        while rest != 0 {
            // Adding the lowest set bit carries through its run and sets the bit after it.
            let carried: Word = rest.wrapping_add(rest & rest.wrapping_neg());
            let end: usize = match carried {
                0 => self.end_beyond(word, start + length),
                _ => base + carried.trailing_zeros() as usize,
            };
            if seen.fit.is_none() && end - start >= length {
                seen.fit = Some(start..end);
            } else {
                seen.longest_other = seen.longest_other.max(end - start);
            }
            rest &= carried;
            start = base + rest.trailing_zeros() as usize;
        }
        seen
    }

    /// The start of the run that includes the bottom of `word`.
    #[inline(never)]
    fn start_before(self, word: usize) -> usize {
        self.bitmap().stretch_start(word * BITS)
    }

    /// The end of the run that includes the top of `word`, or `FAR` if it goes beyond `enough`.
    #[inline(never)]
    fn end_beyond(self, word: usize, enough: usize) -> usize {
        // Up to 64 words are quicker to read than the levels above them.
        let bits: Bitmap<'_> = self.bitmap();
        let read_to: usize = enough.div_ceil(BITS).clamp(word + 2, word + BITS);
        match bits.first_partial(word + 1..read_to) {
            Some(partly) => partly * BITS + bits.word(partly).trailing_ones() as usize,
            None if read_to * BITS >= enough => FAR,
            None => bits.stretch_end(read_to * BITS),
        }
    }

    /// Records that the longest run which touches `word` has `longest` chunks.
    #[inline(always)]
    fn correct(self, word: usize, longest: usize) {
        self.bound.set(self.summary().set(word, bound_of(longest)));
    }

    /// Corrects a `word` that misled a search. A full word hands its run on to the run's last word;
    /// if every word kept it, taking one chunk would make them all overstate.
    pub(super) fn pass_over(self, word: usize, longest: usize) {
        if self.bitmap().word(word) != Word::MAX {
            return self.correct(word, longest);
        }
        self.correct(word, 0);
        self.raise(
            (self.bitmap().stretch_end(word * BITS) - 1) / BITS,
            bound_of(longest),
        );
    }

    /// Makes `word` a witness for runs up to `bound`.
    #[inline(always)]
    pub(super) fn raise(self, word: usize, bound: Bound) {
        self.summary().raise(word, bound);
        self.bound.set(self.bound.get().max(bound));
    }

    /// Whether all of `run` is free.
    pub(crate) fn is_free(self, run: Range<usize>) -> bool {
        self.bitmap().stretch_end(run.start) >= run.end
    }

    /// The first chunk at or above `from` that is not free.
    pub(crate) fn first_in_use(self, from: usize) -> Option<usize> {
        Some(self.bitmap().stretch_end(from)).filter(|&index| index < self.chunks())
    }

    pub(crate) fn free_count(self) -> usize {
        self.bitmap().count()
    }

    /// The free runs, lowest first.
    pub(crate) fn free_runs(self) -> impl Iterator<Item = Range<usize>> {
        successors(self.free_run_from(0), move |run| {
            self.free_run_from(run.end)
        })
    }

    /// Panics unless the bitmap and the summary are sound and every run has a witness.
    pub(super) fn validate(self) {
        let (bits, summary) = (self.bitmap(), self.summary());
        bits.validate();
        assert_eq!(summary.validate(), self.bound.get(), "bound of a block");
        assert_eq!(
            bits.word(self.chunks() / BITS) >> (self.chunks() % BITS),
            0,
            "a free chunk beyond the block"
        );
        for run in self.free_runs() {
            assert!(self.has_witness(run.clone()), "no witness for {run:?}");
        }
    }

    pub(super) fn has_witness(self, run: Range<usize>) -> bool {
        (run.start / BITS..=(run.end - 1) / BITS)
            .any(|word| self.summary().get(word) >= bound_of(run.len()))
    }

    pub(crate) fn first_free_in(self, chunks: Range<usize>) -> Option<usize> {
        self.bitmap().first_set(chunks)
    }

    /// The first free run at or above chunk `from`.
    pub(crate) fn free_run_from(self, from: usize) -> Option<Range<usize>> {
        self.first_free_in(from..self.chunks())
            .map(|start| start..self.bitmap().stretch_end(start))
    }
}

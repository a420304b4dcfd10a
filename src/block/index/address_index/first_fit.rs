//! The search for the lowest run that is long enough.

use core::ops::Range;
use core::ptr::NonNull;

use super::AddressIndex;
use crate::block::index::directory::Place;
use crate::block::index::lanes::bound_of;
use crate::block::index::runs::Sighting;
use crate::storage::tree::Node;

/// A free run that a search found, and what `Block::remove_fit` needs to take it.
pub(super) struct Fit {
    pub(super) place: Place,
    word: usize,
    pub(super) run: Range<usize>,
    longest_other: usize,
}

impl AddressIndex {
    /// Takes the lowest `length` adjacent free chunks.
    #[inline(never)]
    pub(crate) fn take_run(&mut self, length: usize) -> Option<NonNull<u8>> {
        let Fit {
            place,
            word,
            run,
            longest_other,
        } = self.first_fit(0, length)?;
        let first: NonNull<u8> = self.chunk(place.block, run.start);
        place.block.remove_fit(word, run, length, longest_other);
        self.directory.update(place);
        Some(first)
    }

    /// The lowest free run of `length` or more chunks in the blocks at or above `from`.
    #[inline(always)]
    pub(super) fn first_fit(&mut self, from: usize, length: usize) -> Option<Fit> {
        let (mut place, mut word) = self.first_witness(from, length)?;
        loop {
            let Sighting { fit, longest_other } = place.block.examine(word, length);
            if let Some(run) = fit {
                return Some(Fit {
                    place,
                    word,
                    run,
                    longest_other,
                });
            }
            (place, word) = self.pass_over(place, word, longest_other, length)?;
        }
    }

    /// The first word, in the blocks at or above `from`, that may have a run of `length`.
    #[inline(always)]
    fn first_witness(&self, from: usize, length: usize) -> Option<(Place, usize)> {
        let place: Place = self.directory.first_candidate(from, bound_of(length))?;
        Some((place, place.block.summary().first(bound_of(length))?))
    }

    /// Corrects a `word` whose runs fell short of `length`, and returns the next that may not.
    #[cold]
    fn pass_over(
        &mut self,
        place: Place,
        word: usize,
        longest: usize,
        length: usize,
    ) -> Option<(Place, usize)> {
        place.block.pass_over(word, longest);
        self.directory.update(place);
        match place.block.summary().next(word, bound_of(length)) {
            Some(next) => Some((place, next)),
            None => self.first_witness(place.block.address() + 1, length),
        }
    }
}

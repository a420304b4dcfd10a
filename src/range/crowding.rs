//! How much care a pool must take over where a range goes.
//!
//! That depends on the lengths asked for: 1,000 free units are plenty for requests of 2, and next to
//! nothing for requests of 200. So a pool keeps a mean of the lengths that no list could serve.

/// A pool is crowded when less than one unit in this many is free,
const CROWDED_ONE_IN: usize = 11;

/// or when what is free would hold fewer requests than this.
const CROWDED_REQUESTS: usize = 192;

/// A pool is tiny when all of it would hold fewer requests than this.
const TINY_REQUESTS: usize = 64;

/// About how many requests the mean remembers.
const MEMORY: usize = 32;

#[derive(Clone, Copy, Default)]
pub(super) struct Crowding {
    /// The mean length, times `MEMORY`.
    lengths: usize,
    /// The free units below which the pool is crowded.
    threshold: usize,
}

impl Crowding {
    #[inline]
    pub(super) fn note_request(&mut self, len: usize, capacity: usize) {
        self.lengths = (self.lengths - self.lengths / MEMORY).saturating_add(len);
        self.note_capacity(capacity);
    }

    #[inline]
    pub(super) fn note_capacity(&mut self, capacity: usize) {
        self.threshold = (capacity / CROWDED_ONE_IN).max(self.room_for(CROWDED_REQUESTS));
    }

    #[inline]
    pub(super) fn is_crowded(self, available: usize) -> bool {
        available < self.threshold
    }

    /// Whether so few gaps can serve a request that the choice among them matters.
    #[inline]
    pub(super) fn has_few_fits(self, available: usize) -> bool {
        available < self.room_for(CROWDED_REQUESTS)
    }

    /// A tiny pool is always crowded.
    #[inline]
    pub(super) fn is_tiny(self, capacity: usize) -> bool {
        capacity < self.room_for(TINY_REQUESTS)
    }

    #[inline]
    fn room_for(self, requests: usize) -> usize {
        self.lengths.saturating_mul(requests / MEMORY)
    }
}

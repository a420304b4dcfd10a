//! One limit, and what is counted against it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::super::sync::AtomicUsize;

/// Set in `word` while somebody waits here. As they share a word, either the waiter sees a
/// subtraction or the subtraction sees the waiter, and no addition slips past it.
const AWAITED: usize = 1;

/// The *count* is what is used, plus `moved_out`. Requests are judged by that and the `ceiling`.
#[repr(C)]
pub(super) struct Counter {
    /// The count, which is even, plus `AWAITED`.
    word: AtomicUsize,
    /// Every call on every thread writes to `word`. This keeps what they only read off its cache line, in less
    /// memory than an alignment would.
    _apart: [usize; 7],
    /// The limit, plus `moved_out`.
    ceiling: AtomicUsize,
    peak: AtomicUsize,
    /// What has left a prepaid account, and taken its payment along. As it stays in the count and in the
    /// ceiling, a move cannot upset a request that races with it.
    moved_out: AtomicUsize,
}

impl Counter {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            word: AtomicUsize::new(0),
            _apart: [0; 7],
            ceiling: AtomicUsize::new(limit),
            peak: AtomicUsize::new(0),
            moved_out: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        self.word.load(Relaxed) & !AWAITED
    }

    #[inline(always)]
    pub(super) fn ceiling(&self) -> usize {
        self.ceiling.load(Relaxed)
    }

    fn used_of(&self, count: usize) -> usize {
        count.saturating_sub(self.moved_out.load(Relaxed))
    }

    pub(super) fn used(&self) -> usize {
        self.used_of(self.count())
    }

    pub(super) fn limit(&self) -> usize {
        self.ceiling().saturating_sub(self.moved_out.load(Relaxed))
    }

    /// Sets the limit, within what was `paid`.
    pub(super) fn set_limit(&self, limit: usize, paid: usize) {
        let ceiling: usize = limit.saturating_add(self.moved_out.load(Relaxed));
        self.ceiling.store(ceiling.min(paid), Relaxed);
        // An addition that was judged by the old ceiling is either seen after this, or then sees the new one.
        self.word.fetch_or(0, Release);
    }

    /// What a call that does not wait can have.
    #[inline(always)]
    pub(super) fn left(&self) -> usize {
        match self.word.load(Relaxed) {
            count if count & AWAITED == 0 => self.ceiling().saturating_sub(count),
            _ => 0,
        }
    }

    pub(super) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn note_peak(&self, count: usize) {
        if count > self.peak.load(Relaxed) {
            self.raise_peak(count);
        }
    }

    #[cold]
    fn raise_peak(&self, count: usize) {
        self.peak.fetch_max(self.used_of(count), Relaxed);
    }

    pub(super) fn reset_peak(&self) {
        self.peak.store(self.used(), Relaxed);
        // A charge may have come in between.
        self.raise_peak(self.count());
    }

    /// Adds `bytes` if they fit and nobody waits. Returns the new count.
    #[inline(always)]
    pub(super) fn try_add(&self, bytes: usize) -> Option<usize> {
        let add = |word: usize| {
            (word & AWAITED == 0 && bytes <= self.ceiling().saturating_sub(word))
                .then(|| word + bytes)
        };
        let word: usize = self.word.fetch_update(Acquire, Relaxed, add).ok()?;
        Some(word + bytes)
    }

    /// Adds `bytes` whatever the limit and whoever waits, and returns the new count.
    pub(super) fn add(&self, bytes: usize) -> usize {
        let count: usize = self.word.fetch_add(bytes, Relaxed).wrapping_add(bytes) & !AWAITED;
        self.note_peak(count);
        count
    }

    /// Returns the count as it was before, and whether somebody waits here.
    #[inline(always)]
    pub(super) fn subtract(&self, bytes: usize) -> (usize, bool) {
        // Whoever takes this room then sees the ancestors' too.
        let word: usize = self.word.fetch_sub(bytes, Release);
        (word & !AWAITED, word & AWAITED != 0)
    }

    /// Takes `bytes` off what is used of a prepaid account: first off an overdraft, and then off what was `paid`.
    pub(super) fn move_out(&self, bytes: usize, paid: usize) {
        let overdrawn = |word: usize| bytes.min((word & !AWAITED).saturating_sub(paid));
        let repay = |word: usize| Some(word - overdrawn(word));
        let (Ok(word) | Err(word)) = self.word.fetch_update(Relaxed, Relaxed, repay);
        self.moved_out.fetch_add(bytes - overdrawn(word), Relaxed);
        // A limit that was lowered falls no further than to 0.
        self.ceiling
            .fetch_max(self.moved_out.load(Relaxed), Relaxed);
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.word.load(Relaxed) & AWAITED != 0
    }

    /// It is called under the tree's lock.
    pub(super) fn set_awaited(&self, awaited: bool) {
        match awaited {
            _ if awaited == self.is_awaited() => {}
            true => _ = self.word.fetch_or(AWAITED, Relaxed),
            false => _ = self.word.fetch_and(!AWAITED, Relaxed),
        }
    }
}

//! One limit, and what is used of it.

use core::sync::atomic::Ordering::Relaxed;

use super::super::sync::AtomicUsize;

/// Set in `used` while somebody waits here. As they share a word, either the waiter sees a
/// subtraction or the subtraction sees the waiter. So nothing needs an ordering.
const AWAITED: usize = 1;

#[repr(C)]
pub(super) struct Counter {
    /// Bytes, which are even, plus `AWAITED`.
    used: AtomicUsize,
    /// Every call on every thread writes to `used`. This keeps what they only read off its cache line, in less
    /// memory than an alignment would.
    _apart: [usize; 7],
    limit: AtomicUsize,
    peak: AtomicUsize,
    /// No request that waits to be charged here is larger. It is used under the lock of the lines.
    pub(super) largest_awaited: AtomicUsize,
}

impl Counter {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            used: AtomicUsize::new(0),
            _apart: [0; 7],
            limit: AtomicUsize::new(limit),
            peak: AtomicUsize::new(0),
            largest_awaited: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed) & !AWAITED
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(super) fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    #[inline(always)]
    pub(super) fn left(&self) -> usize {
        self.limit().saturating_sub(self.used())
    }

    pub(super) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn note_peak(&self, used: usize) {
        if used > self.peak.load(Relaxed) {
            self.peak.fetch_max(used, Relaxed);
        }
    }

    /// Adds `bytes` unless that would pass the limit. Either way it returns what is used now.
    #[inline(always)]
    pub(super) fn try_add(&self, bytes: usize) -> Result<usize, usize> {
        let add = |word: usize| {
            (bytes <= self.limit().saturating_sub(word & !AWAITED)).then(|| word + bytes)
        };
        match self.used.fetch_update(Relaxed, Relaxed, add) {
            Ok(word) => Ok((word & !AWAITED) + bytes),
            Err(word) => Err(word & !AWAITED),
        }
    }

    /// Returns what is used now, and whether somebody waits here.
    #[inline(always)]
    pub(super) fn subtract(&self, bytes: usize) -> (usize, bool) {
        let word: usize = self.used.fetch_sub(bytes, Relaxed) - bytes;
        (word & !AWAITED, word & AWAITED != 0)
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.used.load(Relaxed) & AWAITED != 0
    }

    /// It is called under the lock of the lines.
    pub(super) fn set_awaited(&self, awaited: bool) {
        match awaited {
            _ if awaited == self.is_awaited() => {}
            true => _ = self.used.fetch_or(AWAITED, Relaxed),
            false => _ = self.used.fetch_and(!AWAITED, Relaxed),
        }
    }
}

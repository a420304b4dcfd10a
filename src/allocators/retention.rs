//! How much empty memory a pool keeps when another size wants it.
//!
//! At first it keeps none. But if it soon has to take back what it gave up, giving it up was a waste
//! of time, and the pool *earns* the right to keep that much.
//!
//! Say that a program fills and frees 2 MiB of size A, then of size B, and so on in turn. When B first
//! grows, A loses its 2 MiB. A takes them back in its next turn, and so has earned 2 MiB. B does the
//! same, and from then on no block changes hands. If a new size C then grows by 4 MiB, the program
//! has moved on, so A and B forfeit what they had earned.

/// A loss is recent until the pools have lost this much more, plus half of what went with it.
const RECENT_BYTES: usize = 1 << 20;
/// The most that a pool earns by taking back a loss that is not recent.
const MOST_EARNED_LATE: usize = 512 << 10;

/// Time, measured in the bytes that all of an allocator's pools have lost.
pub(super) type Clock = u64;

/// One pool's claim to its empty blocks, in bytes.
pub(super) struct Retention {
    /// What the user asked for with `reserve`.
    pub(super) promised: usize,
    earned: usize,
    /// Taken from the pool since it last ran out of chunks.
    lost: usize,
    /// Until when `lost` is recent.
    recent_until: Clock,
    /// How much of the pool's coming growth only makes up for a loss, and so is earned.
    to_regain: usize,
}

impl Retention {
    pub(super) const NONE: Self = Self {
        promised: 0,
        earned: 0,
        lost: 0,
        recent_until: 0,
        to_regain: 0,
    };

    /// The bytes of empty blocks to keep.
    pub(super) fn bytes(&self) -> usize {
        self.promised.max(self.earned)
    }

    pub(super) fn earned(&self) -> usize {
        self.earned
    }

    /// The pool gave up `bytes`, out of `all` that the pools gave up together, at `now`.
    pub(super) fn note_loss(&mut self, bytes: usize, all: usize, now: Clock) {
        if bytes > 0 {
            self.lost = self.lost.saturating_add(bytes);
            let until: Clock = now + (all / 2 + RECENT_BYTES) as Clock;
            self.recent_until = self.recent_until.max(until);
            self.to_regain = 0;
        }
    }

    /// The pool has no free chunk left, so it misses what it lost.
    pub(super) fn note_shortage(&mut self, now: Clock) {
        let lost = core::mem::take(&mut self.lost);
        self.to_regain = if now <= self.recent_until {
            self.to_regain.saturating_add(lost)
        } else {
            let most = MOST_EARNED_LATE.saturating_sub(self.earned);
            self.to_regain.max(lost.min(most))
        };
    }

    /// The pool grew by `bytes`. Returns whether that was new demand, and not a loss taken back.
    pub(super) fn note_growth(&mut self, bytes: usize) -> bool {
        let regained = self.to_regain > 0;
        if regained {
            self.to_regain = self.to_regain.saturating_sub(bytes);
            self.earned = self.earned.saturating_add(bytes);
        }
        !regained
    }

    /// Another pool had new demand for `bytes`. The rest, which have earned `all` between them, give
    /// up that much, each in proportion.
    pub(super) fn forfeit(&mut self, bytes: usize, all: usize) {
        let part = self.earned as u128 * bytes.min(all) as u128 / all.max(1) as u128;
        self.earned -= part as usize;
    }
}

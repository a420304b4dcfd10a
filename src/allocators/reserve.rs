//! How much empty memory a pool keeps when another size wants it.
//!
//! At first it keeps none. A pool that soon has to take back what it lost has earned that much as a
//! reserve, so sizes that alternate settle down, while a size whose phase is over keeps nothing.

/// An allocator with less free memory than this shares none of it.
pub(super) const UNSHARED_BYTES: usize = 256 << 10;
/// The most that a pool earns by taking back a loss of long ago.
const MOST_EARNED_LATE: usize = 512 << 10;

/// Counts down the frees after which a large request sets off another sharing.
#[derive(Clone, Copy)]
pub(super) struct Countdown(usize);

impl Countdown {
    /// A sharing looks at every empty block that is `kept`, so the frees have to pay for that too.
    pub(super) const fn new(kept: usize) -> Self {
        Self((64 << 10) + kept / 16)
    }

    #[inline]
    pub(super) fn note_freed(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(bytes);
    }

    #[inline]
    pub(super) fn is_over(self) -> bool {
        self.0 == 0
    }
}

/// Time, measured in the bytes that all of an allocator's pools have lost.
pub(super) type Clock = u64;

#[derive(Clone, Copy)]
pub(super) struct Reserve {
    /// What the user asked for with `reserve`.
    promised: usize,
    earned: usize,
    /// Taken from the pool since it last grew.
    lost: usize,
    /// When `lost` becomes long ago.
    deadline: Clock,
    /// The part of a loss that the pool is now taking back.
    owed: usize,
}

impl Reserve {
    pub(super) const NONE: Self = Self {
        promised: 0,
        earned: 0,
        lost: 0,
        deadline: 0,
        owed: 0,
    };

    /// The bytes of empty blocks to keep.
    pub(super) fn bytes(&self) -> usize {
        self.promised.max(self.earned)
    }

    pub(super) fn promised(&self) -> usize {
        self.promised
    }

    pub(super) fn promise(&mut self, bytes: usize) {
        self.promised = bytes;
    }

    /// The pool gave up `bytes`, out of `all` that were given up together, at `now`.
    pub(super) fn note_loss(&mut self, bytes: usize, all: usize, now: Clock) {
        if bytes > 0 {
            self.lost = self.lost.saturating_add(bytes);
            self.deadline = self.deadline.max(now + (all / 2 + (1 << 20)) as Clock);
            self.owed = 0;
        }
    }

    /// The pool has no free chunk left.
    pub(super) fn note_shortage(&mut self, now: Clock) {
        let lost = core::mem::take(&mut self.lost);
        self.owed = match now <= self.deadline {
            true => self.owed.saturating_add(lost),
            false => self
                .owed
                .max(lost.min(MOST_EARNED_LATE.saturating_sub(self.earned))),
        };
    }

    /// The pool grew by `bytes`. Returns whether that was new demand, and not a loss taken back.
    pub(super) fn note_growth(&mut self, bytes: usize) -> bool {
        let retaken = self.owed > 0;
        if retaken {
            self.owed = self.owed.saturating_sub(bytes);
            self.earned = self.earned.saturating_add(bytes);
        }
        !retaken
    }

    pub(super) fn earned(&self) -> usize {
        self.earned
    }

    /// Another pool had new demand for `bytes`, so the program is moving on. The pools that have
    /// earned `all` between them give up that much, each its share.
    pub(super) fn fade(&mut self, bytes: usize, all: usize) {
        let share = self.earned as u128 * bytes.min(all) as u128 / all.max(1) as u128;
        self.earned -= share as usize;
    }
}

//! When shards are worth having.
//!
//! Runs that wait by length need a pool with some room to spare. In one that is nearly full, request
//! after request can be served only by emptying the shards, which costs more than they save. Its shards
//! then stay closed for longer and longer.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The locked calls that a pool serves before it gets shards.
const BUSY_CALLS: u32 = 1024;
/// The bounds on the locked calls for which shards stay closed, when they have not paid.
const SHORTEST_PAUSE: u32 = 64;
const LONGEST_PAUSE: u32 = 1 << 16;

/// It is used under the pool's lock. The counters are atomic only to be safe to reach.
pub(super) struct Pacing {
    /// The locked calls until a thread may open its shard.
    countdown: AtomicU32,
    /// What the last closing set `countdown` to.
    pause: AtomicU32,
}

impl Pacing {
    pub(super) const fn new() -> Self {
        Self {
            countdown: AtomicU32::new(BUSY_CALLS),
            pause: AtomicU32::new(0),
        }
    }

    /// Counts a locked call, and says whether its thread may open its shard.
    #[inline(always)]
    pub(super) fn allows_opening(&self) -> bool {
        let left = self.countdown.load(Relaxed).checked_sub(1);
        left.map(|left| self.countdown.store(left, Relaxed))
            .is_none()
    }

    pub(super) fn postpone(&self) {
        self.countdown.store(LONGEST_PAUSE, Relaxed);
    }

    /// Decides how long the shards stay closed, given whether they had `paid` for their closing.
    pub(super) fn note_closed(&self, paid: bool) {
        let longer: u32 = (self.pause.load(Relaxed) * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let pause: u32 = if paid { 0 } else { longer };
        self.pause.store(pause, Relaxed);
        self.countdown.store(pause, Relaxed);
    }
}

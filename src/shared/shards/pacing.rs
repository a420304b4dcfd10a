//! When shards are worth having.
//!
//! Runs that wait by length need a pool with some room to spare. In one that is nearly full, request
//! after request can be served only by emptying the shards, which costs more than they save. Such a
//! pool gets a little more room if it may, and otherwise its shards stay closed for longer and longer.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// The locked calls that a pool serves before it gets shards.
const BUSY_CALLS: u32 = 1024;
/// The bounds on the locked calls for which shards stay closed, when they have not paid.
const SHORTEST_PAUSE: u32 = 64;
const LONGEST_PAUSE: u32 = 1 << 16;
/// Shards have paid if they served this many requests for each run that they had to give back.
const SERVED_PER_RUN: usize = 4;
/// So many shortages show that the pool is too full.
const MANY_SHORTAGES: u32 = 16;

/// It is used under the pool's lock. The counters are atomic only to be safe to reach.
pub(super) struct Pacing {
    /// The locked calls until a thread may open its shard.
    countdown: AtomicU32,
    /// What the last closing set `countdown` to.
    pause: AtomicU32,
    /// The work of emptying shards since the last closing, in runs.
    cost: AtomicU32,
    shortages: AtomicU32,
    /// The chunks that have been added as room to spare.
    headroom: AtomicUsize,
    /// The pool's capacity when that was last considered.
    capacity: AtomicUsize,
}

impl Pacing {
    pub(super) const fn new() -> Self {
        Self {
            countdown: AtomicU32::new(BUSY_CALLS),
            pause: AtomicU32::new(0),
            cost: AtomicU32::new(0),
            shortages: AtomicU32::new(0),
            headroom: AtomicUsize::new(0),
            capacity: AtomicUsize::new(0),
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

    /// Counts work that takes about as long as giving `runs` back.
    pub(super) fn note_cost(&self, runs: u32) {
        self.cost
            .store(self.cost.load(Relaxed).saturating_add(runs), Relaxed);
    }

    /// Decides how long the shards stay closed, which had `served` so many requests.
    pub(super) fn note_closed(&self, served: usize) {
        let pause = match self.pause.load(Relaxed) {
            pause if served / SERVED_PER_RUN >= self.cost.swap(0, Relaxed) as usize => pause / 2,
            pause => (pause * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
        self.pause.store(pause, Relaxed);
        self.countdown.store(pause, Relaxed);
    }

    /// Counts a request that only emptying a shard could serve, and says whether there have been many.
    /// One for which all were `closed` counts for more, as the pause that follows hides others.
    pub(super) fn note_shortage(&self, closed: bool) -> bool {
        let shortages = self.shortages.load(Relaxed) + if closed { 4 } else { 1 };
        let many = shortages >= MANY_SHORTAGES;
        self.shortages
            .store(if many { 0 } else { shortages }, Relaxed);
        many
    }

    /// Has `add` add room to spare to a pool of `capacity`, given how much it has added so far. If it
    /// does, the shards may open.
    pub(super) fn add_headroom(&self, capacity: usize, add: impl FnOnce(usize) -> usize) {
        // Once blocks have gone back, there is no telling which were spare.
        let intact = capacity >= self.capacity.load(Relaxed);
        let headroom = if intact {
            self.headroom.load(Relaxed)
        } else {
            0
        };
        let added = add(headroom);
        self.headroom.store(headroom + added, Relaxed);
        self.capacity.store(capacity + added, Relaxed);
        if added > 0 {
            self.pause.store(0, Relaxed);
            self.countdown.store(0, Relaxed);
        }
    }
}

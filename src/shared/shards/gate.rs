//! How a shard's owner and a thread that closes it keep out of each other's way.
//!
//! ```text
//!  the owner, at every call         the closer, rarely
//!  inside = true                    state = closed
//!  fence                            fence
//!  if state is open, use the runs   wait until inside is false
//!  inside = false                   use the runs
//! ```
//!
//! Each writes its own flag and then reads the other's. With the fences, at least one of them sees the
//! other's write. A fence takes longer than the rest of the owner's call, so where the system allows
//! it the owner leaves its own out, and the closer has the system run one on every thread.
//!
//! `tests/loom` compiles this file against its own `barrier`, and tries every interleaving.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::barrier::{AtomicBool, AtomicU8, fence, owner_side, pause, rarely};

const CLOSED: u8 = 0;

/// Who runs the owner's fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    /// The closer, by way of the system.
    Unfenced = 1,
    /// The owner.
    Fenced = 2,
}

/// All zeros is a closed gate. Every call but `pass` is made under the pool's lock.
#[derive(Default)]
pub(super) struct Gate {
    /// `CLOSED` or an `Opening`.
    state: AtomicU8,
    /// Only the owner writes it.
    inside: AtomicBool,
    /// The last `Opening`, until the gate has been shut and found empty.
    opened_as: AtomicU8,
}

impl Gate {
    /// Runs the owner's `action`, which does not unwind, unless the gate is closed.
    #[inline(always)]
    pub(super) fn pass<R>(&self, action: impl FnOnce() -> Option<R>) -> Option<R> {
        self.inside.store(true, Relaxed);
        owner_side();
        let state = self.state.load(Relaxed);
        let open =
            state == Opening::Unfenced as u8 || state != CLOSED && self.is_open_after_fence();
        let result = if open { action() } else { None };
        self.inside.store(false, Release);
        result
    }

    #[inline(always)]
    fn is_open_after_fence(&self) -> bool {
        rarely();
        fence(SeqCst);
        self.state.load(Relaxed) != CLOSED
    }

    /// Only the owner opens its gate, so the lock tells it what a closer did to the runs.
    pub(super) fn open(&self, opening: Opening) {
        self.state.store(opening as u8, Relaxed);
        self.opened_as.store(opening as u8, Relaxed);
    }

    /// How the gate was opened, if its owner may still be inside.
    pub(super) fn opening(&self) -> Option<Opening> {
        let opened_as = self.opened_as.load(Relaxed);
        [Opening::Unfenced, Opening::Fenced]
            .into_iter()
            .find(|&opening| opening as u8 == opened_as)
    }

    /// The first step of closing. The closer then fences, for the owner too if that does not.
    pub(super) fn shut(&self) {
        self.state.store(CLOSED, Relaxed);
    }

    /// The last step of closing, after which the runs are the closer's.
    pub(super) fn wait_until_empty(&self) {
        let mut tries = 0;
        while self.inside.load(Acquire) {
            pause(&mut tries);
        }
        self.opened_as.store(CLOSED, Relaxed);
    }
}

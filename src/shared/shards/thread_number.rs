//! A small number for each live thread, which it has in every pool.

use core::cell::Cell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Numbers are below this. A thread that finds none left has 0, and takes the pool's lock.
pub(super) const COUNT: usize = 512;

/// Giving a number up and claiming it order what its two threads do to a shard.
static TAKEN: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

std::thread_local! {
    /// It has no destructor, so that reading it is one load.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
    static GIVE_UP_AT_EXIT: GiveUp = const { GiveUp };
}

struct GiveUp;

impl Drop for GiveUp {
    fn drop(&mut self) {
        TAKEN[NUMBER.replace(0)].store(false, Release);
    }
}

#[inline(always)]
pub(super) fn get() -> usize {
    NUMBER.get() % COUNT
}

/// Gives this thread the lowest free number, unless it has one or is exiting.
pub(super) fn claim() {
    // Registering the destructor may allocate, and so come back here, which is why it is first.
    if GIVE_UP_AT_EXIT.try_with(|_| ()).is_ok() && get() == 0 {
        let claims =
            |&number: &usize| !TAKEN[number].load(Relaxed) && !TAKEN[number].swap(true, Acquire);
        NUMBER.set((1..COUNT).find(claims).unwrap_or(0));
    }
}

//! The locks of the process-wide allocators, which a thread that forks holds across the fork.

use core::cell::UnsafeCell;

use lock_api::RawMutex;

use crate::DefaultLock;
use crate::fault::{is_inside, unless_inside};

/// On a cache line of its own.
#[repr(align(128))]
struct Slot(DefaultLock);

/// They are in one place so that one set of fork handlers covers them all.
static SLOTS: [Slot; 3] = [const { Slot(DefaultLock::INIT) }; 3];

/// A value that the child of a `fork` finds unlocked and whole.
pub(super) struct ForkLocked<T> {
    slot: &'static Slot,
    /// Invariant: reached only by the thread that holds `slot`, and only inside `unless_inside`.
    value: UnsafeCell<T>,
}

// SAFETY: by the invariant on `value`, threads take turns with it.
unsafe impl<T: Send> Sync for ForkLocked<T> {}

impl<T> ForkLocked<T> {
    pub(super) const fn new(slot: usize, value: T) -> Self {
        Self {
            slot: &SLOTS[slot],
            value: UnsafeCell::new(value),
        }
    }

    /// `None` if the call comes from inside another, which only a panic's can. That panic aborts.
    #[inline]
    pub(super) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        unless_inside(self.slot, || {
            // Other fork handlers may allocate, before and after ours.
            let forking = fork::is_under_way_here();
            if !forking {
                fork::watch();
                self.slot.0.lock();
            }
            // SAFETY: the invariant on `value`.
            let result = action(unsafe { &mut *self.value.get() });
            if !forking {
                // SAFETY: it was locked above.
                unsafe { self.slot.0.unlock() };
            }
            result
        })
    }

    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    pub(super) fn is_held_here(&self) -> bool {
        is_inside(self.slot)
    }
}

#[cfg(all(segpool_fork, not(miri)))]
mod fork {
    use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use core::sync::atomic::{AtomicBool, AtomicUsize};

    use lock_api::RawMutex;

    use super::SLOTS;

    static WATCHING: AtomicBool = AtomicBool::new(false);
    /// The thread that holds every slot for a fork, or 0. It has the same name in the child.
    static FORKER: AtomicUsize = AtomicUsize::new(0);

    fn this_thread() -> usize {
        // SAFETY: it has no preconditions.
        unsafe { libc::pthread_self() as usize }
    }

    #[inline]
    pub(super) fn is_under_way_here() -> bool {
        let forker = FORKER.load(Relaxed);
        forker != 0 && forker == this_thread()
    }

    /// Installs the handlers. A child could inherit a `Once` half done, so threads that race here
    /// each install their own, and the handlers bear being called twice.
    #[inline]
    pub(super) fn watch() {
        if !WATCHING.load(Acquire) {
            // SAFETY: the handlers have no preconditions.
            let installed = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
            WATCHING.store(installed == 0, Release);
        }
    }

    extern "C" fn before() {
        if !is_under_way_here() {
            SLOTS.iter().for_each(|slot| slot.0.lock());
            FORKER.store(this_thread(), Relaxed);
        }
    }

    extern "C" fn after() {
        if is_under_way_here() {
            FORKER.store(0, Relaxed);
            // SAFETY: `before` locked them on this thread.
            SLOTS.iter().for_each(|slot| unsafe { slot.0.unlock() });
        }
    }
}

#[cfg(not(all(segpool_fork, not(miri))))]
mod fork {
    pub(super) fn is_under_way_here() -> bool {
        false
    }

    pub(super) fn watch() {}
}

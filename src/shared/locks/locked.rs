//! What the crate asks of a lock, and a value behind one.

use core::cell::UnsafeCell;

use lock_api::RawMutex;

use super::holder::Holder;
use crate::support::Finally;

/// A lock that a pool or an allocator can stand behind: any [`lock_api::RawMutex`], or
/// `CriticalSectionLock`. To supply your own, implement `RawMutex`.
pub trait Lock: Exclusion {}

impl<L: Exclusion> Lock for L {}

/// The workings of [`Lock`]. It is not exported, which seals that trait.
///
/// # Safety
/// No two actions on one lock overlap, and each sees what the earlier ones wrote.
pub unsafe trait Exclusion {
    #[doc(hidden)]
    const UNLOCKED: Self;

    /// Whether the longest action matters more than the average one.
    #[doc(hidden)]
    const MASKS_INTERRUPTS: bool = false;

    #[doc(hidden)]
    fn exclusively<R>(&self, action: impl FnOnce() -> R) -> R;
}

// SAFETY: a `RawMutex` is exclusive, and it is held throughout the action.
unsafe impl<L: RawMutex> Exclusion for L {
    const UNLOCKED: Self = L::INIT;

    #[inline(always)]
    fn exclusively<R>(&self, action: impl FnOnce() -> R) -> R {
        struct Held<'a, L: RawMutex>(&'a L);

        impl<L: RawMutex> Drop for Held<'_, L> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: the only `Held` is made just after locking, in this context.
                unsafe { self.0.unlock() }
            }
        }

        self.lock();
        let _held = Held(self);
        action()
    }
}

/// A mutex that lends its value to a closure, as critical sections must nest and guards need not.
/// It knows which thread is inside.
pub(crate) struct Locked<L, T> {
    lock: L,
    holder: Holder,
    /// Invariant: through `&self` it is reached only inside `lock.exclusively`.
    value: UnsafeCell<T>,
}

// SAFETY: by the invariant on `value`, threads take turns with it, which is as good as sending it.
unsafe impl<L: Sync, T: Send> Sync for Locked<L, T> {}

impl<L: Lock, T> Locked<L, T> {
    pub(crate) const fn new(value: T) -> Self {
        Self::with_lock(L::UNLOCKED, value)
    }

    pub(crate) const fn with_lock(lock: L, value: T) -> Self {
        Self {
            lock,
            holder: Holder::nobody(),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.lock.exclusively(|| {
            self.holder.set_to_this_thread();
            let _leave = Finally(|| self.holder.clear());
            // SAFETY: by the invariant on `value`, there is no other reference to it.
            action(unsafe { &mut *self.value.get() })
        })
    }

    /// Like `with`, but `None` where this thread would wait for itself.
    #[inline(always)]
    pub(crate) fn unless_held_here<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        (!self.is_held_here()).then(
            #[inline(always)]
            || self.with(action),
        )
    }
}

impl<L, T> Locked<L, T> {
    /// Whether this thread is inside `with`. Builds that cannot tell threads apart say no.
    #[inline(always)]
    pub(crate) fn is_held_here(&self) -> bool {
        self.holder.is_this_thread()
    }

    #[cfg(feature = "std")]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

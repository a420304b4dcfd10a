//! The lock for threads.

#[cfg(target_has_atomic = "8")]
use lock_api::{GuardNoSend, RawMutex};

#[cfg(all(feature = "std", any(target_os = "linux", target_os = "android")))]
type Inner = super::futex_lock::FutexLock;
#[cfg(all(feature = "std", not(any(target_os = "linux", target_os = "android"))))]
type Inner = spin::mutex::SpinMutex<(), spin::Yield>;
#[cfg(all(not(feature = "std"), target_has_atomic = "8"))]
type Inner = spin::mutex::SpinMutex<(), spin::Spin>;

/// A lock for threads that never allocates. It is not fair.
///
/// With `std` on Linux and Android, a waiter sleeps after a short spin, so it does not starve a
/// holder of lower priority. With `std` elsewhere it yields its time slice, and without it spins.
///
/// An interrupt handler that waits for it waits for ever: use `CriticalSectionLock` there. On targets
/// with no atomic swap it is not a [`Lock`](crate::Lock) at all.
#[doc(alias = "default_mutex")]
pub struct DefaultLock(#[cfg(target_has_atomic = "8")] Inner);

#[cfg(target_has_atomic = "8")]
impl DefaultLock {
    #[cold]
    fn wait(&self) {
        if !super::locked::retry_briefly(self) {
            RawMutex::lock(&self.0);
        }
    }
}

// SAFETY: forwards to a `RawMutex`.
#[cfg(target_has_atomic = "8")]
unsafe impl RawMutex for DefaultLock {
    const INIT: Self = Self(<Inner as RawMutex>::INIT);
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        RawMutex::try_lock(&self.0)
    }

    #[inline]
    unsafe fn unlock(&self) {
        // SAFETY: the caller's promise.
        unsafe { RawMutex::unlock(&self.0) }
    }
}

impl core::fmt::Debug for DefaultLock {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("DefaultLock").finish_non_exhaustive()
    }
}

//! The lock for threads.

#[cfg(target_has_atomic = "8")]
use lock_api::{GuardNoSend, RawMutex};

#[cfg(all(target_has_atomic = "8", feature = "std"))]
type Spin = spin::mutex::SpinMutex<(), spin::Yield>;
#[cfg(all(target_has_atomic = "8", not(feature = "std")))]
type Spin = spin::mutex::SpinMutex<(), spin::Spin>;

/// A spin lock that never allocates. With `std` a waiting thread yields its time slice.
///
/// It is not fair and knows nothing of priorities or interrupts; where those matter, supply another
/// [`Lock`](crate::Lock). On targets with no atomic swap it is not a lock at all, and you must.
#[doc(alias = "default_mutex")]
#[derive(Debug)]
pub struct DefaultLock(#[cfg(target_has_atomic = "8")] Spin);

// SAFETY: forwards to a `RawMutex`.
#[cfg(target_has_atomic = "8")]
unsafe impl RawMutex for DefaultLock {
    const INIT: Self = Self(Spin::INIT);
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        RawMutex::lock(&self.0);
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

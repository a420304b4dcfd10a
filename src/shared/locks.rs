//! The two locks that come with the crate. Any `lock_api::RawMutex` can take their place.

use core::cell::Cell;

use lock_api::{GuardNoSend, RawMutex};

#[cfg(all(target_has_atomic = "8", feature = "std"))]
type Spin = spin::mutex::SpinMutex<(), spin::Yield>;
#[cfg(all(target_has_atomic = "8", not(feature = "std")))]
type Spin = spin::mutex::SpinMutex<(), spin::Spin>;

/// A spin lock that never allocates. With `std` a waiting thread yields its time slice.
///
/// It is not fair and knows nothing of priorities or interrupts; where those matter, supply another
/// [`RawMutex`]. On targets with no atomic swap it is not a lock at all, and you must.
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

/// Boost's `null_mutex`, made sound: it is not `Sync`, so the compiler keeps its pool to one thread
/// at a time. Such a pool can live in a `thread_local!`, but not in a `static`.
///
/// It costs a flag, and panics where a real lock would deadlock.
#[doc(alias = "null_mutex", alias = "BOOST_POOL_NO_MT")]
#[derive(Debug)]
pub struct NullLock(Cell<bool>);

// SAFETY: it cannot be shared between threads, and on one thread the flag keeps it exclusive.
unsafe impl RawMutex for NullLock {
    const INIT: Self = Self(Cell::new(false));
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        assert!(self.try_lock(), "a pool was called from inside itself");
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.0.replace(true)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.0.set(false);
    }
}

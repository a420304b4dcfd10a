//! Which thread is running user code under a pool's lock.
//!
//! A source runs under the lock, and an out-of-memory handler behind it may drop a handle, or call
//! `process::exit` and so drop the handles and pools in thread-locals. Such a handle must not wait for
//! the lock, nor such a pool call its source again.

#[cfg(all(feature = "std", segpool_global_tls))]
pub(super) use recorded::Interruption;
#[cfg(not(all(feature = "std", segpool_global_tls)))]
pub(super) use unrecorded::Interruption;

#[cfg(all(feature = "std", segpool_global_tls))]
mod recorded {
    use core::ptr;
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use crate::support::Finally;

    /// That thread, or 0. No ordering is needed, as a thread looks only for what it wrote itself.
    pub(in crate::shared) struct Interruption(AtomicUsize);

    #[inline]
    fn this_thread() -> usize {
        std::thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| ptr::from_ref(mark).addr())
    }

    impl Interruption {
        pub(in crate::shared) const fn none() -> Self {
            Self(AtomicUsize::new(0))
        }

        /// Runs `action`, for which the pool has been locked.
        #[inline(always)]
        pub(in crate::shared) fn during<R>(&self, action: impl FnOnce() -> R) -> R {
            self.0.store(this_thread(), Relaxed);
            let _end = Finally(|| self.0.store(0, Relaxed));
            action()
        }

        #[inline(always)]
        pub(in crate::shared) fn is_on_this_thread(&self) -> bool {
            self.0.load(Relaxed) == this_thread()
        }
    }
}

/// For builds that have no thread-locals, or none that a global allocator made of a pool could use.
#[cfg(not(all(feature = "std", segpool_global_tls)))]
mod unrecorded {
    pub(in crate::shared) struct Interruption;

    impl Interruption {
        pub(in crate::shared) const fn none() -> Self {
            Self
        }

        #[inline(always)]
        pub(in crate::shared) fn during<R>(&self, action: impl FnOnce() -> R) -> R {
            action()
        }

        #[inline(always)]
        pub(in crate::shared) fn is_on_this_thread(&self) -> bool {
            false
        }
    }
}

//! Which thread holds a lock.

pub(crate) use platform::Holder;

#[cfg(any(
    all(feature = "std", segpool_global_tls),
    all(feature = "alloc", segpool_fork)
))]
mod platform {
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    /// A thread's number, or 0 for none. It needs no ordering, as a thread looks only for the number
    /// that it wrote itself. A thread that forks has the same number in the child.
    pub(crate) struct Holder(AtomicUsize);

    #[cfg(all(feature = "std", segpool_global_tls))]
    #[inline]
    fn this_thread() -> usize {
        std::thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| core::ptr::from_ref(mark).addr())
    }

    /// For builds that have no thread-locals, or none that a global allocator could use.
    #[cfg(not(all(feature = "std", segpool_global_tls)))]
    #[inline]
    fn this_thread() -> usize {
        // SAFETY: it has no preconditions.
        unsafe { libc::pthread_self() as usize }
    }

    impl Holder {
        pub(crate) const fn nobody() -> Self {
            Self(AtomicUsize::new(0))
        }

        #[inline(always)]
        pub(crate) fn set_to_this_thread(&self) {
            self.0.store(this_thread(), Relaxed);
        }

        #[inline(always)]
        pub(crate) fn clear(&self) {
            self.0.store(0, Relaxed);
        }

        #[inline(always)]
        pub(crate) fn is_this_thread(&self) -> bool {
            self.0.load(Relaxed) == this_thread()
        }

        #[cfg(all(feature = "std", segpool_fork, not(miri)))]
        pub(crate) fn is_same_as(&self, other: &Self) -> bool {
            self.0.load(Relaxed) == other.0.load(Relaxed)
        }
    }
}

/// These builds cannot tell one thread from another, so the holder is never known.
#[cfg(not(any(
    all(feature = "std", segpool_global_tls),
    all(feature = "alloc", segpool_fork)
)))]
mod platform {
    pub(crate) struct Holder;

    impl Holder {
        pub(crate) const fn nobody() -> Self {
            Self
        }

        #[inline(always)]
        pub(crate) fn set_to_this_thread(&self) {}

        #[inline(always)]
        pub(crate) fn clear(&self) {}

        #[inline(always)]
        pub(crate) fn is_this_thread(&self) -> bool {
            false
        }
    }
}

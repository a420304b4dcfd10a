//! Which pool's lock this thread holds.
//!
//! A source runs under the lock, and an out-of-memory handler behind it may drop a handle, or call
//! `process::exit` and so drop those in thread-locals. Such a handle must not wait for that lock.
//! Without `std` nothing is recorded.

#[cfg(feature = "std")]
std::thread_local! {
    /// The address of the innermost such pool, or 0.
    static INSIDE: core::cell::Cell<usize> = const { core::cell::Cell::new(0) };
}

/// Runs `action`, for which the pool at `_address` has been locked.
#[inline(always)]
pub(super) fn inside<R>(_address: usize, action: impl FnOnce() -> R) -> R {
    #[cfg(feature = "std")]
    let _leave = {
        let outer: usize = INSIDE.with(|inside| inside.replace(_address));
        crate::typed::Finally(move || INSIDE.with(|inside| inside.set(outer)))
    };
    action()
}

#[inline(always)]
pub(super) fn is_inside(_address: usize) -> bool {
    #[cfg(feature = "std")]
    return INSIDE.get() == _address;
    #[cfg(not(feature = "std"))]
    false
}

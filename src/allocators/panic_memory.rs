//! Memory for a panic that the global allocator cannot serve.
//!
//! While `std` prints a backtrace it holds a lock that its report of a failed allocation waits for.
//! So a global allocator that refuses a panicking thread can hang the program.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::alloc::System;

use crate::shared::Locked;
use crate::source::LargeSet;
use crate::{DefaultLock, GlobalSource};

/// Invariant: all came from `System`.
static LENT: Locked<DefaultLock, LargeSet> = Locked::new(LargeSet::new());
/// Whether `LENT` has anything. Whoever frees an allocation has synchronised with its maker.
static ANY_LENT: AtomicBool = AtomicBool::new(false);

/// Memory from `System`, which `owns` will recognise.
pub(super) fn take(layout: Layout) -> Option<NonNull<u8>> {
    let start = LENT.with(|lent| {
        ANY_LENT.store(true, Relaxed);
        lent.malloc(layout, &mut GlobalSource::new(&System))
    });
    start.or_else(|| give_up(layout))
}

#[inline(always)]
pub(super) fn owns(start: NonNull<u8>) -> bool {
    #[cold]
    fn search(start: NonNull<u8>) -> bool {
        LENT.with(|lent| lent.contains(start.addr().get()))
    }
    ANY_LENT.load(Relaxed) && search(start)
}

/// # Safety
/// `start` came from `take`, and is not used again.
#[cold]
pub(super) unsafe fn give(start: NonNull<u8>) {
    LENT.with(|lent| {
        // SAFETY: the caller's promise, and the invariant on `LENT`.
        unsafe { lent.free(start, &mut GlobalSource::new(&System)) };
        ANY_LENT.store(lent.count() > 0, Relaxed);
    });
}

/// Whether a request to the global allocator ends in `take`.
pub(super) fn serves_the_global_allocator() -> bool {
    const PROBE: Layout = Layout::new::<u8>();
    // SAFETY: the size is not 0.
    let probe = core::hint::black_box(unsafe { alloc::alloc::alloc(PROBE) });
    NonNull::new(probe).is_some_and(|start| {
        let ours = owns(start);
        // SAFETY: it has just been allocated.
        unsafe { alloc::alloc::dealloc(probe, PROBE) };
        ours
    })
}

/// The answer when `System` has refused too: failure, or the end of the process if the request
/// could be a backtrace's.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(super) fn give_up(layout: Layout) -> Option<NonNull<u8>> {
    #[cfg(unix)]
    if std::thread::panicking() && layout.size() < 1 << 30 && backtraces_are_on() {
        crate::fault::stop(format_args!(
            "memory allocation of {} bytes failed while panicking",
            layout.size()
        ));
    }
    None
}

/// Like `std::env::var`, this reads `RUST_BACKTRACE`, but it needs no memory.
#[cfg(unix)]
fn backtraces_are_on() -> bool {
    // SAFETY: the name is a C string, and changing the environment meanwhile would be unsafe.
    let value = unsafe { libc::getenv(c"RUST_BACKTRACE".as_ptr()) };
    // SAFETY: a value that is there is a C string.
    !value.is_null() && unsafe { core::ffi::CStr::from_ptr(value) } != c"0"
}

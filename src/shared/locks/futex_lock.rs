//! A lock whose waiters sleep in Linux's `futex`.

use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(target_os = "android")]
use libc::__errno as errno;
#[cfg(not(target_os = "android"))]
use libc::__errno_location as errno;
use lock_api::{GuardNoSend, RawMutex};

const OPEN: u32 = 0;
const TAKEN: u32 = 1;
/// Taken, and someone may be asleep.
const AWAITED: u32 = 2;

/// How often a waiter looks at the lock before it sleeps.
const LOOKS: usize = 100;

pub(super) struct FutexLock(AtomicU32);

impl FutexLock {
    /// It leaves `errno` alone, since a free often comes between a failed call and the reading of that.
    #[cold]
    fn futex(&self, operation: libc::c_int, value: u32) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        let for_ever = ptr::null::<libc::timespec>();
        // SAFETY: it has no preconditions.
        let errno = unsafe { errno() };
        // SAFETY: it is this thread's own.
        let before = unsafe { errno.read() };
        // SAFETY: waiting only reads the word, and waking does not touch it.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, for_ever) };
        // SAFETY: it is this thread's own.
        unsafe { errno.write(before) };
    }

    fn spin_while_taken(&self) {
        (0..LOOKS)
            .take_while(|_| self.0.load(Relaxed) == TAKEN)
            .for_each(|_| core::hint::spin_loop());
    }
}

// SAFETY: only the thread that changes the word from `OPEN` has the lock, until it changes it back.
unsafe impl RawMutex for FutexLock {
    const INIT: Self = Self(AtomicU32::new(OPEN));
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        self.spin_while_taken();
        if self.try_lock() {
            return;
        }
        // A thread that has slept cannot know whether others still do, so it leaves `AWAITED`.
        while self.0.swap(AWAITED, Acquire) != OPEN {
            self.futex(libc::FUTEX_WAIT, AWAITED);
            self.spin_while_taken();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        (self.0.compare_exchange(OPEN, TAKEN, Acquire, Relaxed)).is_ok()
    }

    #[inline]
    unsafe fn unlock(&self) {
        if self.0.swap(OPEN, Release) == AWAITED {
            self.futex(libc::FUTEX_WAKE, 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_the_system_refuses_leaves_errno_alone() {
        // SAFETY: it only fails.
        unsafe { libc::close(-1) };
        FutexLock(AtomicU32::new(OPEN)).futex(libc::FUTEX_WAIT, AWAITED);
        let error = std::io::Error::last_os_error();
        assert_eq!(error.raw_os_error(), Some(libc::EBADF));
    }
}

//! A lock whose waiters sleep until its word changes.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use lock_api::{GuardNoSend, RawMutex};

const OPEN: u32 = 0;
const TAKEN: u32 = 1;
/// Taken, and someone may be asleep.
const AWAITED: u32 = 2;

/// How often a waiter looks at the lock before it sleeps.
const LOOKS: usize = 100;

pub(super) struct FutexLock(AtomicU32);

impl FutexLock {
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
            system::sleep_if(&self.0, AWAITED);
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
            system::wake_one(&self.0);
        }
    }
}

#[cfg(unix)]
mod system {
    use core::sync::atomic::AtomicU32;

    #[cfg(target_os = "android")]
    use libc::__errno as errno;
    #[cfg(not(target_os = "android"))]
    use libc::__errno_location as errno;

    pub(super) fn sleep_if(word: &AtomicU32, value: u32) {
        futex(word, libc::FUTEX_WAIT, value);
    }

    #[cold]
    pub(super) fn wake_one(word: &AtomicU32) {
        futex(word, libc::FUTEX_WAKE, 1);
    }

    /// It leaves `errno` alone, since a free often comes between a failed call and the reading of that.
    fn futex(word: &AtomicU32, operation: libc::c_int, value: u32) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        let for_ever = core::ptr::null::<libc::timespec>();
        // SAFETY: it has no preconditions.
        let errno = unsafe { errno() };
        // SAFETY: it is this thread's own.
        let before = unsafe { errno.read() };
        // SAFETY: waiting only reads the word, and waking does not touch it.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, for_ever) };
        // SAFETY: it is this thread's own.
        unsafe { errno.write(before) };
    }

    #[test]
    fn a_wait_that_the_system_refuses_leaves_errno_alone() {
        // SAFETY: it only fails.
        unsafe { libc::close(-1) };
        sleep_if(&AtomicU32::new(0), 1);
        let error = std::io::Error::last_os_error();
        assert_eq!(error.raw_os_error(), Some(libc::EBADF));
    }
}

#[cfg(windows)]
mod system {
    use core::sync::atomic::AtomicU32;

    const INFINITE: u32 = u32::MAX;

    #[link(name = "synchronization")]
    unsafe extern "system" {
        fn WaitOnAddress(word: &AtomicU32, value: &u32, bytes: usize, milliseconds: u32) -> i32;
        safe fn WakeByAddressSingle(word: &AtomicU32);
    }

    pub(super) fn sleep_if(word: &AtomicU32, value: u32) {
        // SAFETY: it only reads the two, which have that size.
        unsafe { WaitOnAddress(word, &value, size_of::<u32>(), INFINITE) };
    }

    #[cold]
    pub(super) fn wake_one(word: &AtomicU32) {
        WakeByAddressSingle(word);
    }
}

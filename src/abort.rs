//! Ending the process where a panic is not allowed, as it is not inside an allocator.

/// Prints a line and aborts. It takes no lock, not even that of `stderr`, and no memory.
#[cfg(all(feature = "std", unix))]
#[cold]
pub(crate) fn stop(message: core::fmt::Arguments<'_>) -> ! {
    use std::io::Write;
    let mut line = std::io::Cursor::new([0u8; 256]);
    let _ = writeln!(line, "{message}");
    let line = &line.get_ref()[..line.position() as usize];
    // SAFETY: it reads those bytes and no others.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    std::process::abort()
}

/// Aborts the process if it is dropped, which only unwinding does.
struct AbortOnDrop;

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        #[cfg(all(feature = "std", unix))]
        stop(format_args!("segpool: an allocator must not unwind"));
        // A panic during unwinding aborts.
        #[cfg(not(all(feature = "std", unix)))]
        panic!("an allocator must not unwind");
    }
}

#[cfg(all(feature = "std", unix, segpool_global_tls))]
std::thread_local! {
    /// Whether this thread is inside `without_unwinding`.
    static MUST_NOT_UNWIND: core::cell::Cell<bool> = const { core::cell::Cell::new(false) };
}

/// Only checked builds look for faults, so only they pay for keeping `MUST_NOT_UNWIND`.
#[cfg(all(feature = "std", unix, segpool_global_tls))]
const REPORTS_FAULTS: bool = cfg!(any(debug_assertions, feature = "checked"));

/// Runs an allocator's `action`. A fault or any other panic in it aborts the process.
#[inline(always)]
pub(crate) fn without_unwinding<R>(action: impl FnOnce() -> R) -> R {
    #[cfg(all(feature = "std", unix, segpool_global_tls))]
    let outer: Option<bool> = REPORTS_FAULTS.then(|| MUST_NOT_UNWIND.replace(true));
    let guard = AbortOnDrop;
    let result = action();
    core::mem::forget(guard);
    #[cfg(all(feature = "std", unix, segpool_global_tls))]
    outer.inspect(|&outer| MUST_NOT_UNWIND.set(outer));
    result
}

/// Panics with `message`. Inside `without_unwinding` it aborts at once, if it can tell: the panic
/// would abort too, but only after its hook had run, and allocated, under the allocator's lock.
#[cold]
pub(crate) fn panic_or_stop(message: core::fmt::Arguments<'_>) -> ! {
    #[cfg(all(feature = "std", unix, segpool_global_tls))]
    if MUST_NOT_UNWIND.get() {
        stop(message);
    }
    panic!("{message}");
}

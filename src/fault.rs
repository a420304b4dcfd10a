//! Misuse that checked builds catch, and how it is reported.

use core::fmt;

/// Whether this is a debug build or has the `checked` feature.
pub(crate) const CHECKED: bool = cfg!(any(debug_assertions, feature = "checked"));

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    DoubleFree,
    Foreign,
    Interior,
    NeverHandedOut,
    RunIntoFree,
    RunPastBlock,
    LinkOverwritten,
    UnknownLarge,
}

impl Fault {
    /// Panics, or inside an allocator aborts, with the fault and its address.
    #[cold]
    pub(crate) fn report(self, address: usize) -> ! {
        let message: Message = Message(self, address);
        // A panic would run its hook, and allocate, under the allocator's lock.
        #[cfg(all(feature = "std", unix))]
        if calls::any(|_| true) {
            stop(format_args!("{message}"));
        }
        panic!("{message}");
    }
}

struct Message(Fault, usize);

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what: &str = match self.0 {
            Fault::DoubleFree => "double free of the chunk",
            Fault::Foreign => "free of a foreign pointer, not from this pool,",
            Fault::Interior => "free of a pointer into the middle of a chunk",
            Fault::NeverHandedOut => "free of a chunk that was never handed out,",
            Fault::RunIntoFree => "free of a run that reaches into free chunks",
            Fault::RunPastBlock => "free of a run that reaches past the end of its block",
            Fault::LinkOverwritten => {
                "use after free: the free-list link was overwritten in the chunk"
            }
            Fault::UnknownLarge => {
                "double free, or free of a foreign pointer, as a large allocation"
            }
        };
        write!(f, "segpool: {what} at {:#x}", self.1)
    }
}

/// Prints a line and aborts. It takes no lock, not even that of `stderr`, and no memory.
#[cfg(all(feature = "std", unix))]
#[cold]
pub(crate) fn stop(message: fmt::Arguments<'_>) -> ! {
    use std::io::Write;
    let mut line = std::io::Cursor::new([0u8; 256]);
    let _ = writeln!(line, "{message}");
    let line = &line.get_ref()[..line.position() as usize];
    // SAFETY: it reads those bytes and no others.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    std::process::abort()
}

/// Aborts the process if it is dropped, which only unwinding does.
struct Abort;

impl Drop for Abort {
    fn drop(&mut self) {
        #[cfg(all(feature = "std", unix))]
        stop(format_args!("segpool: an allocator must not unwind"));
        #[cfg(not(all(feature = "std", unix)))]
        panic!("an allocator must not unwind");
    }
}

#[inline(always)]
fn or_abort<R>(action: impl FnOnce() -> R) -> R {
    let abort = Abort;
    let result = action();
    core::mem::forget(abort);
    result
}

/// Runs an allocator's `action`. A fault or any other panic in it aborts the process.
#[inline(always)]
pub(crate) fn without_unwinding<R>(action: impl FnOnce() -> R) -> R {
    if CHECKED {
        calls::enter((0, 0), action)
    } else {
        or_abort(action)
    }
}

/// Like `without_unwinding`, for an `action` that takes `lock`. It is `None` if this thread is
/// inside another such action, so that it would wait for itself: a source or a panic has come back.
#[inline(always)]
pub(crate) fn unless_inside<T, R>(lock: &T, action: impl FnOnce() -> R) -> Option<R> {
    (!is_inside(lock)).then(|| calls::enter(calls::key(lock), action))
}

/// Whether this thread is inside `unless_inside` for `lock`. Without thread-locals it cannot tell.
#[inline(always)]
pub(crate) fn is_inside<T>(lock: &T) -> bool {
    calls::any(|key| key == calls::key(lock))
}

/// The allocator calls that this thread is in the middle of.
mod calls {
    /// The address and the size of a lock, since one can lie at the start of another.
    pub(super) type Key = (usize, usize);

    #[inline(always)]
    pub(super) fn key<T>(lock: &T) -> Key {
        (core::ptr::from_ref(lock).addr(), size_of::<T>())
    }

    #[cfg(all(feature = "std", segpool_global_tls))]
    pub(super) use recorded::{any, enter};

    #[cfg(not(all(feature = "std", segpool_global_tls)))]
    #[inline(always)]
    pub(super) fn any(_: impl Fn(Key) -> bool) -> bool {
        false
    }

    #[cfg(not(all(feature = "std", segpool_global_tls)))]
    #[inline(always)]
    pub(super) fn enter<R>(_: Key, action: impl FnOnce() -> R) -> R {
        super::or_abort(action)
    }

    #[cfg(all(feature = "std", segpool_global_tls))]
    mod recorded {
        use core::cell::Cell;
        use core::ptr::NonNull;

        use super::Key;

        #[derive(Clone, Copy)]
        struct Call {
            key: Key,
            outer: Option<NonNull<Call>>,
        }

        std::thread_local! {
            /// Invariant: leads through locals of `enter` calls that have not returned.
            static INNERMOST: Cell<Option<NonNull<Call>>> = const { Cell::new(None) };
        }

        #[inline(always)]
        pub(in crate::fault) fn any(matches: impl Fn(Key) -> bool) -> bool {
            // SAFETY: the invariant on `INNERMOST`.
            let read = |call: Option<NonNull<Call>>| call.map(|call| unsafe { call.read() });
            core::iter::successors(read(INNERMOST.get()), |call| read(call.outer))
                .any(|call| matches(call.key))
        }

        #[inline(always)]
        pub(in crate::fault) fn enter<R>(key: Key, action: impl FnOnce() -> R) -> R {
            let outer = INNERMOST.get();
            let call = Call { key, outer };
            INNERMOST.set(Some(NonNull::from(&call)));
            let result = crate::fault::or_abort(action);
            INNERMOST.set(outer);
            result
        }
    }
}

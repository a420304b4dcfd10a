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

#[cfg(feature = "std")]
std::thread_local! {
    static IN_ALLOCATOR: core::cell::Cell<bool> = const { core::cell::Cell::new(false) };
}

impl Fault {
    /// Panics, or inside an allocator aborts, with the fault and its address.
    #[cold]
    pub(crate) fn report(self, address: usize) -> ! {
        let message: Message = Message(self, address);
        // A panic allocates, perhaps from the very allocator whose lock is held.
        #[cfg(feature = "std")]
        if IN_ALLOCATOR.get() {
            use std::io::Write;
            let _ = writeln!(std::io::stderr(), "{message}");
            std::process::abort();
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

/// Runs an allocator's `action`. A fault or any other panic in it aborts the process.
#[inline(always)]
pub(crate) fn without_unwinding<R>(action: impl FnOnce() -> R) -> R {
    struct Abort;

    impl Drop for Abort {
        fn drop(&mut self) {
            panic!("an allocator must not unwind");
        }
    }

    let abort: Abort = Abort;
    #[cfg(feature = "std")]
    let nested: bool = CHECKED && IN_ALLOCATOR.replace(true);
    let result: R = action();
    #[cfg(feature = "std")]
    if CHECKED {
        IN_ALLOCATOR.set(nested);
    }
    core::mem::forget(abort);
    result
}

//! Misuse that checked builds catch, and how it is reported.

use core::fmt;

use crate::abort::panic_or_stop;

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
        panic_or_stop(format_args!("{}", Message(self, address)))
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

//! Taking the tree's lock, and afterwards waking those who were served under it.

use core::panic::AssertUnwindSafe;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;
use std::panic::catch_unwind;
use std::thread::Thread;

use super::super::sync::{IS_WAKING, exit_has_ended_other_threads, forks};
use super::{Account, Ledger};

/// Whom to wake for a waiter. A thread needs no waker, which would have to be allocated.
pub(in super::super) enum Sleeper {
    Task(Waker),
    Thread(Thread),
}

impl Sleeper {
    /// A waker's panic has been reported by the hook, and ends here: the caller may be an allocator, and has others
    /// to wake.
    fn wake(self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| match self {
            Self::Task(waker) => waker.wake(),
            Self::Thread(thread) => thread.unpark(),
        }));
        // Dropping what it panicked with is user code too.
        core::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(outcome))));
    }
}

impl<M> Account<M> {
    /// Runs `action` under the tree's lock, and then wakes whom it has served.
    pub(super) fn with_ledger<R>(&self, action: impl FnOnce(&mut Ledger<M>) -> R) -> R {
        let (result, has_to_wake) = self.tree.ledger.with(|ledger| {
            if self.has_forked() {
                ledger.lines.forget_lost_threads();
                self.tree.forks.store(forks(), Relaxed);
            }
            let (result, lines) = (action(ledger), &mut ledger.lines);
            // A waker may free what it was given, and so serve the next. It leaves that one to a loop that is
            // running already, or the stack would grow with the line.
            let has_to_wake: bool = core::mem::take(&mut lines.has_due)
                && !(lines.wakers_at_work > 0 && IS_WAKING.with(|is_waking| is_waking.get()));
            lines.wakers_at_work += usize::from(has_to_wake);
            (result, has_to_wake)
        });
        if has_to_wake {
            self.wake_all_due();
        }
        result
    }

    fn wake_all_due(&self) {
        let next = |Ledger { lines, .. }: &mut Ledger<M>| {
            let due: Option<Option<Sleeper>> = lines.next_due();
            // A waker that forks finds the count cleared.
            lines.wakers_at_work = lines.wakers_at_work.saturating_sub(due.is_none().into());
            due
        };
        let was_waking: bool = IS_WAKING.with(|is_waking| is_waking.replace(true));
        (core::iter::from_fn(|| self.tree.ledger.with(next)).flatten()).for_each(Sleeper::wake);
        IS_WAKING.with(|is_waking| is_waking.set(was_waking));
    }

    #[cold]
    #[inline(never)]
    pub(super) fn serve_waiters(&self) {
        if !exit_has_ended_other_threads() {
            self.with_ledger(|ledger| ledger.lines.serve(self));
        }
    }

    fn has_forked(&self) -> bool {
        self.tree.forks.load(Relaxed) != forks()
    }

    /// Clears the lines of waiters that a `fork` has left behind, and says whether there has been one.
    #[cold]
    pub(super) fn catch_up_with_fork(&self) -> bool {
        let has_forked: bool = self.has_forked();
        if has_forked {
            self.serve_waiters();
        }
        has_forked
    }
}

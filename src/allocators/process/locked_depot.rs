//! A depot behind its lock, and the fetching and returning of its blocks outside that lock.

use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::deferred_source::PendingBlocks;
use super::depot::Depot;
use crate::abort::without_unwinding;
use crate::shared::{ForkLock, Locked};
use crate::source::pages;
use crate::{OomHandler, UserAllocator};

/// The allocator underneath a process-wide one.
///
/// # Safety
/// Any `SOURCE` can free what another has given.
pub(in crate::allocators) unsafe trait FirstLevel:
    UserAllocator
{
    const SOURCE: Self;
}

/// On a cache line of its own, as every large request reads it.
#[repr(align(128))]
struct Chores {
    sharing: AtomicBool,
    sweeping: AtomicBool,
}

/// Spares the cache line a store that would change nothing.
#[inline(always)]
fn publish(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

/// Each call here is `None`, or does nothing, if this thread holds the lock already. Only a panic
/// under the lock can bring that about, and it ends in an abort.
pub(in crate::allocators) struct LockedDepot<D, F> {
    /// Invariant: the depot's blocks came from `F`.
    state: Locked<ForkLock, (D, Option<OomHandler>)>,
    /// Copies of `Depot::is_sharing_due` and `is_sweeping`, so that asking needs no lock.
    due: Chores,
    first_level: PhantomData<fn() -> F>,
}

impl<D: Depot, F: FirstLevel> LockedDepot<D, F> {
    /// `depot` is new, and `slot` tells its lock from the other allocators'.
    pub(super) const fn new(slot: usize, depot: D) -> Self {
        Self {
            state: Locked::with_lock(ForkLock::new(slot), (depot, None)),
            due: Chores {
                sharing: AtomicBool::new(false),
                sweeping: AtomicBool::new(false),
            },
            first_level: PhantomData,
        }
    }

    /// Calls `action` under the lock. If it fails for want of a block, this fetches the block and
    /// calls it again, until the first level refuses. Blocks that it releases go back.
    #[inline(always)]
    pub(super) fn visit<R>(&self, mut action: impl FnMut(&mut D) -> Option<R>) -> Option<R> {
        let mut pending = PendingBlocks::NONE;
        loop {
            let result = self.state.unless_held_here(
                #[inline(always)]
                |(depot, _)| {
                    // SAFETY: all blocks that are pending here are `F`'s.
                    unsafe { depot.source().swap(&mut pending) };
                    let result = action(depot);
                    // SAFETY: as above.
                    unsafe { depot.source().swap(&mut pending) };
                    publish(&self.due.sharing, depot.is_sharing_due());
                    publish(&self.due.sweeping, depot.is_sweeping());
                    result
                },
            )?;
            // SAFETY: as above.
            if pending.is_empty() || !unsafe { Self::exchange(&mut pending, result.is_none()) } {
                return result;
            }
        }
    }

    /// Like `visit`, for an `action` that needs no block.
    #[inline(always)]
    pub(super) fn update<R>(&self, mut action: impl FnMut(&mut D) -> R) -> Option<R> {
        self.visit(|depot| Some(action(depot)))
    }

    /// Returns blocks to the first level, and with `fetch` asks it for the one that is wanted. Says
    /// whether it asked, in which case there is reason to call the depot again.
    ///
    /// # Safety
    /// The blocks are `F`'s.
    #[cold]
    unsafe fn exchange(pending: &mut PendingBlocks, fetch: bool) -> bool {
        let mut source = F::SOURCE;
        without_unwinding(|| {
            // SAFETY: the caller's promise.
            unsafe { pending.return_to(&mut source) };
            // SAFETY: the caller's promise.
            fetch && unsafe { pending.fetch_from(&mut source) }
        })
    }

    #[inline(always)]
    pub(super) fn is_sharing_due(&self) -> bool {
        self.due.sharing.load(Relaxed)
    }

    /// Takes a step of the sweep, if there is one.
    #[inline(always)]
    pub(super) fn sweep_if_due(&self) {
        if self.due.sweeping.load(Relaxed) {
            self.sweep();
        }
    }

    #[cold]
    #[inline(never)]
    fn sweep(&self) {
        if let Some(mut step) = self.visit(Depot::begin_sweep_step) {
            // SAFETY: they are the step's alone.
            step.discard_with(|start, bytes| unsafe { pages::discard(start, bytes) });
            // SAFETY: it came from this depot.
            self.update(|depot| unsafe { depot.end_sweep_step(&mut step) });
        }
    }

    pub(super) fn with_handler<R>(
        &self,
        action: impl FnOnce(&mut Option<OomHandler>) -> R,
    ) -> Option<R> {
        self.state.unless_held_here(|(_, handler)| action(handler))
    }

    #[cfg(feature = "std")]
    pub(super) fn is_held_here(&self) -> bool {
        self.state.is_held_here()
    }
}

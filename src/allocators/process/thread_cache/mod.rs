//! A thread's own free lists, which spare it the lock.
//!
//! A cache has a *bin* for each class and one *budget* of bytes, which it lends to the bins as they
//! need it. A call therefore looks at one bin alone: `pop` needs an allocation on its list, and `push`
//! needs room that was lent before.
//!
//! ```text
//!                  the budget, 128 KiB
//!   ┌────────────────┬──────────────┬─────────────────────┐
//!   │ ██████████░░░░ │ ████░░░░░░░░ │       unlent        │    █ free allocations
//!   └────────────────┴──────────────┴─────────────────────┘    ░ room for more
//!     bin of 32 bytes  bin of 96 bytes
//!         ▲      │
//!  refill │      │ overflow        under the lock, a batch at a time (`trade`)
//!         │      ▼
//!         the depot, which counts all that is in a cache as in use
//! ```
//!
//! Say that a thread frees 10,000 nodes of 32 bytes. The first finds no room, so the bin is lent a
//! quarter of what is unlent, which holds 1,024. That repeats, with no lock, until the bin reaches its
//! own limit of 64 KiB. From then on it gives half of its nodes to the depot whenever it is full. If
//! the budget runs out first, the cache recalls the room that the bins are not using, and if that is
//! too little it *evicts*: the bins of the largest classes give half of theirs to the depot.

mod bin;
mod budget;
mod rows;
mod trade;

use core::cell::Cell;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(in crate::allocators) use self::bin::Bin;
use self::budget::Budget;
use self::trade::Trade;
use super::depot::Depot;
use super::locked_depot::{FirstLevel, LockedDepot};
use crate::abort::without_unwinding;
use crate::allocators::size_classes::size_of_class;

/// The budget that every cache starts with.
pub(super) const USUAL_CACHE_BYTES: usize = 128 << 10;
/// So many caches start with their bins at full size, and may enlarge their budgets. The rest start
/// small, so that a crowd of threads that do little keeps little.
const ROOMY_CACHES: usize = 32;

static OPEN_CACHES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing would empty the cache when the thread ends, so it has no budget yet.
    Unused,
    Open,
    /// It is being opened, or its thread is ending. With no budget, it passes every call on.
    Closed,
}

/// Only its own thread ever touches it.
pub(in crate::allocators) struct ThreadCache<D: 'static, F: 'static, Bins: ?Sized = [Bin]> {
    /// Always leads to the same one. On Rust 1.85 a constant cannot refer to a static that has a lock.
    depot: fn() -> &'static LockedDepot<D, F>,
    /// Arranges for `close` to be called when the thread ends, and says whether it could.
    close_at_exit: fn() -> bool,
    /// How far the budget of a roomy cache may grow.
    most_bytes: usize,
    phase: Cell<Phase>,
    budget: Budget,
    /// Invariant: one for each class in order, with allocations from `depot` alone.
    bins: Bins,
}

impl<D, F, const N: usize> ThreadCache<D, F, [Bin; N]> {
    /// # Safety
    /// `depot` always returns the same.
    pub(super) const unsafe fn new(
        depot: fn() -> &'static LockedDepot<D, F>,
        most_bytes: usize,
        close_at_exit: fn() -> bool,
    ) -> Self {
        let (mut bins, mut class) = ([const { Bin::new(0) }; N], 0);
        while class < N {
            bins[class] = Bin::new(size_of_class(class));
            class += 1;
        }
        Self {
            depot,
            close_at_exit,
            most_bytes,
            phase: Cell::new(Phase::Unused),
            budget: Budget::none(),
            bins,
        }
    }
}

impl<D: Depot, F: FirstLevel> ThreadCache<D, F> {
    #[inline(always)]
    pub(super) fn pop(&self, class: usize) -> Option<NonNull<u8>> {
        self.bins.get(class)?.pop()
    }

    /// Whether it keeps anything.
    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.phase.get() == Phase::Open
    }

    /// Whether `pop` would succeed.
    #[inline(always)]
    pub(super) fn has(&self, class: usize) -> bool {
        self.bins
            .get(class)
            .is_some_and(|bin| bin.first().is_some())
    }

    /// Returns whether the bin had room.
    ///
    /// # Safety
    /// `start` is an allocation of `class` from this cache's depot. If this succeeds it is not used again.
    #[inline(always)]
    pub(super) unsafe fn push(&self, class: usize, start: NonNull<u8>) -> bool {
        let bin = self.bins.get(class).filter(|bin| bin.room() > 0);
        // SAFETY: the caller's promise, and it has room.
        bin.map(|bin| unsafe { bin.push(start, 1) }).is_some()
    }

    /// What follows a failed `pop`: takes an allocation from the depot, and with it a batch for the bin.
    #[cold]
    #[inline(never)]
    pub(super) fn refill(&self, class: usize) -> Option<NonNull<u8>> {
        self.open_on_first_use();
        self.trade(|trade| trade.refill(class))
    }

    /// What follows a failed `push`: makes room, if need be by giving allocations to the depot.
    ///
    /// # Safety
    /// As for `push`, but it always succeeds.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn overflow(&self, class: usize, start: NonNull<u8>) {
        self.open_on_first_use();
        let bin = &self.bins[class];
        if self.budget.widen(bin, &self.bins) {
            // SAFETY: the caller's promise, and it now has room.
            return unsafe { bin.push(start, 1) };
        }
        self.trade(|trade| {
            // SAFETY: the caller's promise. This closure runs once, since it does not fail.
            unsafe { trade.overflow(class, start) };
            Some(())
        });
    }

    /// Gives everything back to the depot, and goes back to its usual size.
    pub(super) fn empty(&self) {
        self.empty_bins(|bin| bin.bytes() > 0);
        // From inside another call, the depot cannot be reached.
        if self.bins.iter().all(|bin| bin.bytes() == 0) {
            self.budget.restart(USUAL_CACHE_BYTES, &self.bins);
        }
    }

    /// Empties the bins that this thread only frees to, so that they hold no block back when another
    /// size wants memory.
    pub(super) fn empty_draining_bins(&self) {
        self.empty_bins(Bin::is_draining);
    }

    fn empty_bins(&self, chosen: fn(&Bin) -> bool) {
        if self.bins.iter().any(chosen) {
            self.trade(|trade| {
                trade.empty_bins(chosen);
                Some(())
            });
        }
    }

    /// Gives back what a run wants to grow into at `addresses`, then calls `resize` under the same lock.
    #[inline(always)]
    pub(super) fn vacate_and<R>(
        &self,
        addresses: Range<usize>,
        resize: impl Fn(&mut D) -> Option<R>,
    ) -> Option<R> {
        self.trade(|trade| resize(trade.vacate(addresses.clone())))
    }

    /// Runs `action` under the depot's lock, as `LockedDepot::visit` does.
    #[inline(always)]
    fn trade<R>(&self, mut action: impl FnMut(&mut Trade<'_, D>) -> Option<R>) -> Option<R> {
        (self.depot)().visit(|depot| {
            // SAFETY: the invariant on `bins`.
            action(&mut unsafe { Trade::new(&self.bins, &self.budget, depot) })
        })
    }

    #[inline]
    fn open_on_first_use(&self) {
        if self.phase.get() == Phase::Unused {
            self.open();
        }
    }

    #[cold]
    fn open(&self) {
        // Registering a destructor may allocate, and that must not come back here.
        self.phase.set(Phase::Closed);
        if !(self.close_at_exit)() {
            return;
        }
        self.phase.set(Phase::Open);
        if OPEN_CACHES.fetch_add(1, Relaxed) < ROOMY_CACHES {
            self.budget.grant(USUAL_CACHE_BYTES, self.most_bytes);
            self.bins.iter().for_each(Bin::raise_limit_fully);
        } else {
            self.budget.grant(USUAL_CACHE_BYTES, USUAL_CACHE_BYTES);
        }
    }

    /// Empties it for good. Whatever the thread frees afterwards goes to the depot.
    pub(super) fn close(&self) {
        without_unwinding(|| self.empty());
        self.budget.withdraw(&self.bins);
        if self.phase.replace(Phase::Closed) == Phase::Open {
            OPEN_CACHES.fetch_sub(1, Relaxed);
        }
    }
}

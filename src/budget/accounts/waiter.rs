//! One waiter's record, and its marks on the accounts that it has reached. All of it is used under the tree's lock.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;
use std::boxed::Box;

use intrusive_collections::RBTreeLink;

use super::super::sync::{Holder, OutOfMemory};
use super::Account;
use super::family::AccountRef;
use super::waking::Sleeper;

/// Names a waiter. Lower tickets are served first.
pub(super) type Ticket = u64;

/// What the waiters that have *reached* an account ask of it: those in its line, and those that have passed it. While
/// there are any the account is awaited, so only the holder of the lock can add to its count.
#[derive(Default)]
pub(super) struct Demand {
    pub(super) waiters: usize,
    wanted: u128,
    /// The part of that which is kept for those that have passed.
    promised: usize,
    /// No request of its own or a descendant's waiters is larger.
    pub(super) largest: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    /// Those that have an outcome, and are to be woken.
    Due,
    /// Those that want bytes of the account at this address.
    ForRoom(usize),
    /// Those that want to know when the account at this address falls short.
    ForPressure(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Served,
    Refused(OutOfMemory),
    /// It has nothing, and should start afresh.
    LookAgain,
}

pub(super) struct Waiter<M> {
    pub(super) by_place: RBTreeLink,
    pub(super) by_account: RBTreeLink,
    pub(super) account: AccountRef<M>,
    /// Or `None` if it waits for pressure.
    pub(super) bytes: Option<usize>,
    pub(super) ticket: Ticket,
    pub(super) line: Cell<Option<Line>>,
    /// How many accounts of its chain have promised it the bytes. It is in the line of the next.
    pub(super) promises: Cell<usize>,
    pub(super) outcome: Cell<Option<Outcome>>,
    pub(super) sleeper: Cell<Option<Sleeper>>,
    /// The thread that last asked for its outcome.
    pub(super) asker: Holder,
}

impl<M> Waiter<M> {
    /// `None` if the heap refuses.
    pub(super) fn boxed(account: &AccountRef<M>, bytes: Option<usize>) -> Option<Box<Self>> {
        // SAFETY: the size is not 0.
        let place: NonNull<Self> =
            NonNull::new(unsafe { std::alloc::alloc(Layout::new::<Self>()) })?.cast();
        let waiter: Self = Self {
            by_place: RBTreeLink::new(),
            by_account: RBTreeLink::new(),
            account: account.clone(),
            bytes,
            ticket: 0,
            line: Cell::new(None),
            promises: Cell::new(0),
            outcome: Cell::new(None),
            sleeper: Cell::new(None),
            asker: Holder::nobody(),
        };
        // SAFETY: it has just been allocated for one.
        unsafe { place.write(waiter) };
        // SAFETY: it is the global allocator's, with a box's layout, and initialised.
        Some(unsafe { Box::from_raw(place.as_ptr()) })
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.unwrap_or(0)
    }

    pub(super) fn promisers(&self) -> impl Iterator<Item = &Account<M>> {
        self.account.chain().take(self.promises.get())
    }

    /// The account in whose line it stands.
    pub(super) fn obstacle(&self) -> &Account<M> {
        (self.account.chain().nth(self.promises.get())).unwrap_or(&self.account)
    }

    fn fits(&self, account: &Account<M>, promised: usize) -> bool {
        let room: usize = (account.counter.ceiling()).saturating_sub(account.counter.count());
        self.bytes() <= room.saturating_sub(promised)
    }

    /// Whether a promise can no longer be kept, since a limit was lowered or overdrawn.
    pub(super) fn is_let_down(&self) -> bool {
        self.promisers().any(|account| !self.fits(account, 0))
    }

    /// Puts it on the books of the account whose line it joins.
    pub(super) fn reach(&self, account: &Account<M>) {
        let mut demand = account.demand.lock();
        demand.waiters += 1;
        demand.wanted += self.bytes() as u128;
        account.counter.set_awaited(true);
    }

    /// Gets the promise of the account in whose line it is first, if that has room.
    pub(super) fn try_pass(&self, account: &Account<M>) -> bool {
        let mut demand = account.demand.lock();
        let fits: bool = self.fits(account, demand.promised);
        if fits {
            demand.promised += self.bytes();
            self.promises.set(self.promises.get() + 1);
        }
        fits
    }

    /// Takes it off the books of every account that it has reached.
    pub(super) fn withdraw(&self) {
        let is_in_line: bool = matches!(self.line.get(), Some(Line::ForRoom(_)));
        let promises: usize = self.promises.take();
        let reached = self
            .account
            .chain()
            .take(promises + usize::from(is_in_line));
        for (level, account) in reached.enumerate() {
            let mut demand = account.demand.lock();
            demand.waiters -= 1;
            demand.wanted -= self.bytes() as u128;
            demand.promised -= if level < promises { self.bytes() } else { 0 };
            account.counter.set_awaited(demand.waiters > 0);
        }
    }
}

impl<M> Account<M> {
    pub(super) fn shortfall_under_lock(&self) -> usize {
        let wanted: u128 = self.counter.count() as u128 + self.demand.lock().wanted;
        let short: u128 = wanted.saturating_sub(self.counter.ceiling() as u128);
        usize::try_from(short).unwrap_or(usize::MAX)
    }
}

//! Charges that wait their turn.
//!
//! Each account has a line. A waiter joins that of its own account. When it is first there and its bytes
//! fit, they are charged there and it moves on to the parent's line, and so on to the top. So a waiter
//! that its own account holds back is in nobody else's way. Whoever frees memory does this work for the
//! waiters, and wakes only those that are done.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::fence;
use core::task::{Poll, Waker};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::vec::Vec;

use super::super::sync::{MutexGuard, OutOfMemory, thread_local};
use super::Account;

thread_local! {
    /// The lines allocate under their lock, so an out-of-memory handler may run there and drop a buffer.
    /// That free must not wait.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no such form")]
    static HOLDS_LINES: Cell<bool> = Cell::new(false);
}

/// Names a waiter. Lower tickets are served first.
pub(in super::super) type Ticket = u64;

struct Waiter<M> {
    /// Invariant: the waiter's owner has an `Arc` of it too, so no account ends under the lock.
    account: Arc<Account<M>>,
    bytes: usize,
    /// How many accounts of its chain have been charged. It is in the line of the next.
    charged: usize,
    outcome: Poll<Result<(), OutOfMemory>>,
    waker: Option<Waker>,
}

pub(super) struct Lines<M> {
    next_ticket: Ticket,
    waiters: BTreeMap<Ticket, Waiter<M>>,
    /// Each line is the tickets under its account's address.
    places: BTreeSet<(usize, Ticket)>,
    /// Wakers are user code, so they are kept until the lock is released.
    due: Vec<WakeOnDrop>,
}

/// If one waker panics, the others still run.
struct WakeOnDrop(Option<Waker>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Waker::wake);
    }
}

fn line_of<M>(account: &Account<M>) -> usize {
    core::ptr::from_ref(account).addr()
}

impl<M> Lines<M> {
    pub(super) fn new() -> Self {
        Self {
            next_ticket: 0,
            waiters: BTreeMap::new(),
            places: BTreeSet::new(),
            due: Vec::new(),
        }
    }

    fn first_at(&self, account: &Account<M>) -> Option<Ticket> {
        let line = line_of(account);
        let &(found, ticket) = self.places.range((line, 0)..).next()?;
        (found == line).then_some(ticket)
    }

    fn join(&mut self, account: &Account<M>, ticket: Ticket) {
        self.places.insert((line_of(account), ticket));
        account.counter.set_awaited(true);
    }

    /// Moves on every waiter that now fits, in the lines of `lowest`'s chain.
    fn serve(&mut self, lowest: &Account<M>) {
        for account in lowest
            .chain()
            .filter(|account| account.counter.is_awaited())
        {
            while self.serve_first(account).is_some() {}
        }
    }

    /// `None` if the line is empty, or its first has to go on waiting.
    fn serve_first(&mut self, account: &Account<M>) -> Option<()> {
        let Some(ticket) = self.first_at(account) else {
            account.counter.set_awaited(false);
            return None;
        };
        let waiter = self.waiters.get_mut(&ticket)?;
        account.counter.try_add(waiter.bytes).ok()?;
        waiter.charged += 1;
        self.places.remove(&(line_of(account), ticket));
        match account.guarantor() {
            Some(guarantor) => self.join(guarantor, ticket),
            None => {
                waiter.account.note_peaks();
                waiter.outcome = Poll::Ready(Ok(()));
                self.due.push(WakeOnDrop(waiter.waker.take()));
            }
        }
        Some(())
    }
}

impl<M> Waiter<M> {
    /// Leaves its line and gives back what it has been charged. The caller then serves its chain.
    fn withdraw(&mut self, ticket: Ticket, places: &mut BTreeSet<(usize, Ticket)>) {
        let mut chain = self.account.chain();
        for account in chain.by_ref().take(core::mem::take(&mut self.charged)) {
            account.counter.subtract(self.bytes);
        }
        if let Some(account) = chain.next() {
            places.remove(&(line_of(account), ticket));
        }
    }
}

impl<M> Account<M> {
    /// Runs `action` under the tree's lock, and then wakes whom it has served.
    fn with_lines<R>(&self, action: impl FnOnce(&mut Lines<M>) -> R) -> R {
        let lines = self
            .tree
            .lines
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let result = Self::while_holding(lines, action);
        self.serve_missed();
        result
    }

    fn while_holding<R>(
        mut lines: MutexGuard<'_, Lines<M>>,
        action: impl FnOnce(&mut Lines<M>) -> R,
    ) -> R {
        let outer = HOLDS_LINES.try_with(|holds| holds.replace(true));
        let result = action(&mut lines);
        let _ = HOLDS_LINES.try_with(|holds| holds.set(outer.unwrap_or(false)));
        let due = core::mem::take(&mut lines.due);
        drop(lines);
        drop(due);
        result
    }

    /// Serves every line if a free has had to leave that, unless the lock's holder is going to.
    fn serve_missed(&self) {
        // The two fences order a free's flag and its try against a holder's unlocking and its look.
        fence(SeqCst);
        while self.tree.missed.load(Relaxed) != 0 {
            let Ok(lines) = self.tree.lines.try_lock() else {
                return;
            };
            drop(Self::while_holding(lines, |lines| {
                self.tree.missed.swap(0, Acquire);
                let accounts = Vec::from_iter(
                    lines
                        .waiters
                        .values()
                        .map(|waiter| Arc::clone(&waiter.account)),
                );
                accounts.iter().for_each(|account| lines.serve(account));
                accounts
            }));
            fence(SeqCst);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn serve_waiters(&self) {
        if HOLDS_LINES.try_with(Cell::get).unwrap_or(false) {
            self.tree.missed.store(1, Release);
            self.serve_missed();
        } else {
            self.with_lines(|lines| lines.serve(self));
        }
    }

    /// The refusal of `bytes`, if some limit in the chain is too low for them whatever is freed.
    fn hopeless(&self, bytes: usize) -> Option<OutOfMemory> {
        let lowest = self.chain().min_by_key(|account| account.limit())?;
        (bytes > lowest.limit()).then(|| lowest.refusal(bytes))
    }

    /// Charges `bytes` at once if nobody waits ahead and they fit. Otherwise `ticket` is set, and has to
    /// end in `poll_charge` or `cancel_charge`.
    pub(in super::super) fn begin_charge(
        self: &Arc<Self>,
        bytes: usize,
        ticket: &mut Option<Ticket>,
    ) -> Result<(), OutOfMemory> {
        let nobody_ahead = bytes == 0 || self.chain().all(|account| !account.counter.is_awaited());
        if nobody_ahead && self.charge(bytes).is_ok() {
            return Ok(());
        }
        self.with_lines(|lines| {
            self.hopeless(bytes).map_or(Ok(()), Err)?;
            for account in self.chain() {
                account.counter.largest_awaited.fetch_max(bytes, Relaxed);
            }
            let ticket = *ticket.insert(lines.next_ticket);
            lines.next_ticket += 1;
            let (account, outcome) = (Arc::clone(self), Poll::Pending);
            lines.waiters.insert(
                ticket,
                Waiter {
                    account,
                    bytes,
                    charged: 0,
                    outcome,
                    waker: None,
                },
            );
            lines.join(self, ticket);
            lines.serve(self);
            Ok(())
        })
    }

    /// The outcome of a waiting charge, which ends its ticket. Until there is one, `waker` is kept.
    pub(in super::super) fn poll_charge(
        &self,
        ticket: Ticket,
        waker: &Waker,
    ) -> Poll<Result<(), OutOfMemory>> {
        // Cloning and dropping a waker are user code too.
        let mut waker = Some(waker.clone());
        self.with_lines(|lines| {
            let waiter = lines
                .waiters
                .get_mut(&ticket)
                .expect("a ticket is used until it ends");
            let outcome = waiter.outcome;
            match outcome {
                Poll::Pending => core::mem::swap(&mut waiter.waker, &mut waker),
                Poll::Ready(_) => _ = lines.waiters.remove(&ticket),
            }
            outcome
        })
    }

    /// Ends a ticket, and gives back all that was charged for it.
    pub(in super::super) fn cancel_charge(&self, ticket: Ticket) {
        drop(self.with_lines(|lines| {
            let mut waiter = lines.waiters.remove(&ticket)?;
            waiter.withdraw(ticket, &mut lines.places);
            lines.serve(self);
            waiter.waker
        }));
    }

    /// Sets the limit, which for a prepaid account is at most what was paid. Waiters that can no longer
    /// ever fit are refused, and those that now fit are served.
    pub(in super::super) fn set_limit(&self, limit: usize) {
        let limit = limit.min(self.prepaid.unwrap_or(usize::MAX));
        // They are dropped after the lock is released, as their owners may have gone by then.
        let mut refused: Vec<Arc<Self>> = Vec::new();
        self.with_lines(|lines| {
            self.counter.set_limit(limit);
            if self.counter.largest_awaited.fetch_min(limit, Relaxed) > limit {
                for (&ticket, waiter) in &mut lines.waiters {
                    let pays_here = || {
                        waiter
                            .account
                            .chain()
                            .any(|account| core::ptr::eq(account, self))
                    };
                    if waiter.outcome.is_pending() && waiter.bytes > limit && pays_here() {
                        waiter.withdraw(ticket, &mut lines.places);
                        waiter.outcome = Poll::Ready(Err(self.refusal(waiter.bytes)));
                        lines.due.push(WakeOnDrop(waiter.waker.take()));
                        refused.push(Arc::clone(&waiter.account));
                    }
                }
            }
            refused.iter().for_each(|account| lines.serve(account));
            lines.serve(self);
        });
    }
}

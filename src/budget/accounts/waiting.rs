//! The one way to wait, for bytes or for pressure.

use core::task::Poll;
use std::boxed::Box;

use super::super::sync::{OutOfMemory, exit_has_ended_other_threads};
use super::Account;
use super::family::AccountRef;
use super::waiter::{Outcome, Ticket, Waiter};
use super::waking::Sleeper;

/// One call's place in a line. If it is dropped, nothing stays reserved.
pub(in super::super) struct Wait<M> {
    account: AccountRef<M>,
    bytes: Option<usize>,
    ticket: Option<Ticket>,
}

impl<M> Wait<M> {
    /// A wait for so many `bytes`, or without any for pressure.
    pub(in super::super) fn new(account: &AccountRef<M>, bytes: Option<usize>) -> Self {
        Self {
            account: account.clone(),
            bytes,
            ticket: None,
        }
    }

    pub(in super::super) fn account(&self) -> &AccountRef<M> {
        &self.account
    }

    /// Its result, if it need not wait.
    fn attempt(&self) -> Option<usize> {
        let Some(bytes) = self.bytes else {
            return Some(self.account.shortfall()).filter(|&shortfall| shortfall > 0);
        };
        self.account.try_reserve(bytes).ok().map(|()| bytes)
    }

    /// The bytes that are now reserved for the caller, or the shortfall. Until then a `sleeper` is kept.
    pub(in super::super) fn poll(
        &mut self,
        sleeper: impl Fn() -> Sleeper,
    ) -> Poll<Result<usize, OutOfMemory>> {
        loop {
            let mut newcomer: Option<Box<Waiter<M>>> = None;
            if self.ticket.is_none() {
                if let Some(bytes) = self.attempt() {
                    return Poll::Ready(Ok(bytes));
                }
                newcomer = Some(Waiter::boxed(&self.account, self.bytes).ok_or(OutOfMemory::POOL)?);
            }
            // Cloning and dropping a waker are user code, and stay outside the lock.
            let mut sleeper: Option<Sleeper> = Some(sleeper());
            let ended: Option<Box<Waiter<M>>> = self.account.with_ledger(|ledger| {
                self.ticket = newcomer.map(|new| ledger.lines.admit(new)).or(self.ticket);
                (ledger.lines).collect(&self.account, self.ticket?, &mut sleeper)
            });
            let Some(ended) = ended else {
                return Poll::Pending;
            };
            self.ticket = None;
            let result: Result<usize, OutOfMemory> = match ended.outcome.get() {
                Some(Outcome::Served) => Ok(self.bytes.unwrap_or(0)),
                Some(Outcome::Refused(refusal)) => Err(refusal),
                _ => continue,
            };
            // If dropping a waker panics, nobody gets the bytes.
            let served =
                scopeguard::guard(result.unwrap_or(0), |bytes| self.account.unreserve(bytes));
            drop((ended, sleeper));
            scopeguard::ScopeGuard::into_inner(served);
            return Poll::Ready(result);
        }
    }

    /// Has the next `poll` fail, unless there is an outcome already.
    pub(in super::super) fn expire(&self) {
        if let Some(ticket) = self.ticket {
            (self.account).with_ledger(|ledger| ledger.lines.expire(&self.account, ticket));
        }
    }
}

impl<M> Drop for Wait<M> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket.filter(|_| !exit_has_ended_other_threads()) else {
            return;
        };
        let waiter: Box<Waiter<M>> = self.account.with_ledger(|ledger| {
            let waiter: Box<Waiter<M>> = ledger.lines.remove(&self.account, ticket);
            ledger.lines.serve(&self.account);
            waiter
        });
        if let (Some(Outcome::Served), Some(bytes)) = (waiter.outcome.get(), self.bytes) {
            self.account.unreserve(bytes);
        }
    }
}

impl<M> Account<M> {
    /// What must be freed here to serve those in its line, keep its promises and be under its limit.
    pub(in super::super) fn shortfall(&self) -> usize {
        match self.counter.is_awaited() {
            true => self.with_ledger(|_| self.shortfall_under_lock()),
            false => self.counter.count().saturating_sub(self.counter.ceiling()),
        }
    }
}

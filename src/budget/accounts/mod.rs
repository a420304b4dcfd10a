//! Limits that nest, and the bytes that are charged to them. It knows nothing of memory.
//!
//! A charge goes to an account's *chain*: itself and its ancestors, up to the root or to the first that is
//! prepaid. The ancestors of that one have been charged for it as a whole.

mod counter;
mod family;
mod lines;
mod moving;
mod waiter;
mod waiting;
mod waking;

use core::iter::successors;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use intrusive_collections::LinkedListAtomicLink;
use spin::mutex::SpinMutex;

use super::sync::{AtomicUsize, ForkLock, Locked, OutOfMemory};
use counter::Counter;
pub(super) use family::AccountRef;
use family::Family;
use lines::Lines;
use waiter::Demand;
pub(super) use waiting::Wait;
pub(super) use waking::Sleeper;

/// What a root and all its descendants share.
struct Tree<M> {
    memory: M,
    /// No user code runs under this lock, and the global allocator is user code: its handler may drop a buffer.
    ledger: Locked<ForkLock, Ledger<M>>,
    /// What the root has been charged for reservations and prepaid accounts, less what is spent in those.
    unspent: AtomicUsize,
    /// How many forks the lines have caught up with.
    forks: AtomicUsize,
}

struct Ledger<M> {
    family: Family<M>,
    lines: Lines<M>,
}

/// A whole tree's figures, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) limit: usize,
    /// What handles hold.
    pub(super) spent: usize,
    /// What is reserved or prepaid, and holds no handle yet.
    pub(super) unspent: usize,
}

/// One budget. Amounts are whole chunks, and so even. It is `pub` only so that a sealed trait can name it.
#[allow(missing_debug_implementations)]
#[repr(C)]
pub struct Account<M> {
    counter: Counter,
    /// What the ancestors were charged for this account as a whole, if it is prepaid.
    prepaid: Option<usize>,
    parent: Option<AccountRef<M>>,
    /// The root, if this account or an ancestor is prepaid, so that charges do not reach it.
    root_beyond: Option<AccountRef<M>>,
    tree: Arc<Tree<M>>,
    /// How many ancestors it has.
    generation: usize,
    in_family: LinkedListAtomicLink,
    /// These two are locked only under the tree's lock, so nobody ever spins.
    name: SpinMutex<Option<Arc<str>>>,
    demand: SpinMutex<Demand>,
    refusals: AtomicUsize,
}

impl<M> Account<M> {
    #[inline(always)]
    pub(super) fn memory(&self) -> &M {
        &self.tree.memory
    }

    pub(super) fn used(&self) -> usize {
        self.counter.used()
    }

    pub(super) fn limit(&self) -> usize {
        self.counter.limit()
    }

    pub(super) fn peak(&self) -> usize {
        self.counter.peak()
    }

    pub(super) fn reset_peak(&self) {
        self.counter.reset_peak();
    }

    /// The account that pays when this one does.
    #[inline(always)]
    fn guarantor(&self) -> Option<&Self> {
        self.parent.as_deref().filter(|_| self.prepaid.is_none())
    }

    #[inline(always)]
    fn chain(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |account| account.guarantor())
    }

    /// This account and all its ancestors.
    #[inline(always)]
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |account| account.parent.as_deref())
    }

    /// The part of the chain that lies below `top`, which is all of it for `None`.
    #[inline(always)]
    fn chain_below<'a>(&'a self, top: Option<&Self>) -> impl Iterator<Item = &'a Self> {
        (self.chain()).take_while(move |&account| top.is_none_or(|top| !ptr::eq(account, top)))
    }

    /// What the parent pays of the last `bytes` of a `count`. If this is prepaid, that is only an overdraft.
    #[inline(always)]
    fn passed_on(&self, bytes: usize, count: usize) -> usize {
        (self.prepaid).map_or(bytes, |paid| bytes.min(count.saturating_sub(paid)))
    }

    #[inline]
    pub(super) fn usage(&self) -> Usage {
        let root: &Self =
            (self.root_beyond.as_deref().or_else(|| self.chain().last())).unwrap_or(self);
        root.usage_with(root.counter.count())
    }

    /// `usage`, for a root that has `used` so much.
    #[inline(always)]
    fn usage_with(&self, used: usize) -> Usage {
        let unspent: usize = self.tree.unspent.load(Relaxed);
        Usage {
            limit: self.counter.ceiling(),
            spent: used.saturating_sub(unspent),
            unspent,
        }
    }

    /// Of the chain below `top`, the account that has the least left, and how much that is.
    fn tightest(&self, top: Option<&Self>) -> (&Self, usize) {
        let look = || {
            let lefts = self
                .chain_below(top)
                .map(|account| (account, account.counter.left()));
            (lefts.min_by_key(|&(_, left)| left)).unwrap_or((self, usize::MAX))
        };
        match look() {
            (_, 0) if self.catch_up_with_fork() => look(),
            tightest => tightest,
        }
    }

    pub(super) fn available(&self) -> usize {
        self.tightest(None).1
    }

    /// Counts a refusal of `bytes`, and describes it.
    #[cold]
    pub(super) fn refuse(&self, bytes: usize) -> OutOfMemory {
        self.refusals.fetch_add(1, Relaxed);
        OutOfMemory::over_budget(bytes, self.used(), self.limit(), self.counter.is_awaited())
    }

    /// Adds `bytes` to the whole chain, or says which account refuses them.
    #[inline(always)]
    fn charge(&self, bytes: usize) -> Result<(), &Self> {
        let is_alone: bool = self.guarantor().is_none();
        match is_alone.then(|| self.counter.try_add(bytes)) {
            Some(Some(count)) => self.note_charged(count),
            _ => self.charge_chain(bytes)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn charge_chain(&self, bytes: usize) -> Result<(), &Self> {
        self.charge_below(None, bytes)
    }

    /// Like `charge`, for the chain below `top`.
    #[inline(always)]
    fn charge_below(&self, top: Option<&Self>, bytes: usize) -> Result<(), &Self> {
        if bytes == 0 {
            return Ok(());
        }
        // A charge that has to be undone could meanwhile get another refused, so look first.
        let payers = || self.chain_below(top);
        if payers().any(|payer| payer.counter.left() < bytes) {
            let (tightest, left) = self.tightest(top);
            if left < bytes {
                return Err(tightest);
            }
        }
        if let Err(full) = self.add_below(top, bytes) {
            // A waiter may have found no room because of what has just been undone.
            if (self.chain_below(Some(full))).any(|payer| payer.counter.is_awaited()) {
                self.serve_waiters();
            }
            return Err(full);
        }
        payers().for_each(|payer| payer.note_charged(payer.counter.count()));
        Ok(())
    }

    /// Adds `bytes` to all the counters of the chain below `top`, or to none. It takes no lock.
    #[inline(always)]
    fn add_below(&self, top: Option<&Self>, bytes: usize) -> Result<(), &Self> {
        let refuses = |payer: &&Self| payer.counter.try_add(bytes).is_none();
        let Some(full) = self.chain_below(top).find(refuses) else {
            return Ok(());
        };
        let undo = &mut |payer: &Self| _ = payer.counter.subtract(bytes);
        self.downwards(self.generation - full.generation, undo);
        Err(full)
    }

    #[inline(always)]
    fn note_charged(&self, count: usize) {
        self.counter.note_peak(count);
        // The limit has just been lowered, by a call that may have missed this charge and so the pressure.
        if count > self.counter.ceiling() {
            self.serve_waiters();
        }
    }

    /// Visits the first `count` accounts of the lineage, the highest first. Bytes go back in that order: if a child had
    /// room again before its parent, they could count twice there, and get a sibling refused.
    #[inline(always)]
    fn downwards<'a>(&'a self, count: usize, visit: &mut impl FnMut(&'a Self)) {
        if count > 8 {
            return self.downwards_by_halves(count, visit);
        }
        let ancestor = |level: usize| self.lineage().nth(level);
        (0..count).rev().filter_map(ancestor).for_each(visit);
    }

    /// For a long line of ancestors, this needs no memory and little stack, and is not quadratic.
    #[cold]
    fn downwards_by_halves<'a>(&'a self, count: usize, visit: &mut impl FnMut(&'a Self)) {
        if let Some(middle) = self.lineage().nth(count / 2) {
            middle.downwards(count - count / 2, visit);
        }
        self.downwards(count / 2, visit);
    }

    /// Takes `bytes` off the chain, and serves those who were waiting for that.
    #[inline(always)]
    fn release(&self, bytes: usize, were_unspent: bool) {
        let (mut next, mut is_awaited) = (Some((self, bytes)), false);
        while let Some((lowest, bytes @ 1..)) = next.take() {
            lowest.downwards(lowest.chain().count(), &mut |account| {
                if were_unspent && account.parent.is_none() {
                    self.tree.unspent.fetch_sub(bytes, Relaxed);
                }
                let (count, is_awaited_here) = account.counter.subtract(bytes);
                is_awaited |= is_awaited_here;
                if let (Some(parent), Some(_)) = (&account.parent, account.prepaid) {
                    next = Some((parent, account.passed_on(bytes, count)));
                }
            });
        }
        if is_awaited {
            self.serve_waiters();
        }
    }

    /// Charges `bytes` that have no memory behind them.
    #[inline]
    pub(super) fn reserve(&self, bytes: usize) -> Result<(), OutOfMemory> {
        (self.try_reserve(bytes)).map_err(|full| full.refuse(bytes))
    }

    /// Like `reserve`, but only says which account would refuse.
    #[inline(always)]
    fn try_reserve(&self, bytes: usize) -> Result<(), &Self> {
        self.charge(bytes).map(|()| self.note_reserved(bytes))
    }

    #[inline(always)]
    fn note_reserved(&self, bytes: usize) {
        if self.root_beyond.is_none() {
            self.tree.unspent.fetch_add(bytes, Relaxed);
        }
    }

    /// Undoes `reserve`.
    #[inline]
    pub(super) fn unreserve(&self, bytes: usize) {
        if self.parent.is_some() {
            self.release(bytes, true);
        } else if bytes > 0 {
            self.spend_reserved(bytes);
            self.refund(bytes);
        }
    }

    /// Passes `bytes` that were reserved to a handle.
    #[inline(always)]
    pub(super) fn spend_reserved(&self, bytes: usize) {
        self.tree.unspent.fetch_sub(bytes, Relaxed);
    }

    /// Charges `bytes` for a handle.
    #[inline(always)]
    pub(super) fn spend(&self, bytes: usize) -> Result<(), OutOfMemory> {
        (self.charge(bytes)).map_err(|full| full.refuse(bytes))?;
        if self.root_beyond.is_some() {
            self.spend_reserved(bytes);
        }
        Ok(())
    }

    /// Undoes `spend`.
    #[inline(always)]
    pub(super) fn refund(&self, bytes: usize) -> Usage {
        if self.parent.is_some() {
            return self.refund_below_root(bytes);
        }
        let (count, is_awaited) = self.counter.subtract(bytes);
        if is_awaited {
            self.serve_waiters();
        }
        self.usage_with(count.wrapping_sub(bytes))
    }

    #[inline(never)]
    fn refund_below_root(&self, bytes: usize) -> Usage {
        let was_prepaid: bool = self.root_beyond.is_some();
        if was_prepaid {
            self.tree.unspent.fetch_add(bytes, Relaxed);
        }
        self.release(bytes, was_prepaid);
        self.usage()
    }
}

//! The changes that are no plain charge or release: a new limit, an overdraft, and a move to another account.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use super::super::sync::OutOfMemory;
use super::Account;

impl<M> Account<M> {
    /// Sets the limit, which for a prepaid account is at most what was paid.
    pub(in super::super) fn set_limit(&self, limit: usize) {
        self.change_limit(|| (self.counter).set_limit(limit, self.prepaid.unwrap_or(usize::MAX)));
    }

    /// Makes `change`. Waiters that can no longer ever fit are refused, and those that now fit are served.
    fn change_limit(&self, change: impl FnOnce()) {
        self.with_ledger(|ledger| {
            change();
            // SAFETY: it is this account's own tree.
            (ledger.lines).refuse_hopeless(self, unsafe { ledger.family.under(self) });
            ledger.lines.serve(self);
        });
    }

    /// Reserves `bytes` whatever the limits and whoever waits, unless a count would overflow.
    pub(in super::super) fn overdraw(&self, mut bytes: usize) -> Option<()> {
        self.with_ledger(|ledger| {
            (self.lineage())
                .try_for_each(|account| account.counter.count().checked_add(bytes).map(drop))?;
            for account in self.lineage() {
                let count: usize = account.counter.add(bytes);
                bytes = account.passed_on(bytes, count);
            }
            self.tree.unspent.fetch_add(bytes, Relaxed);
            ledger.lines.serve(self);
            Some(())
        })
    }

    /// The lowest account that has both `self` and `other` under it, if they are of one tree.
    fn common_ancestor<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        let generation: usize = self.generation.min(other.generation);
        let [ours, theirs] =
            [self, other].map(|one| one.lineage().skip(one.generation - generation));
        let mut pairs = Arc::ptr_eq(&self.tree, &other.tree).then(|| ours.zip(theirs))?;
        pairs.find_map(|(ours, theirs)| ptr::eq(ours, theirs).then_some(ours))
    }

    /// Moves a charge of `bytes` to `target`, and charges only the accounts below their common ancestor. `None` if they
    /// have none.
    pub(in super::super) fn move_charge(
        &self,
        bytes: usize,
        target: &Self,
    ) -> Option<Result<(), OutOfMemory>> {
        let common_ancestor: &Self = self.common_ancestor(target)?;
        if let Err(full) = target.charge_below(Some(common_ancestor), bytes) {
            return Some(Err(full.refuse(bytes)));
        }
        let mut is_awaited: bool = false;
        self.downwards(
            self.generation - common_ancestor.generation,
            &mut |account| match account.prepaid {
                Some(paid) => account.change_limit(|| account.counter.move_out(bytes, paid)),
                None => is_awaited |= account.counter.subtract(bytes).1,
            },
        );
        if is_awaited {
            self.serve_waiters();
        }
        // The chain ends at a prepaid account, so the ancestors would pay twice.
        if !(target.chain()).any(|account| ptr::eq(account, common_ancestor)) {
            common_ancestor.unreserve(bytes);
        }
        Some(Ok(()))
    }
}

//! How accounts begin and end, and how one finds its descendants.

use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;
use std::vec::Vec;

use intrusive_collections::{LinkedList, LinkedListAtomicLink, UnsafeRef, intrusive_adapter};
use triomphe::UniqueArc;

use super::super::sync::{AtomicUsize, ForkLock, Locked, exit_has_ended_other_threads, forks};
use super::{Account, Counter, Ledger, Tree};

intrusive_adapter!(Member<M> = UnsafeRef<Account<M>>: Account<M> { in_family => LinkedListAtomicLink });

/// A tree's accounts. Each is followed by its descendants, the youngest child first.
///
/// Invariant: an account is listed from before anybody can use it until after its last `AccountRef` has gone, and
/// does not move meanwhile.
pub(super) struct Family<M>(LinkedList<Member<M>>);

impl<M> Family<M> {
    /// `account` and its descendants.
    ///
    /// # Safety
    /// It is of this tree.
    pub(super) unsafe fn under<'a>(
        &'a self,
        account: &'a Account<M>,
    ) -> impl Iterator<Item = &'a Account<M>> {
        // SAFETY: the caller's promise, and the invariant on `Family`.
        let mut cursor = unsafe { self.0.cursor_from_ptr(account) };
        let descendants = core::iter::from_fn(move || {
            cursor.move_next();
            (cursor.get()).filter(|next| next.generation > account.generation)
        });
        core::iter::once(account).chain(descendants)
    }
}

/// A counted reference. Unlike std's `Arc`, it can be made when the heap may refuse.
pub(in super::super) struct AccountRef<M>(ManuallyDrop<triomphe::Arc<Account<M>>>);

impl<M> AccountRef<M> {
    /// `None` if the heap refuses, here and below.
    pub(in super::super) fn root(limit: usize, memory: M) -> Option<Self> {
        let ledger: Ledger<M> = Ledger {
            family: Family(LinkedList::new(Member::new())),
            lines: Default::default(),
        };
        let tree: Arc<Tree<M>> = Arc::new(Tree {
            memory,
            ledger: Locked::new(ForkLock::in_turn(), ledger),
            unspent: AtomicUsize::new(0),
            forks: AtomicUsize::new(forks()),
        });
        Self::begin(tree, None, limit, None)
    }

    pub(in super::super) fn child(&self, limit: usize) -> Option<Self> {
        Self::begin(Arc::clone(&self.tree), Some(self), limit, None)
    }

    /// A child that takes over `bytes` which are reserved in this account.
    pub(in super::super) fn prepaid_child(&self, bytes: usize) -> Option<Self> {
        Self::begin(Arc::clone(&self.tree), Some(self), bytes, Some(bytes))
    }

    fn begin(
        tree: Arc<Tree<M>>,
        parent: Option<&Self>,
        limit: usize,
        prepaid: Option<usize>,
    ) -> Option<Self> {
        let root = || core::iter::successors(parent, |account| account.parent.as_ref()).last();
        let root_beyond: Option<&Self> = parent.and_then(|parent| parent.root_beyond.as_ref());
        let account = triomphe::Arc::try_new(Account {
            counter: Counter::new(limit),
            prepaid,
            parent: parent.cloned(),
            root_beyond: root_beyond
                .or_else(|| prepaid.and_then(|_| root()))
                .cloned(),
            tree,
            generation: parent.map_or(0, |parent| parent.generation + 1),
            in_family: LinkedListAtomicLink::new(),
            name: Default::default(),
            demand: Default::default(),
            refusals: AtomicUsize::new(0),
        });
        let account: Self = Self(ManuallyDrop::new(account.ok()?));
        // SAFETY: `end` takes it off the list before it goes, and until then it is only shared.
        let member: UnsafeRef<Account<M>> = unsafe { UnsafeRef::from_raw(&*account) };
        account.tree.ledger.with(|ledger| match &account.parent {
            Some(parent) => {
                // SAFETY: the invariant on `Family`; a parent is of the same tree.
                unsafe { ledger.family.0.cursor_mut_from_ptr(&**parent) }.insert_after(member)
            }
            None => ledger.family.0.push_front(member),
        });
        Some(account)
    }

    /// Ends an account and the ancestors that only it kept. It loops, as a long line of them would overflow the stack.
    #[cold]
    #[inline(never)]
    fn end(mut last: UniqueArc<Account<M>>) {
        if exit_has_ended_other_threads() {
            return core::mem::forget(last);
        }
        loop {
            let leave = |ledger: &mut Ledger<M>| {
                // SAFETY: the invariant on `Family`.
                unsafe { ledger.family.0.cursor_mut_from_ptr(&*last) }.remove()
            };
            last.tree.ledger.with(leave);
            // What forgotten handles hold stays charged.
            let left = (last.prepaid).map(|paid| paid.saturating_sub(last.counter.count()));
            let Some(parent) = last.parent.take() else {
                return;
            };
            drop(last);
            parent.unreserve(left.unwrap_or(0));
            // SAFETY: `parent` is not dropped, so the field is moved out once.
            match triomphe::Arc::into_unique(unsafe {
                ManuallyDrop::take(&mut ManuallyDrop::new(parent).0)
            }) {
                Some(parent) => last = parent,
                None => return,
            }
        }
    }
}

impl<M> Clone for AccountRef<M> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Deref for AccountRef<M> {
    type Target = Account<M>;

    #[inline(always)]
    fn deref(&self) -> &Account<M> {
        &self.0
    }
}

impl<M> Drop for AccountRef<M> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        if let Some(last) = triomphe::Arc::into_unique(unsafe { ManuallyDrop::take(&mut self.0) }) {
            Self::end(last);
        }
    }
}

/// What a report shows of an account, beside its counter.
pub(in super::super) struct Details {
    pub(in super::super) name: Option<Arc<str>>,
    /// How many generations it is below the subject of the report.
    pub(in super::super) level: usize,
    pub(in super::super) waiters: usize,
    pub(in super::super) refusals: usize,
}

impl<M> Account<M> {
    pub(in super::super) fn set_name(&self, name: Arc<str>) {
        drop(self.tree.ledger.with(|_| self.name.lock().replace(name)));
    }

    /// A `row` for this account and for each descendant, in the order of the `Family`. It must not allocate.
    pub(in super::super) fn survey<R>(&self, row: impl Fn(&Self, Details) -> R) -> Vec<R> {
        let details = |account: &Self| Details {
            name: account.name.lock().clone(),
            level: account.generation - self.generation,
            waiters: account.demand.lock().waiters,
            refusals: account.refusals.load(Relaxed),
        };
        let mut rows: Vec<R> = Vec::new();
        while rows.is_empty() {
            let count: usize = self.with_ledger(|ledger| {
                // SAFETY: it is this account's own tree.
                let accounts = || unsafe { ledger.family.under(self) };
                let count: usize = accounts().count();
                if count <= rows.capacity() {
                    rows.extend(accounts().map(|account| row(account, details(account))));
                }
                count
            });
            if rows.is_empty() {
                // More may be made meanwhile.
                rows.reserve_exact(count + count / 8);
            }
        }
        rows
    }
}

//! Limits that nest, and the bytes that are charged to them. It knows nothing of memory.

mod counter;
mod waiting;

use core::iter::successors;
use std::sync::Arc;

use super::sync::{AtomicUsize, Mutex, OutOfMemory};
use counter::Counter;
use waiting::Lines;
pub(super) use waiting::Ticket;

/// What a root and all its descendants share.
struct Tree<M> {
    memory: M,
    lines: Mutex<Lines<M>>,
    /// 1 if a free could not wait for that lock, and so every line is to be served.
    missed: AtomicUsize,
}

/// One budget. Amounts are whole chunks, and so even. It is `pub` only so that a sealed trait can name it.
#[allow(missing_debug_implementations)]
#[repr(C)]
pub struct Account<M> {
    counter: Counter,
    /// Every call on every thread writes to the counter. This keeps what they only read off its cache line,
    /// in less memory than an alignment would.
    _apart: [usize; 7],
    /// What the ancestors have been charged for this account as a whole, if it is prepaid.
    prepaid: Option<usize>,
    parent: Option<Arc<Self>>,
    tree: Arc<Tree<M>>,
}

impl<M> Account<M> {
    pub(super) fn root(limit: usize, memory: M) -> Arc<Self> {
        let lines = Mutex::new(Lines::new());
        Arc::new(Self {
            counter: Counter::new(limit),
            _apart: [0; 7],
            prepaid: None,
            parent: None,
            tree: Arc::new(Tree {
                memory,
                lines,
                missed: AtomicUsize::new(0),
            }),
        })
    }

    pub(super) fn child(self: &Arc<Self>, limit: usize) -> Arc<Self> {
        self.adopt(limit, None)
    }

    /// A child that takes over a charge of `bytes`, which has been made to this account.
    pub(super) fn prepaid_child(self: &Arc<Self>, bytes: usize) -> Arc<Self> {
        self.adopt(bytes, Some(bytes))
    }

    fn adopt(self: &Arc<Self>, limit: usize, prepaid: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            counter: Counter::new(limit),
            _apart: [0; 7],
            prepaid,
            parent: Some(Arc::clone(self)),
            tree: Arc::clone(&self.tree),
        })
    }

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

    /// The account that pays when this one does.
    #[inline(always)]
    fn guarantor(&self) -> Option<&Self> {
        self.parent.as_deref().filter(|_| self.prepaid.is_none())
    }

    /// The accounts that a charge to this one goes to, this one first.
    #[inline(always)]
    fn chain(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |account| account.guarantor())
    }

    pub(super) fn topmost(&self) -> &Self {
        (successors(Some(self), |account| account.parent.as_deref()).last()).unwrap_or(self)
    }

    pub(super) fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    /// The account in the chain that has the least left.
    fn tightest(&self) -> &Self {
        (self.chain().min_by_key(|account| account.counter.left())).unwrap_or(self)
    }

    pub(super) fn available(&self) -> usize {
        self.tightest().counter.left()
    }

    #[cold]
    fn refusal(&self, bytes: usize) -> OutOfMemory {
        OutOfMemory::over_budget(bytes, self.used(), self.limit())
    }

    /// Adds `bytes` to the whole chain, or to none of it.
    #[inline(always)]
    pub(super) fn charge(&self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.guarantor().is_some() {
            return self.charge_chain(bytes);
        }
        match self.counter.try_add(bytes) {
            Ok(used) => self.counter.note_peak(used),
            Err(used) => return Err(OutOfMemory::over_budget(bytes, used, self.limit())),
        }
        Ok(())
    }

    #[inline(never)]
    fn charge_chain(&self, bytes: usize) -> Result<(), OutOfMemory> {
        // A charge that has to be undone could meanwhile get another refused, so look first.
        let tightest = self.tightest();
        if tightest.counter.left() < bytes {
            return Err(tightest.refusal(bytes));
        }
        for (charged, account) in self.chain().enumerate() {
            if let Err(used) = account.counter.try_add(bytes) {
                self.release_from(charged, bytes);
                return Err(OutOfMemory::over_budget(bytes, used, account.limit()));
            }
        }
        self.note_peaks();
        Ok(())
    }

    fn note_peaks(&self) {
        self.chain()
            .for_each(|account| account.counter.note_peak(account.used()));
    }

    /// Undoes a charge, and serves those who were waiting for it.
    #[inline(always)]
    pub(super) fn release(&self, bytes: usize) {
        if self.guarantor().is_some() {
            self.release_from(usize::MAX, bytes);
        } else if self.counter.subtract(bytes) {
            self.serve_waiters();
        }
    }

    /// Takes `bytes` off the first `count` accounts of the chain.
    #[inline(never)]
    fn release_from(&self, count: usize, bytes: usize) {
        let mut awaited = false;
        for account in self.chain().take(count) {
            awaited |= account.counter.subtract(bytes);
        }
        if awaited {
            self.serve_waiters();
        }
    }

    /// Cuts the link to the parent, and returns what was prepaid and is not in use.
    fn detach(&mut self) -> Option<Arc<Self>> {
        let parent = self.parent.take()?;
        if let Some(prepaid) = self.prepaid {
            // What forgotten handles hold stays charged.
            parent.release(prepaid - self.used());
        }
        Some(parent)
    }
}

impl<M> Drop for Account<M> {
    fn drop(&mut self) {
        // A loop, since a long line of ancestors would overflow the stack.
        let mut parent = self.detach();
        while let Some(mut last) = parent.and_then(Arc::into_inner) {
            parent = last.detach();
        }
    }
}

//! Bytes that are charged to a budget, with no memory behind them.

use core::{fmt, mem, ptr};

use super::accounts::Account;
use super::handle::{Budget, or_abort};
use super::memory::Memory;
use crate::shared::{Lent, RunSource, padding_for};
use crate::{OutOfMemory, RunBuf};

/// Bytes that are charged to a [`Budget`] until this is dropped, with no memory behind them. Hold one for memory from
/// elsewhere, or turn it into a buffer or a prepaid budget, which the limit then cannot refuse. It comes from
/// [`Budget::reserve`] or a call that waits.
///
/// ```
/// use segpool::Budget;
///
/// let server = Budget::new(8 << 20);
/// let mut paid = server.reserve_blocking(1 << 20)?; // The most that the reply can be.
/// paid.shrink(paid.bytes() - (10 << 10)); // It turns out shorter.
///
/// let mut reply = paid.into_buf()?;
/// reply.resize(10 << 10, 0);
/// assert_eq!(server.used(), 10 << 10);
/// # Ok::<(), segpool::OutOfMemory>(())
/// ```
///
/// Unless it says otherwise, a call costs O(depth) beside the waiters that it serves, and allocates nothing. A charge
/// that makes the budget give free pages back pays for those, as a buffer's does.
#[must_use = "dropping it gives the bytes back"]
pub struct Reservation {
    budget: Budget,
    /// Invariant: this many, in whole chunks, are reserved for it in `budget`.
    bytes: usize,
}

impl Account<Memory> {
    /// `bytes` in whole chunks, unless that overflows.
    #[inline(always)]
    pub(super) fn rounded(&self, bytes: usize) -> Option<usize> {
        bytes.checked_add(padding_for(bytes, self.stride()))
    }

    /// Like `rounded`, with an overflow as a refusal.
    #[inline(always)]
    pub(super) fn charge_for(&self, bytes: usize) -> Result<usize, OutOfMemory> {
        self.rounded(bytes).ok_or_else(|| self.refuse(bytes))
    }
}

impl Reservation {
    /// Takes over the charge for `bytes`.
    #[inline]
    pub(super) fn paid(budget: Budget, bytes: usize) -> Self {
        Self { budget, bytes }
    }

    /// For one that a user gets. It may be for memory from elsewhere, so free pages make way.
    #[inline]
    pub(super) fn handed_out(self) -> Self {
        self.budget.0.make_way();
        self
    }

    /// The charge for `bytes`, which are no more than it holds.
    #[inline(always)]
    fn charge_of(&self, bytes: usize) -> usize {
        bytes + padding_for(bytes, self.budget.0.stride())
    }

    #[inline(always)]
    fn charge(&self) -> usize {
        self.charge_of(self.bytes)
    }

    /// What it holds, exactly. Its budget is charged that in whole chunks. O(1).
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The budget that it is charged to. O(1).
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Grows by `bytes`. It does not wait, so it is refused while others do.
    pub fn try_grow(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let (account, total) = (&self.budget.0, self.bytes.saturating_add(bytes));
        account.reserve(account.charge_for(total)? - self.charge())?;
        self.bytes = total;
        account.make_way();
        Ok(())
    }

    /// Grows by `bytes` even past the limits and ahead of waiters, for memory that exists already. A budget that is
    /// then over its limit has a [`shortfall`](Budget::shortfall). What passes a prepaid sum is charged to the
    /// ancestors, for as long as it does. It takes a lock, and costs O(ancestors).
    ///
    /// # Panics
    /// If what a budget uses would overflow a `usize`. Nothing has changed then.
    #[track_caller]
    pub fn overdraw(&mut self, bytes: usize) {
        let (account, total) = (&self.budget.0, self.bytes.saturating_add(bytes));
        let charged =
            (account.rounded(total)).and_then(|all| account.overdraw(all - self.charge()));
        assert!(
            charged.is_some(),
            "cannot overdraw by {bytes} bytes: the budget's count would overflow"
        );
        self.bytes = total;
        account.make_way();
    }

    /// Gives `bytes` back, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        let before: usize = self.charge();
        self.bytes = self.bytes.saturating_sub(bytes);
        self.budget.0.unreserve(before - self.charge());
    }

    /// Moves `bytes` to a reservation of their own. Each part is rounded up by itself, which may take one more chunk
    /// and be refused; it never is if either part is whole chunks. It also fails if it holds less than `bytes`.
    pub fn try_split(&mut self, bytes: usize) -> Result<Self, OutOfMemory> {
        let too_many = || OutOfMemory::over_budget(bytes, 0, self.bytes, false);
        let rest: usize = self.bytes.checked_sub(bytes).ok_or_else(too_many)?;
        let added: usize = self.charge_of(bytes) - (self.charge() - self.charge_of(rest));
        self.budget.0.reserve(added)?;
        self.bytes = rest;
        Ok(Self::paid(self.budget.clone(), bytes).handed_out())
    }

    /// Takes over the bytes of `other`.
    ///
    /// # Panics
    /// If `other` is of another budget; [move](Self::move_to) it first.
    #[track_caller]
    pub fn merge(&mut self, mut other: Self) {
        assert!(
            ptr::eq::<Account<Memory>>(&*self.budget.0, &*other.budget.0),
            "cannot merge reservations of different budgets"
        );
        let before: usize = self.charge() + other.charge();
        self.bytes += mem::take(&mut other.bytes);
        self.budget.0.unreserve(before - self.charge());
    }

    /// Charges it to `budget` instead, or fails and stays where it is. It does not wait. O(ancestors).
    ///
    /// Within one tree, only the budgets below the two's common ancestor are charged, so it works under a parent that is
    /// full or has waiters. What leaves a prepaid budget takes its payment along: that budget's limit falls by as much,
    /// and what is available in it stays the same.
    pub fn move_to(&mut self, budget: &Budget) -> Result<(), OutOfMemory> {
        match self.budget.0.move_charge(self.charge(), &budget.0) {
            Some(moved) => moved.map(|()| self.budget = budget.clone()),
            None => budget.reserve(self.bytes).map(|other| *self = other),
        }
    }

    /// An empty buffer in the same budget, whose capacity is what was charged. Nothing more is, so only the system can
    /// refuse it. It costs one run.
    pub fn into_buf(mut self) -> Result<RunBuf<Budget>, OutOfMemory> {
        let (budget, charge) = (self.budget.clone(), self.charge());
        if charge == 0 {
            return Ok(RunBuf::new_in(budget));
        }
        self.bytes = 0;
        let run: Lent = budget.0.take_reserved(charge)?;
        // SAFETY: it has just been taken from that budget.
        Ok(unsafe { RunBuf::holding(run, budget) })
    }

    /// A *prepaid* budget: a child whose limit is what was charged. All of that stays charged until the child's last
    /// clone and handle have gone, so nobody else can make a request inside it fail. Each buffer in it is rounded up
    /// by itself, so round each before adding them up.
    ///
    /// Like any [child](Budget::child), it takes about 270 bytes of the heap, which no limit counts. For a single
    /// buffer, use [`into_buf`](Self::into_buf).
    #[must_use]
    pub fn into_budget(self) -> Budget {
        or_abort(self.try_into_budget().ok())
    }

    /// Like `into_budget`, but returns the heap's refusal.
    pub(super) fn try_into_budget(mut self) -> Result<Budget, OutOfMemory> {
        let child = self
            .budget
            .0
            .prepaid_child(self.charge())
            .ok_or(OutOfMemory::POOL)?;
        self.bytes = 0;
        Ok(Budget(child))
    }
}

impl Drop for Reservation {
    #[inline(always)]
    fn drop(&mut self) {
        self.budget.0.unreserve(self.charge());
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation")
            .field("bytes", &self.bytes)
            .field("budget", &self.budget)
            .finish()
    }
}

/// # In a budget
impl RunBuf<Budget> {
    /// Charges the buffer to `budget` instead, and grows there from now on. Or it fails, and stays as it is.
    ///
    /// Within one tree nothing is copied, and the rules and the cost are those of [`Reservation::move_to`]. Its spare
    /// capacity moves too, so [shrink](Self::shrink_to_fit) it first. Another tree has memory of its own, to
    /// which the bytes are copied.
    ///
    /// ```
    /// use segpool::{Budget, RunBuf};
    ///
    /// let server = Budget::new(4096);
    /// let (requests, cache) = (server.child(4096), server.child(4096));
    /// let mut reply = RunBuf::with_capacity_in(4096, requests.clone());
    ///
    /// reply.move_to(&cache)?; // Although the server's budget is full.
    /// assert_eq!((requests.used(), cache.used()), (0, 4096));
    /// # Ok::<(), segpool::OutOfMemory>(())
    /// ```
    pub fn move_to(&mut self, budget: &Budget) -> Result<(), OutOfMemory> {
        if let Some(moved) = self.pool().0.move_charge(self.bytes_held(), &budget.0) {
            // SAFETY: the accounts of one tree share their runs.
            return moved.map(|()| unsafe { self.set_pool(budget.clone()) });
        }
        let mut copy: Self = Self::try_with_capacity_in(self.capacity(), budget.clone())?;
        copy.extend_from_slice(self);
        *self = copy;
        Ok(())
    }
}

//! Setting memory aside, at once or by waiting for it, and learning that somebody waits.

use core::future::{Future, poll_fn};
use core::task::{Context, Poll};
use core::time::Duration;
use std::thread;
use std::time::Instant;

use super::accounts::{Account, Sleeper, Wait};
use super::handle::Budget;
use super::memory::Memory;
use super::reservation::Reservation;
use crate::OutOfMemory;

fn poll(wait: &mut Wait<Memory>, context: &Context<'_>) -> Poll<Result<usize, OutOfMemory>> {
    wait.poll(|| Sleeper::Task(context.waker().clone()))
}

fn whole_chunks(account: &Account<Memory>, shortfall: usize) -> usize {
    account.rounded(shortfall).unwrap_or(usize::MAX)
}

/// Sleeps until `wait` has ended, which the `timeout` sees to.
fn block_on(mut wait: Wait<Memory>, timeout: Duration) -> Result<usize, OutOfMemory> {
    let mut start: Option<Instant> = None;
    loop {
        if let Poll::Ready(outcome) = wait.poll(|| Sleeper::Thread(thread::current())) {
            return outcome;
        }
        match timeout.saturating_sub(start.get_or_insert_with(Instant::now).elapsed()) {
            Duration::ZERO => wait.expire(),
            left => thread::park_timeout(left),
        }
    }
}

/// # Reserving and waiting
/// Work that takes memory bit by bit can be refused halfway, and if all the work in hand waits for more,
/// none of it ends. Reserve or prepay for the whole of a piece of work at once, and what has begun can finish.
///
/// - **Freed bytes belong to the first waiter.** Waiters are served in the order of their first poll, so small ones do
///   not starve a large one. While somebody waits at a budget, it and its descendants refuse every call that does
///   not wait, a buffer's growth too. What was reserved or prepaid before is unaffected.
/// - A waiter that its own budget holds back is not in the way of that budget's siblings.
/// - A waiter is not in [`used`](Self::used) or [`peak`](Self::peak) until it has been served.
/// - It fails, rather than wait for ever, as soon as it wants more than the limit of this budget or of one that
///   pays for it.
/// - Whoever frees memory calls the wakers, outside every lock. A waker may use the budget, but must not block. If it
///   panics, the panic goes no further.
impl Budget {
    /// Charges `bytes`, rounded up to whole chunks, until the reservation is dropped. It does not wait, and
    /// allocates nothing. O(depth).
    ///
    /// ```
    /// let query = segpool::Budget::new(1 << 20);
    /// let table = vec![0u8; 1000]; // Memory from elsewhere.
    /// let mut counted = query.reserve(table.capacity())?;
    /// assert_eq!((counted.bytes(), query.used()), (1000, 1024));
    ///
    /// assert!(counted.try_grow(2 << 20).is_err());
    /// drop((table, counted));
    /// assert_eq!(query.used(), 0);
    /// # Ok::<(), segpool::OutOfMemory>(())
    /// ```
    #[inline(always)]
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OutOfMemory> {
        // Atomic operations are quicker with other work between them.
        let budget: Self = self.clone();
        self.0.reserve(self.0.charge_for(bytes)?)?;
        Ok(Reservation::paid(budget, bytes).handed_out())
    }

    /// Like [`reserve`](Self::reserve), but waits until there is room, on any runtime. If the future is dropped, it
    /// loses its place and nothing stays charged. One that has to wait makes one small allocation, and costs
    /// O(depth × log waiters).
    pub fn reserve_async(
        &self,
        bytes: usize,
    ) -> impl Future<Output = Result<Reservation, OutOfMemory>> + Send + use<> {
        let mut reserving: Reserving = Reserving::new(self, bytes);
        poll_fn(move |context| reserving.poll(context).map_ok(Reservation::handed_out))
    }

    /// Like [`reserve_async`](Self::reserve_async), at the same cost, but the thread sleeps.
    pub fn reserve_blocking(&self, bytes: usize) -> Result<Reservation, OutOfMemory> {
        self.reserve_timeout(bytes, Duration::MAX)
    }

    /// Like [`reserve_blocking`](Self::reserve_blocking), at the same cost, but fails once `timeout` has passed. The
    /// refusal is that of the budget at which it was waiting.
    pub fn reserve_timeout(
        &self,
        bytes: usize,
        timeout: Duration,
    ) -> Result<Reservation, OutOfMemory> {
        block_on(Reserving::new(self, bytes).wait?, timeout)?;
        Ok(Reservation::paid(self.clone(), bytes).handed_out())
    }

    /// [Reserves](Self::reserve) `bytes` and makes them a [budget](Reservation::into_budget), in which nobody else
    /// can make a request fail. O(depth).
    ///
    /// ```
    /// use segpool::{Budget, RunBuf};
    ///
    /// let server = Budget::new(1 << 20);
    /// let request = server.prepay(4096)?;
    /// assert_eq!(server.used(), 4096);
    ///
    /// server.set_limit(0);
    /// let body = RunBuf::try_with_capacity_in(4096, request)?;
    /// drop(body);
    /// assert_eq!(server.used(), 0);
    /// # Ok::<(), segpool::OutOfMemory>(())
    /// ```
    pub fn prepay(&self, bytes: usize) -> Result<Self, OutOfMemory> {
        self.reserve(bytes)?.try_into_budget()
    }

    /// Like [`prepay`](Self::prepay), but waits as [`reserve_async`](Self::reserve_async) does, at its cost.
    pub fn prepay_async(
        &self,
        bytes: usize,
    ) -> impl Future<Output = Result<Self, OutOfMemory>> + Send + use<> {
        let mut reserving: Reserving = Reserving::new(self, bytes);
        poll_fn(move |context| {
            reserving
                .poll(context)
                .map(|paid| paid?.handed_out().try_into_budget())
        })
    }

    /// Like [`prepay_async`](Self::prepay_async), at the same cost, but the thread sleeps.
    pub fn prepay_blocking(&self, bytes: usize) -> Result<Self, OutOfMemory> {
        self.reserve_blocking(bytes)?.try_into_budget()
    }
}

/// # Pressure
/// Whoever holds memory that it can do without, as a cache does, learns here when to give some up. Pressure is about
/// one budget's own limit: if a cache is a child of the budget that is full, watch that parent.
///
/// ```
/// use segpool::{Budget, RunBuf};
/// use std::time::Duration;
///
/// let budget = Budget::new(1 << 20);
/// let mut cache = Vec::from_iter((0..16).map(|_| RunBuf::with_capacity_in(64 << 10, &budget)));
/// std::thread::scope(|scope| {
///     let request = scope.spawn(|| budget.reserve_blocking(100 << 10));
///     assert_eq!(budget.pressure_blocking(Duration::MAX), 100 << 10);
///     while budget.shortfall() > 0 {
///         cache.pop();
///     }
///     assert!(request.join().unwrap().is_ok());
/// });
/// assert_eq!(cache.len(), 14);
/// ```
impl Budget {
    /// What must be freed in this budget or its descendants, in whole chunks, for it to be under its limit with all
    /// its waiters served. A waiter that a descendant's limit holds back is not counted. O(1), and takes a lock only
    /// while somebody waits here.
    pub fn shortfall(&self) -> usize {
        whole_chunks(&self.0, self.0.shortfall())
    }

    /// The [`shortfall`](Self::shortfall), as soon as that is not 0. It is ready for as long as the shortfall lasts, so
    /// a task that has nothing left to free should sleep before it asks again. O(depth + log waiters), and one small
    /// allocation if it has to wait.
    pub fn pressure(&self) -> impl Future<Output = usize> + Send + use<> {
        let mut wait: Wait<Memory> = Wait::new(&self.0, None);
        poll_fn(move |context| match poll(&mut wait, context) {
            Poll::Ready(Ok(shortfall)) => Poll::Ready(whole_chunks(wait.account(), shortfall)),
            Poll::Ready(Err(_)) => {
                // The heap has no room for its place in line, which is no time to stop watching.
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Poll::Pending => Poll::Pending,
        })
    }

    /// Like [`pressure`](Self::pressure), at the same cost, but the thread sleeps. It returns 0 once `timeout` has
    /// passed, or if the heap refuses.
    pub fn pressure_blocking(&self, timeout: Duration) -> usize {
        whole_chunks(
            &self.0,
            block_on(Wait::new(&self.0, None), timeout).unwrap_or(0),
        )
    }
}

/// A reservation that is being waited for.
pub(super) struct Reserving {
    /// Or the refusal of a size that overflows.
    wait: Result<Wait<Memory>, OutOfMemory>,
    bytes: usize,
}

impl Reserving {
    pub(super) fn new(budget: &Budget, bytes: usize) -> Self {
        let wait = (budget.0.charge_for(bytes)).map(|charge| Wait::new(&budget.0, Some(charge)));
        Self { wait, bytes }
    }

    /// Free pages have not made way for it, as a buffer that is made of it at once can use them.
    pub(super) fn poll(&mut self, context: &Context<'_>) -> Poll<Result<Reservation, OutOfMemory>> {
        let wait: &mut Wait<Memory> = self.wait.as_mut().map_err(|refusal| *refusal)?;
        poll(wait, context)
            .map_ok(|_| Reservation::paid(Budget(wait.account().clone()), self.bytes))
    }
}

//! Who waits where, and whose turn it is.
//!
//! Each account has a line. A waiter joins that of its own account. When it is first there and its bytes fit, they
//! are *promised* to it there, and it moves up to the next line that holds it back. If none does it is served, and the
//! promises become a charge. So a waiter that its own account holds back is in nobody else's way.
//!
//! ```text
//!                  root: 1,000 of 1,000 used     line: A (600), C (100)
//!                 /                         \
//!   left: limit 800, 600 promised to A       right: limit 800, 100 promised to C
//!         line: B (600)
//! ```
//!
//! Here the root is 700 short, and `left` 400. Whoever frees 600 at the root serves A, and C is next.

use core::ptr;
use std::boxed::Box;

use intrusive_collections::Bound::Included;
use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};

use super::super::sync::{OutOfMemory, survived_fork};
use super::Account;
use super::waiter::{Line, Outcome, Ticket, Waiter};
use super::waking::Sleeper;

fn address<M>(account: &Account<M>) -> usize {
    ptr::from_ref(account).addr()
}

type WaiterRef<M> = UnsafeRef<Waiter<M>>;

intrusive_adapter!(ByPlace<M> = WaiterRef<M>: Waiter<M> { by_place => RBTreeLink });
intrusive_adapter!(ByAccount<M> = WaiterRef<M>: Waiter<M> { by_account => RBTreeLink });

impl<M> KeyAdapter<'_> for ByPlace<M> {
    type Key = (Option<Line>, Ticket);

    fn get_key(&self, waiter: &Waiter<M>) -> Self::Key {
        (waiter.line.get(), waiter.ticket)
    }
}

impl<M> KeyAdapter<'_> for ByAccount<M> {
    type Key = (usize, Ticket);

    fn get_key(&self, waiter: &Waiter<M>) -> Self::Key {
        (address(&waiter.account), waiter.ticket)
    }
}

/// All the lines of a tree. The waiters hold their own links, so nothing here allocates.
pub(super) struct Lines<M> {
    /// Invariant: it owns these waiters, which were boxed. Other references to them are in `places`, or last no longer
    /// than one call on `Lines`.
    waiters: RBTree<ByAccount<M>>,
    /// Invariant: it has exactly the waiters whose `line` is set.
    places: RBTree<ByPlace<M>>,
    next_ticket: Ticket,
    /// Whether the holder of the lock has made a waiter `Due`.
    pub(super) has_due: bool,
    /// How many calls are waking those who are.
    pub(super) wakers_at_work: usize,
}

// SAFETY: by the invariant on `waiters`, their cells are reached only through the `Lines`.
unsafe impl<M: Send + Sync> Send for Lines<M> {}

impl<M> Default for Lines<M> {
    fn default() -> Self {
        Self {
            waiters: RBTree::new(ByAccount::new()),
            places: RBTree::new(ByPlace::new()),
            next_ticket: 0,
            has_due: false,
            wakers_at_work: 0,
        }
    }
}

impl<M> Lines<M> {
    fn first(&self, line: Line) -> Option<WaiterRef<M>> {
        let first = self.places.lower_bound(Included(&(Some(line), 0)));
        (first.clone_pointer()).filter(|first| first.line.get() == Some(line))
    }

    fn find(&self, account: &Account<M>, ticket: Ticket) -> WaiterRef<M> {
        let found = self.waiters.find(&(address(account), ticket));
        found
            .clone_pointer()
            .expect("a ticket is used until it ends")
    }

    /// Takes a waiter out of its line, if it is in one, and puts it in another.
    fn place(&mut self, waiter: &WaiterRef<M>, line: Option<Line>) {
        if let old @ Some(_) = waiter.line.get() {
            self.places.find_mut(&(old, waiter.ticket)).remove();
        }
        waiter.line.set(line);
        if line.is_some() {
            self.places.insert(waiter.clone());
        }
    }

    fn join(&mut self, waiter: &WaiterRef<M>, account: &Account<M>) {
        waiter.reach(account);
        self.place(waiter, Some(Line::ForRoom(address(account))));
    }

    /// Takes a waiter out of its line, and off the books.
    fn leave(&mut self, waiter: &WaiterRef<M>) {
        waiter.withdraw();
        self.place(waiter, None);
    }

    /// Gives a waiter its outcome. Unless it is `Served`, the caller then serves its account.
    fn end(&mut self, waiter: &WaiterRef<M>, outcome: Outcome) {
        waiter.withdraw();
        waiter.outcome.set(Some(outcome));
        self.has_due = true;
        self.place(waiter, Some(Line::Due));
    }

    /// Moves on every waiter that now fits, in the lines of `lowest` and its ancestors, and tells of pressure there.
    pub(super) fn serve(&mut self, lowest: &Account<M>) {
        let mut sent_back: Option<WaiterRef<M>> = self.serve_until_let_down(lowest);
        while let Some(waiter) = sent_back {
            sent_back = self.serve_until_let_down(&waiter.account);
        }
    }

    /// Stops at a waiter that has to go back to its own account's line, since that frees promises lower down.
    fn serve_until_let_down(&mut self, lowest: &Account<M>) -> Option<WaiterRef<M>> {
        for account in lowest.lineage() {
            if let Some(let_down) = self.serve_line(account) {
                let_down.withdraw();
                self.join(&let_down, &let_down.account);
                return Some(let_down);
            }
            if account.shortfall_under_lock() > 0 {
                while let Some(watcher) = self.first(Line::ForPressure(address(account))) {
                    self.end(&watcher, Outcome::LookAgain);
                }
            }
        }
        None
    }

    /// Moves on those in `account`'s line until one does not fit, or until one is let down, which it returns. Promises
    /// are not looked at while a waiter climbs, as that would be quadratic.
    fn serve_line(&mut self, account: &Account<M>) -> Option<WaiterRef<M>> {
        while account.counter.is_awaited() {
            let first: WaiterRef<M> = self.first(Line::ForRoom(address(account)))?;
            if !first.try_pass(account) {
                return first.is_let_down().then_some(first);
            }
            self.place(&first, None);
            let is_short = |above: &&Account<M>| above.counter.left() < first.bytes();
            let obstacle: Option<&Account<M>> = account.chain().skip(1).find(is_short);
            if obstacle.is_none() && first.is_let_down() {
                return Some(first);
            }
            self.move_on(&first, account, obstacle);
        }
        None
    }

    /// Sends a waiter that has passed `account` up to the `obstacle`. If there is none, the accounts above are charged
    /// as by any call: to stand in their lines, even for a moment, would get others refused.
    fn move_on(
        &mut self,
        waiter: &WaiterRef<M>,
        account: &Account<M>,
        obstacle: Option<&Account<M>>,
    ) {
        let (above, bytes) = (|| account.chain().skip(1), waiter.bytes());
        let charge_above = || account.guarantor()?.add_below(None, bytes).err();
        let Some(obstacle) = obstacle.or_else(charge_above) else {
            waiter
                .promisers()
                .for_each(|payer| _ = payer.counter.add(bytes));
            above().for_each(|payer| payer.counter.note_peak(payer.counter.count()));
            account.note_reserved(bytes);
            return self.end(waiter, Outcome::Served);
        };
        for next in above() {
            self.join(waiter, next);
            if ptr::eq(next, obstacle) || !waiter.try_pass(next) {
                break;
            }
        }
    }

    /// Takes a waiter in. It is refused if some limit in its chain is too low for it whatever is freed.
    pub(super) fn admit(&mut self, mut waiter: Box<Waiter<M>>) -> Ticket {
        waiter.ticket = self.next_ticket;
        self.next_ticket += 1;
        let waiter: WaiterRef<M> = UnsafeRef::from_box(waiter);
        self.waiters.insert(waiter.clone());
        let (account, bytes) = (&*waiter.account, waiter.bytes());
        let lowest = (account.chain().min_by_key(|payer| payer.limit())).unwrap_or(account);
        if bytes > lowest.limit() {
            waiter
                .outcome
                .set(Some(Outcome::Refused(lowest.refuse(bytes))));
        } else if waiter.bytes.is_none() {
            self.place(&waiter, Some(Line::ForPressure(address(account))));
        } else {
            for payer in account.chain() {
                let largest: &mut usize = &mut payer.demand.lock().largest;
                *largest = bytes.max(*largest);
            }
            self.join(&waiter, account);
        }
        self.serve(account);
        waiter.ticket
    }

    /// Hands a waiter back if it has its outcome. Otherwise it keeps `sleeper`, and leaves the one before there.
    pub(super) fn collect(
        &mut self,
        account: &Account<M>,
        ticket: Ticket,
        sleeper: &mut Option<Sleeper>,
    ) -> Option<Box<Waiter<M>>> {
        let waiter: WaiterRef<M> = self.find(account, ticket);
        if waiter.outcome.get().is_some() {
            return Some(self.remove(account, ticket));
        }
        *sleeper = waiter.sleeper.replace(sleeper.take());
        waiter.asker.set_to_this_thread();
        None
    }

    /// Hands a waiter back, with or without an outcome. Without one, the caller then serves its account.
    pub(super) fn remove(&mut self, account: &Account<M>, ticket: Ticket) -> Box<Waiter<M>> {
        let found = self.waiters.find_mut(&(address(account), ticket)).remove();
        let waiter: WaiterRef<M> = found.expect("a ticket is used until it ends");
        self.leave(&waiter);
        // SAFETY: by the invariants on `waiters` and `places`, it is a box to which no other reference is used again.
        unsafe { UnsafeRef::into_box(waiter) }
    }

    /// Refuses a waiter that has run out of time, unless it has just had its outcome.
    pub(super) fn expire(&mut self, account: &Account<M>, ticket: Ticket) {
        let waiter: WaiterRef<M> = self.find(account, ticket);
        match (waiter.outcome.get(), waiter.bytes) {
            (Some(_), _) => {}
            (None, Some(_)) => self.refuse(&waiter, waiter.obstacle()),
            // No request has been refused.
            (None, None) => self.end(&waiter, Outcome::Refused(OutOfMemory::POOL)),
        }
        self.serve(account);
    }

    fn refuse(&mut self, waiter: &WaiterRef<M>, refuser: &Account<M>) {
        // It is not to be told that it was in its own way.
        self.leave(waiter);
        self.end(waiter, Outcome::Refused(refuser.refuse(waiter.bytes())));
    }

    /// Calls `visit` with each waiter of the accounts at these addresses.
    fn each_of(
        &mut self,
        accounts: core::ops::RangeInclusive<usize>,
        mut visit: impl FnMut(&mut Self, &WaiterRef<M>),
    ) {
        let mut from: (usize, Ticket) = (*accounts.start(), 0);
        while let Some(waiter) = self.waiters.lower_bound(Included(&from)).clone_pointer() {
            from = (address(&waiter.account), waiter.ticket + 1);
            if !accounts.contains(&from.0) {
                break;
            }
            visit(self, &waiter);
        }
    }

    /// Follows a fall of the limit of `account`, which is the first of `family`: refuses those who wait for more,
    /// and would have to be charged to it. The caller then serves it.
    pub(super) fn refuse_hopeless<'a>(
        &mut self,
        account: &Account<M>,
        family: impl Iterator<Item = &'a Account<M>>,
    ) where
        M: 'a,
    {
        let limit: usize = account.limit();
        if account.demand.lock().largest <= limit {
            return;
        }
        let mut largest: usize = 0;
        for member in family {
            self.each_of(address(member)..=address(member), |lines, waiter| {
                let pays = || member.chain().any(|payer| ptr::eq(payer, account));
                match waiter.bytes() {
                    _ if waiter.outcome.get().is_some() || !pays() => {}
                    bytes if bytes <= limit => largest = largest.max(bytes),
                    _ => {
                        lines.refuse(waiter, account);
                        lines.serve(member);
                    }
                }
            });
        }
        account.demand.lock().largest = largest;
    }

    /// Takes the next waiter that is `Due` out of that line, and returns whom to wake for it.
    pub(super) fn next_due(&mut self) -> Option<Option<Sleeper>> {
        let waiter: WaiterRef<M> = self.first(Line::Due)?;
        self.place(&waiter, None);
        Some(waiter.sleeper.take())
    }

    /// In the child of a `fork`, takes the waiters of the threads that it has lost out of the lines. Their wakers
    /// are not called, as they may need those threads' locks.
    pub(super) fn forget_lost_threads(&mut self) {
        self.each_of(0..=usize::MAX, |lines, waiter| {
            if !survived_fork(&waiter.asker) {
                lines.leave(waiter);
                (waiter.outcome).set(waiter.outcome.get().or(Some(Outcome::LookAgain)));
            }
        });
        self.each_of(0..=usize::MAX, |lines, waiter| lines.serve(&waiter.account));
        (self.has_due, self.wakers_at_work) = (true, 0);
    }
}

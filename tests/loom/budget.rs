//! Waiters for room and for pressure, against frees, cancellations, time-outs, changed limits, overdrafts, moves and
//! the end of a prepaid budget. A lost wake-up is a
//! deadlock to loom.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../../src/budget/accounts/mod.rs"]
mod accounts;

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use loom::future::block_on;
use loom::thread;

use accounts::{AccountRef, Sleeper, Wait};
use sync::OutOfMemory;

type Account = AccountRef<()>;

mod sync {
    pub use loom::sync::atomic::AtomicUsize;

    loom::thread_local! {
        pub static IS_WAKING: std::cell::Cell<bool> = std::cell::Cell::new(false);
    }

    pub struct Holder;

    impl Holder {
        pub fn nobody() -> Self {
            Self
        }

        pub fn set_to_this_thread(&self) {}
    }

    pub fn forks() -> usize {
        0
    }

    pub fn survived_fork(_: &Holder) -> bool {
        true
    }

    pub struct ForkLock;

    impl ForkLock {
        pub fn in_turn() -> Self {
            Self
        }
    }

    pub struct Locked<L, T>(L, loom::sync::Mutex<T>);

    impl<L, T> Locked<L, T> {
        pub fn new(lock: L, value: T) -> Self {
            Self(lock, loom::sync::Mutex::new(value))
        }

        pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
            action(&mut self.1.lock().unwrap())
        }
    }

    pub fn exit_has_ended_other_threads() -> bool {
        false
    }

    #[derive(Clone, Copy, Debug)]
    pub struct OutOfMemory;

    impl OutOfMemory {
        pub const POOL: Self = Self;

        pub fn over_budget(_: usize, _: usize, _: usize, _: bool) -> Self {
            Self
        }
    }
}

fn finish(mut wait: Wait<()>) -> Result<usize, OutOfMemory> {
    block_on(poll_fn(|context| {
        wait.poll(|| Sleeper::Task(context.waker().clone()))
    }))
}

/// The bytes end up spent, as the root's first four are.
fn wait_for(account: &Account, bytes: usize) -> Result<(), OutOfMemory> {
    finish(Wait::new(account, Some(bytes))).map(|bytes| account.spend_reserved(bytes))
}

fn pressure(account: &Account) -> usize {
    finish(Wait::new(account, None)).unwrap()
}

fn pending(account: &Account, bytes: usize, waker: &Waker) -> Wait<()> {
    let mut wait = Wait::new(account, Some(bytes));
    assert!(wait.poll(|| Sleeper::Task(waker.clone())).is_pending());
    wait
}

/// Turns the full root's bytes into a prepaid child.
fn prepay_all(root: &Account) -> Account {
    root.refund(4);
    root.reserve(4).unwrap();
    root.prepaid_child(4).unwrap()
}

/// Explores `program` on a full root of 4 bytes and an empty child.
fn explore(program: fn(Account, Account)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let root = AccountRef::root(4, ()).unwrap();
        root.spend(4).unwrap();
        program(root.clone(), root.child(4).unwrap());
    });
}

#[test]
fn a_waiter_is_woken_by_whichever_free_is_last() {
    explore(|root, child| {
        let frees = [root.clone(), root.clone()].map(|root| thread::spawn(move || root.refund(2)));
        wait_for(&child, 4).unwrap();
        frees.into_iter().for_each(|free| _ = free.join().unwrap());
        assert_eq!((root.used(), child.used()), (4, 4));
    });
}

#[test]
fn each_waiter_passes_the_room_on() {
    explore(|root, child| {
        let other = thread::spawn(move || wait_for(&child, 4).map(|()| child.refund(4)));
        root.refund(4);
        wait_for(&root, 4).unwrap();
        root.refund(4);
        other.join().unwrap().unwrap();
        assert_eq!(root.used(), 0);
    });
}

#[test]
fn a_cancelled_waiter_lets_the_next_go() {
    explore(|root, child| {
        let waiting = pending(&child, 4, Waker::noop());
        let freeing = root.clone();
        let free = thread::spawn(move || freeing.refund(2));
        let cancel = thread::spawn(move || drop(waiting));
        wait_for(&root, 2).unwrap();
        free.join().unwrap();
        cancel.join().unwrap();
        assert_eq!((root.used(), child.used()), (4, 0));
    });
}

#[test]
fn a_charge_that_is_undone_strands_no_waiter() {
    explore(|root, child| {
        root.refund(2);
        let (racing, rival) = (child.clone(), root.clone());
        let race = thread::spawn(move || racing.spend(2).map(|()| racing.refund(2)));
        let taken = rival.spend(2).map_or(2, |()| 4);
        root.refund(taken);
        wait_for(&child, 4).unwrap();
        let _ = race.join().unwrap();
        assert_eq!((root.used(), child.used()), (4, 4));
    });
}

#[test]
fn a_changed_limit_wakes_a_waiter() {
    explore(|root, child| {
        let lower = thread::spawn(move || root.set_limit(2));
        assert!(wait_for(&child, 4).is_err() && child.used() == 0);
        lower.join().unwrap();
    });
    explore(|root, child| {
        let raise = thread::spawn(move || root.set_limit(8));
        wait_for(&child, 4).unwrap();
        raise.join().unwrap();
    });
}

#[test]
fn whichever_thread_drops_a_prepaid_account_last_wakes_a_waiter() {
    explore(|root, child| {
        // Loom does not see the order that the accounts' own `Arc` gives, so the threads share the account through its own.
        let prepaid = loom::sync::Arc::new(prepay_all(&root));
        let users = [prepaid.clone(), prepaid].map(|prepaid| {
            prepaid.spend(2).unwrap();
            thread::spawn(move || _ = prepaid.refund(2))
        });
        wait_for(&child, 4).unwrap();
        users.into_iter().for_each(|user| user.join().unwrap());
        assert_eq!((root.used(), root.usage().unspent), (4, 0));
    });
}

#[test]
fn a_prepaid_account_that_ends_with_its_descendant_keeps_only_what_was_forgotten() {
    explore(|root, child| {
        let inner = prepay_all(&root).child(4).unwrap();
        inner.spend(2).unwrap();
        let ending = thread::spawn(move || drop(inner));
        wait_for(&child, 2).unwrap();
        ending.join().unwrap();
        assert_eq!((root.used(), root.usage().unspent), (4, 0));
    });
}

#[test]
fn no_call_that_does_not_wait_takes_a_waiters_bytes() {
    explore(|root, child| {
        let waiting = pending(&child, 4, Waker::noop());
        let rival = root.clone();
        let rival = thread::spawn(move || rival.spend(2).is_ok());
        root.refund(4);
        assert!(finish(waiting).is_ok() && !rival.join().unwrap());
    });
}

#[test]
fn a_wait_that_times_out_as_it_is_served_has_all_or_nothing() {
    explore(|root, child| {
        let (waiting, freeing) = (pending(&child, 4, Waker::noop()), root.clone());
        let free = thread::spawn(move || freeing.refund(4));
        waiting.expire();
        let served = finish(waiting).unwrap_or(0);
        free.join().unwrap();
        assert_eq!(
            [root.used(), child.used(), root.usage().unspent],
            [served; 3]
        );
    });
}

#[test]
fn a_watcher_learns_of_a_waiter_and_makes_way() {
    explore(|root, child| {
        let request = thread::spawn(move || wait_for(&child, 2));
        root.refund(pressure(&root));
        request.join().unwrap().unwrap();
        assert_eq!((root.used(), root.shortfall()), (4, 0));
    });
}

#[test]
fn a_watcher_learns_of_an_overdraft_in_a_prepaid_child() {
    explore(|root, _| {
        let prepaid = prepay_all(&root);
        let overdrawing = prepaid.clone();
        let overdraft = thread::spawn(move || overdrawing.overdraw(6));
        assert_eq!(pressure(&root), 2);
        overdraft.join().unwrap();
    });
}

#[test]
fn a_watcher_learns_of_a_charge_that_races_with_a_lowered_limit() {
    explore(|root, _| {
        root.refund(4);
        let (charging, lowering) = (root.clone(), root.clone());
        let charge = thread::spawn(move || {
            charging
                .spend(4)
                .or_else(|_| charging.overdraw(4).ok_or(()))
        });
        let lower = thread::spawn(move || lowering.set_limit(2));
        assert_eq!(pressure(&root), 2);
        charge.join().unwrap().unwrap();
        lower.join().unwrap();
    });
}

#[test]
fn a_charge_that_moves_away_wakes_a_waiter() {
    explore(|root, _| {
        root.refund(4);
        root.set_limit(8);
        let [request, cache] = [(); 2].map(|()| root.child(4).unwrap());
        request.spend(4).unwrap();
        let (moving, target) = (request.clone(), cache.clone());
        let mover = thread::spawn(move || moving.move_charge(4, &target));
        wait_for(&request, 4).unwrap();
        mover.join().unwrap().unwrap().unwrap();
        assert_eq!([root.used(), request.used(), cache.used()], [8, 4, 4]);
    });
}

#[test]
fn a_move_out_of_a_prepaid_account_makes_no_request_in_it_fail() {
    explore(|root, child| {
        let prepaid = prepay_all(&root);
        prepaid.spend(2).unwrap();
        let (moving, target) = (prepaid.clone(), child.clone());
        let mover = thread::spawn(move || moving.move_charge(2, &target));
        assert!(prepaid.spend(2).is_ok() && prepaid.spend(2).is_err());
        mover.join().unwrap().unwrap().unwrap();
        assert_eq!(
            [root.used(), prepaid.used(), prepaid.limit(), child.used()],
            [4, 2, 2, 2]
        );
    });
}

#[test]
fn a_waiter_that_is_served_inside_a_waker_is_woken_by_the_loop_outside() {
    struct DropsItsWait(Mutex<Option<Wait<()>>>);
    impl Wake for DropsItsWait {
        fn wake(self: Arc<Self>) {
            let wait = self.0.lock().unwrap().take();
            drop(wait);
        }
    }
    explore(|root, child| {
        let first = Arc::new(DropsItsWait(Mutex::new(None)));
        let waiting = pending(&root, 4, &Waker::from(first.clone()));
        *first.0.lock().unwrap() = Some(waiting);
        let freeing = root.clone();
        let free = thread::spawn(move || freeing.refund(2));
        let second = pending(&child, 4, Waker::noop());
        root.refund(2);
        finish(second).unwrap();
        free.join().unwrap();
    });
}

#[test]
fn a_waiter_that_fits_above_its_own_account_gets_nobody_refused_there() {
    explore(|root, _| {
        root.set_limit(12);
        let middle = root.child(8).unwrap();
        let child = middle.child(2).unwrap();
        child.spend(2).unwrap();
        let waiting = pending(&child, 2, Waker::noop());
        let sibling = thread::spawn(move || middle.spend(2).is_ok());
        child.refund(2);
        assert!(finish(waiting).is_ok() && sibling.join().unwrap());
    });
}

#[test]
fn a_waiter_that_loses_the_race_for_the_room_above_waits_there() {
    explore(|root, _| {
        root.set_limit(8);
        let middle = root.child(8).unwrap();
        let child = middle.child(2).unwrap();
        child.spend(2).unwrap();
        let (waiting, rival) = (pending(&child, 2, Waker::noop()), root.clone());
        let rival = thread::spawn(move || rival.spend(4).map(|()| rival.refund(4)).is_ok());
        child.refund(2);
        finish(waiting).unwrap();
        rival.join().unwrap();
        assert_eq!([root.used(), middle.used(), child.used()], [6, 2, 2]);
    });
}

#[test]
fn bytes_that_leave_a_child_never_count_twice_in_its_parent() {
    fn explore_leaving(leave: fn(&Account, &Account)) {
        loom::model(move || {
            let root = AccountRef::root(8, ()).unwrap();
            let parent = root.child(4).unwrap();
            let [child, sibling] = [(); 2].map(|()| parent.child(2).unwrap());
            child.spend(2).unwrap();
            let leaving = child.clone();
            let leaver = thread::spawn(move || leave(&leaving, &root));
            let _ = child.spend(2);
            assert!(sibling.spend(2).is_ok());
            leaver.join().unwrap();
        });
    }
    explore_leaving(|child, _| _ = child.refund(2));
    explore_leaving(|child, root| _ = child.move_charge(2, root));
}

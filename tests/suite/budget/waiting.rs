//! Who is served when, of those who wait to prepay.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread;

use segpool::{Budget, RunBuf};

use super::Waiter;
use crate::support::{panic_text, scaled};

#[test]
fn a_large_waiter_is_not_starved_but_may_be_overtaken_by_a_call_that_does_not_wait() {
    let budget = Budget::new(640);
    let held = RunBuf::with_capacity_in(320, &budget);
    let (large, small) = (Waiter::pending(&budget, 640), Waiter::pending(&budget, 64));
    drop(budget.prepay(64).unwrap());
    assert!(!large.is_woken() && !small.is_woken());
    drop(held);
    assert!(!small.is_woken());
    drop(large.finish().unwrap());
    assert_eq!(small.finish().unwrap().limit(), 64);
}

#[test]
fn one_that_its_own_budget_holds_back_does_not_hold_up_a_sibling() {
    let root = Budget::new(640);
    let (full, other) = (root.child(128), root.child(640));
    let held = full.prepay(128).unwrap();
    let stuck = Waiter::pending(&full, 64);
    assert!(matches!(
        Waiter::new(&other, 512).poll(),
        Poll::Ready(Ok(_))
    ));
    drop(held);
    assert!(stuck.finish().is_ok());
}

#[test]
fn a_cancelled_wait_takes_nothing_and_lets_the_next_go() {
    let root = Budget::new(640);
    let child = root.child(640);
    let held = root.prepay(320).unwrap();
    let (first, second) = (Waiter::pending(&child, 640), Waiter::pending(&root, 64));
    drop(first);
    assert!(second.is_woken());
    // Served, but never polled again.
    drop((second, held));
    assert_eq!((root.used(), child.used(), child.peak()), (0, 0, 0));
}

#[test]
fn what_can_never_fit_fails_at_once_or_when_the_limit_is_lowered() {
    let root = Budget::new(640);
    let child = root.child(10_000);
    let Poll::Ready(Err(refusal)) = Waiter::new(&child, 641).poll() else {
        panic!("it waits")
    };
    assert_eq!(refusal.limit(), Some(640));

    let held = child.prepay(640).unwrap();
    child.set_limit(640);
    let [large, small] = [512, 64].map(|bytes| Waiter::pending(&child, bytes));
    root.set_limit(256);
    assert_eq!(large.finish().unwrap_err().limit(), Some(256));
    assert!(!small.is_woken());
    child.set_limit(704);
    root.set_limit(704);
    drop((small.finish().unwrap(), held));
    assert_eq!((root.used(), child.used()), (0, 0));
}

#[test]
fn wakers_may_call_the_budget_or_panic() {
    struct Meddling(Budget);
    impl Wake for Meddling {
        fn wake(self: Arc<Self>) {
            drop(Waiter::pending(&self.0, 640));
            panic!("a waker");
        }
    }
    let budget = Budget::new(640);
    let held = RunBuf::with_capacity_in(640, &budget);
    let (mut first, second) = (Waiter::pending(&budget, 64), Waiter::pending(&budget, 64));
    assert!(
        first
            .poll_with(&Waker::from(Arc::new(Meddling(budget.clone()))))
            .is_pending()
    );
    assert_eq!(panic_text(|| drop(held)), "a waker");
    assert!(
        !first.is_woken() && matches!(first.poll(), Poll::Ready(Ok(_))) && second.finish().is_ok()
    );
    assert_eq!(budget.used(), 0);
}

#[test]
fn many_waiters_and_children_do_not_slow_each_call_at_scale() {
    let root = Budget::new(64);
    let mut held = root.prepay(64).unwrap();
    let waiters =
        Vec::from_iter((0..scaled(100_000)).map(|_| Waiter::pending(&root.child(64), 64)));
    for waiter in waiters {
        root.set_limit(64);
        drop(held);
        held = waiter.finish().unwrap();
    }
    assert_eq!(root.peak(), 64);
}

#[test]
fn threads_that_block_all_finish() {
    let root = Budget::new(4096);
    thread::scope(|scope| {
        for number in 1..=4 {
            let child = root.child(4096);
            scope.spawn(move || {
                for _ in 0..scaled(3000) {
                    let request = child.prepay_blocking(number * 1000).unwrap();
                    RunBuf::new_in(request).resize(number * 1000, 1);
                }
            });
        }
    });
    assert!(root.used() == 0 && root.peak() <= 4096);
}

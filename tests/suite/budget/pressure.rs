//! Who is told to free memory, and how much.

use std::task::Poll;
use std::time::Duration;

use segpool::{Budget, RunBuf};

use super::{Polled, Waiter};

#[test]
fn a_cache_that_holds_everything_is_woken_and_told_how_much() {
    let root = Budget::new(1000);
    let (cache, requests) = (root.child(usize::MAX), root.child(usize::MAX));
    let mut kept = Vec::from_iter((0..15).map(|_| RunBuf::with_capacity_in(64, &cache)));
    let watchers = [(); 2].map(|()| Polled::of(root.pressure()).waiting());
    let waiters = [100, 200].map(|bytes| Waiter::pending(&requests, bytes));
    assert_eq!(watchers.map(Polled::finish), [384; 2]);
    kept.truncate(10);
    assert_eq!(root.pressure_blocking(Duration::MAX), 64);
    kept.pop();
    assert!(root.shortfall() == 0 && waiters.map(Waiter::finish).iter().all(Result::is_ok));
}

#[test]
fn waiters_that_a_child_holds_back_press_only_that_child() {
    let root = Budget::new(1024);
    let (tenant, _held) = (root.child(128), root.reserve(1024).unwrap());
    let _waiters = Vec::from_iter((0..100).map(|_| Waiter::pending(&tenant, 64)));
    assert_eq!((root.shortfall(), tenant.shortfall()), (128, 98 * 64));
}

#[test]
fn a_lowered_limit_and_an_overdraft_are_pressure_too() {
    let budget = Budget::new(1024);
    let mut held = budget.reserve(1024).unwrap();
    assert_eq!(budget.pressure_blocking(Duration::from_millis(1)), 0);
    assert_eq!(budget.report().refusals, 0);
    let watcher = Polled::of(budget.pressure()).waiting();
    budget.set_limit(900);
    assert_eq!(watcher.finish(), 128);
    budget.set_limit(1024);
    let watcher = Polled::of(budget.pressure()).waiting();
    held.overdraw(1);
    assert_eq!(watcher.finish(), 64);
}

#[test]
fn pressure_that_has_passed_is_waited_for_again() {
    let budget = Budget::new(64);
    let (_held, mut watcher) = (budget.reserve(64), Polled::of(budget.pressure()).waiting());
    drop(Waiter::pending(&budget, 64));
    assert_eq!(
        (watcher.poll(), budget.report().waiters),
        (Poll::Pending, 0)
    );
    let _waiter = Waiter::pending(&budget, 64);
    assert_eq!(watcher.finish(), 64);
}

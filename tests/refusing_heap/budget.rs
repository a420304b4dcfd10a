//! A budget whose own bookkeeping is refused, or sets an out-of-memory handler off.

use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use segpool::{Budget, OutOfMemory, RunBuf};

use crate::heap::{HANDLER, HELD, REFUSE_FROM, REQUESTS};

type Waiter = Pin<Box<dyn Future<Output = Result<Budget, OutOfMemory>>>>;

fn poll(waiter: &mut Waiter) -> Poll<Result<Budget, OutOfMemory>> {
    waiter
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
}

fn pending(budget: &Budget, bytes: usize) -> Waiter {
    let mut waiter: Waiter = Box::pin(budget.prepay_async(bytes));
    assert!(poll(&mut waiter).is_pending());
    waiter
}

#[test]
fn serving_and_refusing_waiters_leave_the_heap_alone() {
    let root = Budget::new(6400);
    let held = RunBuf::with_capacity_in(6400, &root);
    let mut large = pending(&root.child(6400), 6400);
    let mut small = Vec::from_iter((0..50).map(|_| pending(&root.child(64), 64)));
    let before = (REQUESTS.get(), HELD.get());
    root.set_limit(3200);
    drop(held);
    assert_eq!(
        (REQUESTS.get(), HELD.get(), root.used()),
        (before.0, before.1, 3200)
    );
    assert!(matches!(poll(&mut large), Poll::Ready(Err(_))));
    assert!(
        small
            .iter_mut()
            .all(|waiter| matches!(poll(waiter), Poll::Ready(Ok(_))))
    );
}

#[test]
fn reservations_that_need_not_wait_leave_the_heap_alone() {
    let root = Budget::new(6400);
    let (child, mut context) = (root.child(6400), Context::from_waker(Waker::noop()));
    let before = REQUESTS.get();
    let mut paid = child.reserve(100).unwrap();
    assert!(paid.try_grow(100).is_ok() && paid.try_grow(6400).is_err());
    paid.overdraw(100);
    let part = paid.try_split(10).unwrap();
    paid.merge(part);
    paid.move_to(&root).unwrap();
    assert!(child.reserve_blocking(1).is_ok() && child.reserve_timeout(1, Duration::ZERO).is_ok());
    assert!(pin!(child.reserve_async(1)).poll(&mut context).is_ready());
    drop(paid.into_buf().unwrap());
    assert_eq!((REQUESTS.get(), root.used()), (before, 0));
}

#[test]
fn a_call_whose_record_the_heap_refuses_fails_and_charges_nothing() {
    let (budget, mut context) = (Budget::new(640), Context::from_waker(Waker::noop()));
    let _held = budget.reserve(320).unwrap();
    REFUSE_FROM.set(0);
    // The first needs only a budget's record, and the second a waiter's.
    let failures = [64, 640].map(|bytes| {
        let polled = pin!(budget.prepay_async(bytes)).poll(&mut context);
        matches!(polled, Poll::Ready(Err(_)))
            && budget.prepay(bytes).is_err()
            && budget.prepay_blocking(bytes).is_err()
    });
    let pressure = (
        pin!(budget.pressure()).poll(&mut context),
        budget.pressure_blocking(Duration::MAX),
    );
    REFUSE_FROM.set(usize::MAX);
    assert_eq!((failures, pressure), ([true; 2], (Poll::Pending, 0)));
    assert_eq!((budget.used(), budget.available()), (320, 320));
}

#[test]
fn a_handler_may_use_a_budget_during_each_of_its_requests_to_the_heap() {
    thread_local! {
        static CACHED: RefCell<Option<(RunBuf<Budget>, Waiter, Budget)>> = const { RefCell::new(None) };
        static TO_SKIP: Cell<usize> = const { Cell::new(0) };
    }
    fn handler() {
        if let Some(fewer) = TO_SKIP.get().checked_sub(1) {
            TO_SKIP.set(fewer);
            return HANDLER.set(Some(handler));
        }
        let (buffer, waiter, budget) = CACHED.take().unwrap();
        drop((buffer, waiter, pending(&budget, 256)));
        budget.set_limit(256);
        budget.trim();
    }
    for skipped in 0.. {
        let budget = Budget::new(256);
        let [held, cached] = [192, 64].map(|bytes| RunBuf::with_capacity_in(bytes, budget.clone()));
        CACHED.set(Some((cached, pending(&budget, 256), budget.clone())));
        TO_SKIP.set(skipped);
        HANDLER.set(Some(handler));
        // They are enough for any table of them to have to grow.
        let child = budget.child(128).named("child");
        drop(budget.report());
        let mut waiter = pending(&child, 128);
        drop(Vec::from_iter((0..30).map(|_| pending(&child, 64))));
        drop(held);
        let outcome = poll(&mut waiter);
        let ran: bool = HANDLER.take().is_none();
        assert_eq!(outcome.is_ready(), ran, "request {skipped}");
        drop((outcome, waiter, CACHED.take()));
        assert_eq!(budget.used(), 0);
        if !ran {
            return assert!(skipped > 0);
        }
    }
}

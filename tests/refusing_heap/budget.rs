//! A budget whose own bookkeeping sets an out-of-memory handler off.

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Waker};

use segpool::{Budget, RunBuf};

use crate::heap::HANDLER;

#[test]
fn a_handler_may_drop_a_buffer_while_waiters_are_being_served() {
    thread_local!(static CACHED: Cell<Option<RunBuf<Budget>>> = const { Cell::new(None) });
    let (budget, mut context) = (Budget::new(128), Context::from_waker(Waker::noop()));
    CACHED.set(Some(RunBuf::with_capacity_in(64, budget.clone())));
    let held = RunBuf::with_capacity_in(64, &budget);
    let mut waiters = [pin!(budget.prepay_async(64)), pin!(budget.prepay_async(64))];
    assert!(
        waiters
            .iter_mut()
            .all(|waiter| waiter.as_mut().poll(&mut context).is_pending())
    );
    HANDLER.set(Some(|| drop(CACHED.take())));
    drop(held);
    let outcomes = waiters.map(|waiter| waiter.poll(&mut context));
    assert!(outcomes.iter().all(|outcome| outcome.is_ready()));
}

//! Reservations, beside the permits of tokio's semaphore. Earlier libraries lack both them and this feature.

use std::collections::VecDeque;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use segpool::Budget;
use tokio::sync::Semaphore;

use super::handles::{self, Plan};
use super::protocol::{ready, serve_each};

fn poll<F: Future>(waiter: &mut Pin<Box<F>>) -> Poll<F::Output> {
    (waiter.as_mut()).poll(&mut Context::from_waker(Waker::noop()))
}

/// Each step frees the room for the first of `crowd` waiters, and adds one at the back.
fn serve_waiters<F: Future>(steps: u32, crowd: u32, wait: impl Fn() -> F) {
    let join = || {
        let mut waiter: Pin<Box<F>> = Box::pin(wait());
        assert!(poll(&mut waiter).is_pending());
        waiter
    };
    let mut served: Poll<F::Output> = poll(&mut Box::pin(wait()));
    ready();
    let mut line = VecDeque::from_iter((0..crowd).map(|_| join()));
    serve_each(|| {
        for _ in 0..steps {
            served = Poll::Pending;
            served = poll(&mut line.pop_front().expect("a waiter"));
            assert!(served.is_ready());
            line.push_back(join());
        }
    });
}

pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    let limit: usize = if shape == "waiters" {
        64
    } else {
        Plan::new(numbers).limit
    };
    let (root, semaphore) = (Budget::new(limit), black_box(Semaphore::new(limit)));
    let budget: Budget = match contestant {
        "Reservation/child" => root.child(usize::MAX),
        _ => root,
    };
    match (contestant, shape) {
        ("Semaphore", "waiters") => {
            serve_waiters(numbers[0], numbers[1], || {
                semaphore.acquire_many(limit as u32)
            });
        }
        (_, "waiters") => serve_waiters(numbers[0], numbers[1], || budget.reserve_async(limit)),
        ("Semaphore", _) => handles::serve_replacing(Plan::new(numbers), |bytes| {
            semaphore.try_acquire_many(bytes as u32).ok()
        }),
        _ => handles::serve_replacing(Plan::new(numbers), |bytes| budget.reserve(bytes).ok()),
    }
}

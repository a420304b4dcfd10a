//! `Budget`: what it counts, who waits, and what stays resident.

mod counting;
mod cutting;
mod model;
#[cfg(all(any(target_os = "linux", windows), not(miri)))]
mod resident;
mod waiting;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use segpool::{Budget, OutOfMemory};

const MIB: usize = 1 << 20;

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// A `prepay_async` that is polled by hand.
struct Waiter {
    future: Pin<Box<dyn Future<Output = Result<Budget, OutOfMemory>> + Send>>,
    wakes: Arc<Wakes>,
}

impl Waiter {
    fn new(budget: &Budget, bytes: usize) -> Self {
        Self {
            future: Box::pin(budget.prepay_async(bytes)),
            wakes: Arc::default(),
        }
    }

    /// One that has been polled, and has to wait.
    #[track_caller]
    fn pending(budget: &Budget, bytes: usize) -> Self {
        let mut waiter = Self::new(budget, bytes);
        assert!(waiter.poll().is_pending());
        waiter
    }

    fn poll(&mut self) -> Poll<Result<Budget, OutOfMemory>> {
        self.poll_with(&Waker::from(self.wakes.clone()))
    }

    fn poll_with(&mut self, waker: &Waker) -> Poll<Result<Budget, OutOfMemory>> {
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    fn is_woken(&self) -> bool {
        self.wakes.0.load(SeqCst) > 0
    }

    /// Its outcome, for which it must have been woken.
    #[track_caller]
    fn finish(mut self) -> Result<Budget, OutOfMemory> {
        assert!(self.is_woken());
        let Poll::Ready(outcome) = self.poll() else {
            panic!("it still waits")
        };
        outcome
    }
}

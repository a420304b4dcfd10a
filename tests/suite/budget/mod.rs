//! `Budget`: what it counts, who waits, and what stays resident.

mod busy;
mod counting;
mod cutting;
#[cfg(feature = "tokio")]
mod frames;
mod model;
mod pressure;
mod report;
mod reservations;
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

/// A future that is polled by hand.
struct Polled<T> {
    future: Pin<Box<dyn Future<Output = T> + Send>>,
    wakes: Arc<Wakes>,
}

type Waiter<T = Budget> = Polled<Result<T, OutOfMemory>>;

impl Waiter {
    fn new(budget: &Budget, bytes: usize) -> Self {
        Self::of(budget.prepay_async(bytes))
    }

    #[track_caller]
    fn pending(budget: &Budget, bytes: usize) -> Self {
        Self::new(budget, bytes).waiting()
    }
}

impl<T> Polled<T> {
    fn of(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self {
            future: Box::pin(future),
            wakes: Arc::default(),
        }
    }

    /// Polls it, and it has to wait.
    #[track_caller]
    fn waiting(mut self) -> Self {
        assert!(self.poll().is_pending());
        self
    }

    fn poll(&mut self) -> Poll<T> {
        self.wakes.0.store(0, SeqCst);
        self.poll_with(&Waker::from(self.wakes.clone()))
    }

    fn poll_with(&mut self, waker: &Waker) -> Poll<T> {
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    fn is_woken(&self) -> bool {
        self.wakes.0.load(SeqCst) > 0
    }

    /// Its outcome, for which it must have been woken.
    #[track_caller]
    fn finish(mut self) -> T {
        assert!(self.is_woken());
        let Poll::Ready(outcome) = self.poll() else {
            panic!("it still waits")
        };
        outcome
    }
}

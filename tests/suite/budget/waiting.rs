//! Who is served when, of those who wait for memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use segpool::{Budget, RunBuf};

use super::{MIB, Waiter};
use crate::support::scaled;

#[test]
fn nobody_overtakes_a_large_waiter() {
    let budget = Budget::new(640);
    let held = RunBuf::with_capacity_in(320, &budget);
    let (large, small) = (Waiter::pending(&budget, 640), Waiter::pending(&budget, 64));
    let refusal = budget.child(64).prepay(64).unwrap_err();
    assert!(refusal.to_string().ends_with("others are waiting") && budget.available() == 0);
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
fn nor_does_it_for_a_moment_while_it_is_served() {
    let roomy = Budget::new(MIB).child(MIB);
    let (full, sibling) = (roomy.child(64), roomy.child(64));
    thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            for _ in 0..scaled(50_000) {
                let (held, _waiter) = (full.reserve(64).unwrap(), Waiter::pending(&full, 64));
                drop(held);
            }
        });
        while !waiting.is_finished() {
            drop(sibling.reserve(64).unwrap());
        }
    });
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
fn a_waiter_is_served_once_its_share_has_been_freed_whatever_others_ask_for() {
    let budget = Budget::new(100 * 64);
    let small = || RunBuf::try_with_capacity_in(64, &budget).ok();
    let mut buffers = VecDeque::from_iter(std::iter::from_fn(small));
    let waiter = Waiter::pending(&budget, 50 * 64);
    for _ in 0..50 {
        assert!(!waiter.is_woken());
        buffers.pop_front();
        buffers.extend(small());
    }
    assert!(waiter.finish().is_ok());
}

#[test]
fn what_was_paid_for_before_is_unaffected_by_a_waiter() {
    let root = Budget::new(640);
    let (request, mut paid) = (root.prepay(128).unwrap(), root.reserve(130).unwrap());
    let _waiter = Waiter::pending(&root, 640);
    assert!(RunBuf::try_with_capacity_in(128, &request).is_ok() && root.reserve(0).is_ok());
    assert!(paid.try_grow(62).is_ok() && paid.try_grow(1).is_err());
    assert!(paid.try_split(64).unwrap().into_buf().is_ok());
    assert_eq!(paid.into_budget().available(), 128);
}

#[test]
fn one_that_waits_for_the_parent_is_in_no_figure_of_its_own_budget() {
    let root = Budget::new(640);
    let (child, held) = (root.child(640), root.reserve(640).unwrap());
    let waiter = Waiter::pending(&child, 256);
    child.reset_peak();
    assert_eq!((child.used(), child.peak(), root.used()), (0, 0, 640));
    drop(held);
    assert_eq!((child.used(), child.peak(), root.used()), (256, 256, 256));
    drop(waiter);
}

#[test]
fn nor_is_it_in_the_peak_that_a_racing_call_notes() {
    let root = Budget::new(MIB);
    let (child, _held) = (root.child(MIB), root.reserve(MIB - 64).unwrap());
    thread::scope(|scope| {
        let waiting = scope
            .spawn(|| (0..scaled(100_000)).for_each(|_| drop(Waiter::pending(&child, MIB / 2))));
        while !waiting.is_finished() {
            drop(child.reserve(64));
        }
    });
    assert!(child.peak() <= 64, "{child:?}");
}

#[test]
fn one_that_no_longer_fits_its_own_budget_lets_a_sibling_by() {
    let root = Budget::new(640);
    let (crowded, other) = (root.child(384), root.child(640));
    let (mut own, _held) = (crowded.reserve(128).unwrap(), root.reserve(320).unwrap());
    let (first, second) = (Waiter::pending(&crowded, 256), Waiter::pending(&other, 64));
    own.overdraw(64);
    assert!(!first.is_woken() && second.finish().is_ok());
    drop(own);
    assert!(first.finish().is_ok());
}

#[test]
fn a_wait_that_times_out_names_its_obstacle_and_leaves_no_trace() {
    let root = Budget::new(640);
    let (child, _held) = (root.child(1024), root.reserve(512).unwrap());
    let (start, patience) = (Instant::now(), Duration::from_millis(20));
    let refusal = child.reserve_timeout(200, patience).unwrap_err();
    assert!(start.elapsed() >= patience);
    let text = "the budget is out of memory: 256 bytes requested, 512 in use, limit 640";
    assert_eq!((&*refusal.to_string(), root.report().refusals), (text, 1));
    assert_eq!((child.available(), child.peak()), (128, 0));
    assert!(child.reserve_timeout(128, Duration::ZERO).is_ok());
}

#[test]
fn waiters_may_want_more_between_them_than_a_usize_holds() {
    let (budget, half) = (Budget::new(usize::MAX), usize::MAX / 2 + 1);
    let mut held = budget.prepay(half).unwrap();
    let waiters = [(); 5].map(|()| Waiter::pending(&budget, half));
    assert_eq!(budget.shortfall(), usize::MAX);
    for waiter in waiters {
        drop(held);
        held = waiter.finish().unwrap();
    }
    assert_eq!(budget.shortfall(), 0);
}

/// A waker that runs `F`.
struct Runs<F>(F);

impl<F: Fn() + Send + Sync> Wake for Runs<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn waker(action: impl Fn() + Send + Sync + 'static) -> Waker {
    Waker::from(Arc::new(Runs(action)))
}

#[test]
#[cfg(panic = "unwind")]
fn wakers_may_call_the_budget_or_panic() {
    struct Grenade;
    impl Drop for Grenade {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let budget = Budget::new(640);
    let held = budget.prepay(640).unwrap();
    let mut waiters = [(); 4].map(|()| Waiter::pending(&budget, 64));
    for waiter in &mut waiters[..3] {
        let budget = budget.clone();
        let meddling = waker(move || {
            drop(Waiter::pending(&budget, 640));
            std::panic::resume_unwind(Box::new(Grenade));
        });
        assert!(waiter.poll_with(&meddling).is_pending());
    }
    // An allocator must not unwind, not even as it is dropped.
    drop(held);
    assert!(waiters[3].is_woken());
    assert!((waiters.iter_mut()).all(|waiter| matches!(waiter.poll(), Poll::Ready(Ok(_)))));
    assert_eq!(budget.used(), 0);
}

#[test]
fn wakers_that_drop_what_was_granted_do_not_nest() {
    for trees in [1, 2] {
        // The waiters take turns between the trees, and each waker drops the oldest thing that was granted.
        let budgets = Vec::from_iter((0..trees).map(|_| Budget::new(64)));
        let queue = Arc::new(Mutex::new(VecDeque::<Box<dyn Send>>::new()));
        let drop_oldest = {
            let queue = queue.clone();
            waker(move || drop(queue.lock().map(|mut queue| queue.pop_front()).unwrap()))
        };
        for budget in &budgets {
            (queue.lock().unwrap()).push_back(Box::new(budget.reserve(64)));
        }
        for budget in budgets.iter().cycle().take(scaled(50_000)) {
            let mut waiter = Waiter::new(budget, 64);
            assert!(waiter.poll_with(&drop_oldest).is_pending());
            queue.lock().unwrap().push_back(Box::new(waiter));
        }
        drop_oldest.wake();
        assert!(queue.lock().unwrap().len() < trees);
    }
}

#[test]
fn lowering_limits_over_many_waiters_is_linear_at_scale() {
    for one_by_one in [false, true] {
        let root = Budget::new(MIB);
        let _held = root.reserve(MIB).unwrap();
        let children = Vec::from_iter((0..scaled(100_000)).map(|_| root.child(MIB)));
        let waiters = children
            .iter()
            .chain(&children)
            .map(|child| Waiter::pending(child, 128));
        let waiters = Vec::from_iter(waiters);
        match one_by_one {
            true => children.iter().rev().for_each(|child| child.set_limit(64)),
            false => (64..100_000).rev().for_each(|limit| root.set_limit(limit)),
        }
        assert!(waiters.into_iter().all(|waiter| waiter.finish().is_err()));
    }
}

#[test]
fn a_waiter_climbs_a_long_line_of_ancestors_at_scale() {
    let root = Budget::new(64);
    let held = root.reserve(64).unwrap();
    let leaf = (0..scaled(200_000)).fold(root.clone(), |parent, _| parent.child(128));
    let waiters = [(); 2].map(|()| Waiter::pending(&leaf, 64));
    drop(held);
    assert!(waiters.into_iter().all(|waiter| waiter.finish().is_ok()));
    assert_eq!((leaf.available(), leaf.used(), root.used()), (64, 0, 0));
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

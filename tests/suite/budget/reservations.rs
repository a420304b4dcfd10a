//! Giving a charge back in part, overdrawing it and moving it.

use std::thread;

use segpool::{Budget, PoolConfig, Reservation, RunBuf};
use static_assertions::assert_impl_all;

use super::{MIB, Waiter};
use crate::support::{panic_text, scaled};

assert_impl_all!(Reservation: Send, Sync, Unpin, std::panic::UnwindSafe);

#[test]
fn what_was_waited_for_and_is_not_needed_goes_to_the_next() {
    let budget = Budget::new(MIB);
    let mut paid = budget.reserve_blocking(MIB).unwrap();
    let next = Waiter::pending(&budget, MIB / 2);
    paid.shrink(MIB - (10 << 10));
    drop(next.finish().unwrap());
    assert_eq!(paid.into_buf().map(|_reply| budget.used()), Ok(10 << 10));
}

#[test]
fn what_is_available_can_be_had() {
    for chunk in [64, 24] {
        let budget = Budget::with_config(PoolConfig::new(chunk), 1000).child(2000);
        assert_eq!(budget.available(), 1000 / chunk * chunk);
        assert!(budget.reserve(budget.available() + 1).is_err());
        assert!(budget.prepay(budget.available()).is_ok());
    }
}

#[test]
fn a_buffer_joins_a_cache_under_a_parent_that_is_full_and_awaited() {
    for is_prepaid in [false, true] {
        let root = Budget::new(8192);
        let request = if is_prepaid {
            root.prepay(8192).unwrap()
        } else {
            root.child(8192)
        };
        let (cache, small) = (root.child(8192), root.child(4032));
        let [mut reply, scratch] =
            [(); 2].map(|()| RunBuf::with_capacity_in(4096, request.clone()));
        reply.extend(b"kept");
        let (start, waiter) = (reply.as_ptr(), Waiter::pending(&root, 4096));

        assert_eq!(reply.move_to(&small).unwrap_err().limit(), Some(4032));
        reply.move_to(&cache).unwrap();
        assert_eq!(
            [&request, &cache, &root].map(Budget::used),
            [4096, 4096, 8192]
        );
        assert!(reply.as_ptr() == start && reply == b"kept" && root.peak() == 8192);
        assert_eq!(request.limit(), if is_prepaid { 4096 } else { 8192 });

        drop((scratch, request));
        drop((waiter.finish().unwrap(), reply));
        assert_eq!((cache.used(), root.used()), (0, 0));
    }
}

#[test]
fn a_move_does_not_overtake_a_waiter_of_its_target() {
    let root = Budget::new(4096);
    let (cache, mut paid) = (root.child(4096), root.reserve(4096).unwrap());
    let _waiter = Waiter::pending(&cache, 1024);
    let refusal = paid.move_to(&cache).unwrap_err();
    assert!(refusal.to_string().ends_with("others are waiting"));
}

#[test]
fn another_tree_takes_a_copy_in_its_own_chunks() {
    let (ours, theirs) = (
        Budget::new(MIB),
        Budget::with_config(PoolConfig::new(1024), 2048),
    );
    let (mut paid, mut buffer) = (ours.reserve(100).unwrap(), RunBuf::new_in(ours.clone()));
    buffer.extend(b"moved");
    let mut third = buffer.clone();
    assert!(paid.move_to(&theirs).is_ok() && buffer.move_to(&theirs).is_ok());
    assert!(third.move_to(&theirs).is_err() && third == b"moved" && buffer == b"moved");
    assert_eq!((paid.bytes(), ours.used(), theirs.used()), (100, 64, 2048));
}

#[test]
fn an_overdraft_of_a_prepaid_budget_reaches_its_ancestors_while_it_lasts() {
    let root = Budget::new(1024);
    let mut table = root.prepay(512).unwrap().reserve(256).unwrap();
    table.overdraw(1024);
    assert_eq!(
        (root.used(), root.peak(), root.shortfall()),
        (1280, 1280, 256)
    );
    table.shrink(usize::MAX);
    assert_eq!((root.used(), table.budget().available()), (512, 512));
}

#[test]
fn bad_sizes_and_strangers_change_nothing() {
    let budget = Budget::new(usize::MAX);
    let (mut paid, large) = (
        budget.reserve(100).unwrap(),
        budget.reserve(usize::MAX / 2).unwrap(),
    );
    for bytes in [usize::MAX / 2, usize::MAX - 100, usize::MAX] {
        assert!(paid.try_grow(bytes).is_err() && paid.try_split(bytes).is_err());
        assert!(budget.reserve(bytes).is_err());
        assert!(panic_text(|| paid.overdraw(bytes)).contains("overflow"));
    }
    assert!(large.into_buf().is_err());
    let stranger = budget.child(64).reserve(1).unwrap();
    assert!(panic_text(|| paid.merge(stranger)).contains("different budgets"));
    assert_eq!((paid.bytes(), budget.used()), (100, 128));
}

#[test]
fn threads_that_move_and_overdraw_leave_exact_figures() {
    let root = Budget::new(MIB);
    let (prepaid, cache) = (root.prepay(1024).unwrap(), root.child(MIB));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for round in 0..scaled(10_000) {
                    let mut paid = prepaid.reserve(0).unwrap();
                    paid.overdraw(round % 700);
                    if round % 1000 == 1 {
                        paid.move_to(&cache).unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(
        (prepaid.used(), cache.used(), root.used()),
        (0, 0, prepaid.limit())
    );
    drop(prepaid);
    assert_eq!(root.used(), 0);
}

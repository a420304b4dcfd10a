//! The tree that a budget reports.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use segpool::Budget;

use super::{MIB, Waiter};
use crate::support::scaled;

#[test]
fn the_drawing_has_a_line_for_each_budget_that_is_alive() {
    let root = Budget::new(MIB).named("root");
    let (first, gone) = (root.child(2048).named("first"), root.child(1));
    let request = first.prepay(2000).unwrap().named("two\nlines é");
    let _last = root.child(usize::MAX).named(String::from("last"));
    let (_held, _waiter) = (request.reserve(10), Waiter::pending(&first, 64));
    assert!(request.reserve(MIB).is_err() && gone.reserve(1).is_err());
    drop(gone);
    let drawing = "root: 2 KiB of 1 MiB, peak 2 KiB
├─ first: 2 KiB of 2 KiB, peak 2 KiB, 1 waiting
│  └─ two\\nlines é: 64 B of 2 KiB, peak 64 B, 1 refused
└─ last: 0 B, peak 0 B";
    assert_eq!(root.report().to_string(), drawing);
    assert_eq!(first.report(), root.report().children[0]);
}

#[test]
fn wide_and_deep_trees_are_reported_at_scale() {
    let root = Budget::new(64);
    let children = Vec::from_iter((0..scaled(100_000)).map(|_| root.child(64)));
    assert!(
        children
            .iter()
            .all(|child| child.report().children.is_empty())
    );
    assert_eq!(
        root.report().to_string().lines().count(),
        children.len() + 1
    );
    drop(children);

    let _leaf = (0..scaled(100_000)).fold(root.clone(), |parent, _| parent.child(64));
    let report = root.report();
    assert!(report.clone() == report && !format!("{report:?}").is_empty());
    assert_eq!(
        report.to_string().lines().count(),
        scaled(100_000).min(500) + 1
    );
}

#[test]
fn children_may_come_and_go_during_a_report() {
    let (root, done) = (Budget::new(MIB), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..scaled(20_000)).for_each(|_| drop(root.child(64).named("child").prepay(64)));
            done.store(true, Relaxed);
        });
        while !done.load(Relaxed) {
            assert!(root.report().to_string().lines().count() <= 3);
        }
    });
}

//! A whole process, test harness included, on `TwoLevelAllocator`.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use crate::heap::TWO_LEVEL as HEAP;

const ITEMS: usize = if cfg!(miri) { 50 } else { 20_000 };

#[test]
fn threads_maps_strings_and_channels() {
    let (sender, receiver) = mpsc::channel();
    for worker in 0..4 {
        let sender = sender.clone();
        thread::spawn(move || {
            let words = HashMap::<_, _>::from_iter(
                (0..ITEMS).map(|n| (format!("{worker}-{n}"), "x".repeat(n % 200))),
            );
            words
                .into_iter()
                .for_each(|entry| sender.send(entry).unwrap());
        });
    }
    drop(sender);
    let all = BTreeMap::from_iter(receiver);
    assert_eq!(all.len(), 4 * ITEMS);
    assert!(
        all.iter()
            .all(|(key, text)| *text == "x".repeat(key[2..].parse::<usize>().unwrap() % 200))
    );
    assert!(HEAP.stats().in_use >= 4 * ITEMS);
    drop(all);
    assert!(HEAP.release_memory());
}

#[test]
fn a_panic_is_caught_with_its_message() {
    let payload = thread::spawn(|| panic!("{}", "long ".repeat(100)))
        .join()
        .unwrap_err();
    assert_eq!(payload.downcast_ref::<String>().unwrap().len(), 500);
}

#[test]
fn zeroed_and_regrown_memory_has_the_right_contents() {
    for size in [1, 100, 129, ITEMS * 50] {
        drop(black_box(vec![0xFFu8; size]));
        let mut zeroes = black_box(vec![0u8; size]);
        zeroes.resize(size * 3, 1);
        assert_eq!(zeroes.iter().position(|&byte| byte != 0), Some(size));
    }
}

#[test]
#[cfg_attr(miri, ignore = "Miri stops at a huge allocation")]
fn the_handler_hears_of_what_the_system_refuses() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn twice(layout: Layout) -> bool {
        black_box(layout.size().to_string());
        CALLS.fetch_add(1, Relaxed) < 2
    }
    assert!(HEAP.set_oom_handler(Some(twice)).is_none());
    let huge =
        Layout::from_size_align(isize::MAX.unsigned_abs() / 2 + 1, 1 << (usize::BITS - 2)).unwrap();
    // SAFETY: the size is not 0.
    let granted = Vec::from_iter(
        (0..4)
            .map(|_| black_box(unsafe { HEAP.alloc(huge) }))
            .take_while(|start| !start.is_null()),
    );
    assert!(granted.len() < 4 && CALLS.load(Relaxed) == 3);
    assert!(HEAP.set_oom_handler(None).is_some());
}

//! What a budget counts and refuses.

use std::io::{self, ErrorKind, Write};
use std::thread;

use segpool::{Budget, ConfigError, PoolConfig, RunBuf, SingletonBox};
use static_assertions::assert_impl_all;

use super::MIB;
use crate::support::scaled;

assert_impl_all!(Budget: Send, Sync, Clone);
assert_impl_all!(RunBuf<Budget>: Send, Sync, Clone);

#[test]
fn a_refusal_names_the_request_the_use_and_the_tightest_limit() {
    let process = Budget::new(1024);
    let query = process.child(4096);
    let _other = RunBuf::with_capacity_in(900, &process);
    let refusal = SingletonBox::try_new_in([7u8; 100], &query).unwrap_err();
    assert_eq!(
        (refusal.requested(), refusal.used(), refusal.limit()),
        (Some(128), Some(960), Some(1024))
    );
    let text = "the budget is out of memory: 128 bytes requested, 960 in use, limit 1024";
    assert_eq!(refusal.to_string(), text);
    assert_eq!(
        (refusal.into_inner(), query.used(), query.peak()),
        ([7; 100], 0, 0)
    );
    let written = RunBuf::new_in(&query).write_all(&[0; 100]).unwrap_err();
    for error in [io::Error::from(refusal), written] {
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (ErrorKind::OutOfMemory, text)
        );
    }
}

#[test]
fn sizes_that_overflow_or_that_the_system_lacks_charge_nothing() {
    let budget = Budget::new(usize::MAX);
    let mut buffer = RunBuf::with_capacity_in(MIB, &budget);
    buffer.push(7);
    // On 32 bits the system may well have a little under 2 GiB.
    let lacking = isize::MAX as usize - if usize::BITS > 32 { MIB } else { 0 };
    for bytes in [lacking, isize::MAX as usize, usize::MAX] {
        assert!(RunBuf::try_with_capacity_in(bytes, &budget).is_err());
        assert!(buffer.try_reserve(bytes).is_err());
    }
    assert!(budget.prepay(usize::MAX).is_err() && budget.prepay_blocking(usize::MAX).is_err());
    assert_eq!((budget.used(), &buffer[..]), (MIB, &[7][..]));
    let bad = Budget::try_with_config(PoolConfig::new(8).next_size(0), 1);
    assert_eq!(bad.unwrap_err(), ConfigError::NextSizeZero);
}

#[test]
fn scattered_survivors_refuse_nothing_that_fits() {
    let budget = Budget::with_config(PoolConfig::new(64).byte_limit(1), 32 * MIB);
    let all = Vec::from_iter(std::iter::from_fn(|| {
        RunBuf::try_with_capacity_in(16 << 10, &budget).ok()
    }));
    assert_eq!((all.len(), budget.available()), (2048, 0));
    let _survivors = Vec::from_iter(all.into_iter().step_by(128));
    let rest = RunBuf::with_capacity_in(budget.available(), &budget);
    assert_eq!(
        (rest.capacity(), budget.peak()),
        (32 * MIB - (256 << 10), 32 * MIB)
    );
}

#[test]
fn growing_charges_only_the_difference_and_keeps_the_bytes() {
    let limit = if cfg!(miri) { MIB / 2 } else { 8 * MIB };
    let budget = Budget::new(limit);
    let (mut buffer, mut neighbours) = (RunBuf::new_in(&budget), Vec::new());
    for piece in 0.. {
        if piece < 20 {
            neighbours.push(SingletonBox::new_in(piece, &budget));
        }
        if buffer.try_extend_from_slice(&[piece as u8; 4096]).is_err() {
            break;
        }
    }
    assert_eq!(buffer.len(), limit - 4096);
    assert!(
        buffer
            .chunks(4096)
            .zip(0..)
            .all(|(piece, number)| piece == [number as u8; 4096])
    );
}

#[test]
fn buffers_that_grow_in_turn_fill_four_fifths_of_a_budget() {
    for (count, limit) in (1..=16).flat_map(|count| [(count, MIB), (count, 5_000_000)]) {
        let budget = Budget::new(limit);
        let mut buffers = Vec::from_iter((0..count).map(|_| RunBuf::new_in(&budget)));
        let turns = (0..).take_while(|turn| {
            buffers[turn % count]
                .try_extend_from_slice(&[1; 500])
                .is_ok()
        });
        assert!(
            turns.count() * 500 >= limit / 5 * 4,
            "{count} buffers in {limit}"
        );
    }
}

#[test]
fn a_prepaid_budget_stays_charged_until_its_last_handle_has_gone() {
    let root = Budget::new(1000);
    let request = root.prepay(500).unwrap();
    assert_eq!((request.limit(), root.used()), (512, 512));
    request.set_limit(usize::MAX);
    root.set_limit(0);
    let buffer = RunBuf::with_capacity_in(512, request.child(usize::MAX));
    assert_eq!(
        SingletonBox::try_new_in(1, &request).unwrap_err().limit(),
        Some(512)
    );
    drop(request);
    assert_eq!(root.used(), 512);
    drop(buffer);
    assert_eq!(root.used(), 0);
}

#[test]
fn a_long_line_of_ancestors_is_dropped_without_recursion() {
    let root = Budget::new(64);
    let leaf = (0..scaled(200_000)).fold(root.clone(), |parent, _| parent.prepay(64).unwrap());
    assert_eq!(root.used(), 64);
    drop(leaf);
    assert_eq!(root.used(), 0);
}

#[test]
#[cfg(feature = "allocator-api2")]
fn collections_take_a_budget_or_a_reference() {
    let budget = Budget::new(MIB);
    let mut map = hashbrown::HashMap::new_in(budget.clone());
    let mut numbers = allocator_api2::vec::Vec::new_in(&budget);
    for number in 0..scaled(10_000) as u64 {
        numbers.push(number);
        map.insert(number, number);
    }
    assert!(
        numbers.try_reserve(MIB).is_err() && numbers.iter().all(|number| map[number] == *number)
    );
    drop(map);
    numbers.truncate(9);
    numbers.shrink_to_fit();
    assert_eq!(budget.used(), 128);
}

#[test]
fn threads_share_a_budget_that_has_exactly_enough() {
    let root = Budget::new(4 * 640);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let child = root.child(640);
                for _ in 0..scaled(20_000) {
                    let mut buffer = RunBuf::with_capacity_in(100, &child);
                    buffer.reserve_exact(640);
                }
            });
        }
    });
    assert!(root.used() == 0 && root.peak() <= root.limit());
}

#[test]
fn children_that_divide_their_parent_never_get_each_other_refused() {
    let parent = Budget::new(2048);
    let (crowded, sibling) = (parent.child(1024).child(1024), parent.child(1024));
    thread::scope(|scope| {
        let rival = scope.spawn(|| (0..scaled(200_000)).for_each(|_| drop(crowded.reserve(1024))));
        while !rival.is_finished() {
            let _held = crowded.reserve(1024);
            drop(RunBuf::with_capacity_in(1024, &sibling));
        }
    });
}

#[test]
fn a_buffer_that_fills_its_budget_grows_few_times() {
    let budget = Budget::new(scaled(4 * MIB));
    let (mut buffer, mut growths) = (RunBuf::new_in(&budget), 0);
    while budget.available() >= 64 {
        growths += usize::from(buffer.len() == buffer.capacity());
        buffer.extend_from_slice(&[1; 64]);
    }
    assert!(growths < 80, "{growths}");
}

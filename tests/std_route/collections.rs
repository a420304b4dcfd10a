//! std's own collections on each allocator. `.ci/unstable` runs this with each mix of features.

// With allocator-api2's `nightly`, `RUSTFLAGS` does this for every crate.
#![cfg_attr(not(feature = "api2-nightly"), feature(allocator_api))]

use std::alloc::Allocator;
use std::collections::{LinkedList, VecDeque};

use segpool::{
    Budget, FastPoolAllocator, MemoryPool, OwnedTwoLevelAllocator, PoolAllocator,
    SingletonAllocator, SingletonPool, Stats, TwoLevelAllocator,
};

fn exercise(allocator: impl Allocator + Copy, stats: impl Fn() -> Stats) {
    let (mut vector, mut deque, mut list) = (
        Vec::new_in(allocator),
        VecDeque::new_in(allocator),
        LinkedList::new_in(allocator),
    );
    for number in 0..10 {
        vector.push(Box::new_in(number, allocator));
        deque.push_back(number);
        list.push_back(number);
    }
    assert_eq!(vector.pop().map(|number| *number), Some(9));
    assert_eq!([deque.pop_front(), deque.pop_back()], [Some(0), Some(9)]);
    assert_eq!([list.pop_front(), list.pop_back()], [Some(0), Some(9)]);
    assert!(stats().in_use >= 9 + 8);
    drop((vector, deque, list));
    assert_eq!(stats().bytes_in_use, 0);
}

fn a_budget_limits_a_vector() {
    let budget = Budget::new(1 << 20);
    let mut numbers: Vec<u64, &Budget> = Vec::new_in(&budget);
    numbers.extend(0..1000);
    assert_eq!(budget.used(), 8000);
    assert!(numbers.try_reserve(1 << 20).is_err());
    numbers.truncate(8);
    numbers.shrink_to_fit();
    assert_eq!((numbers.iter().sum(), budget.used()), (28u64, 64));

    let owning = Box::new_in([7u8; 64], budget.clone());
    assert_eq!(budget.used(), 128);
    #[cfg(feature = "api2")]
    {
        let _other = allocator_api2::boxed::Box::new_in([7u8; 64], &budget);
        assert_eq!(budget.used(), 192);
    }
    drop((numbers, owning));
    assert_eq!(budget.used(), 0);
}

fn main() {
    a_budget_limits_a_vector();
    let shared: SingletonPool = SingletonPool::new(16);
    exercise(&shared, || shared.stats());
    exercise(SingletonAllocator::new(&shared), || shared.stats());
    exercise(PoolAllocator, || PoolAllocator.stats());
    exercise(FastPoolAllocator, || FastPoolAllocator.stats());
    exercise(TwoLevelAllocator::new(), || {
        TwoLevelAllocator::new().stats()
    });
    let (owned, slots) = (
        OwnedTwoLevelAllocator::new(),
        MemoryPool::<[usize; 3]>::new(),
    );
    exercise(&owned, || owned.stats());
    exercise(&slots, || slots.stats());
    println!("std's collections run on every allocator");
}

//! std's own collections on each allocator, set up as docs/allocators.md says.

use std::alloc::Allocator;
use std::collections::{LinkedList, VecDeque};

use segpool::{
    FastPoolAllocator, MemoryPool, OwnedTwoLevelAllocator, PoolAllocator, Stats, TwoLevelAllocator,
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

fn main() {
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

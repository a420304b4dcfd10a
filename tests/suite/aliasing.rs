//! Programs whose fault only Miri would see: a pointer from a `Box` covers just the value.

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use segpool::{
    Buffer, FastPoolAllocator, MemoryPool, OwnedTwoLevelAllocator, PoolAllocator, RunBuf,
    SingletonPool, TwoLevelAllocator,
};

use crate::support::alone;

#[test]
fn a_box_that_is_shorter_than_a_link_is_freed() {
    let pool = MemoryPool::<u8>::new();
    drop(Box::new_in(1u8, &pool));
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn a_buffer_writes_all_of_a_chunk_that_a_shorter_box_had() {
    let pool = SingletonPool::new(16);
    let boxed = Box::new_in([1u8; 9], &pool);
    let address = boxed.as_ptr().addr();
    drop(boxed);
    let mut buffer = RunBuf::with_capacity_in(16, &pool);
    buffer.extend_from_slice(&[2; 16]);
    assert_eq!((buffer.as_ptr().addr(), &*buffer), (address, &[2; 16][..]));
}

#[test]
fn every_allocator_hands_a_short_boxs_memory_out_whole() {
    fn check(allocator: impl Allocator + Copy) {
        drop(Box::new_in(1u8, allocator));
        drop(Box::new_in([1u8; 9], allocator));
        let whole = (
            Box::new_in([2u8; 8], allocator),
            Box::new_in([3u8; 16], allocator),
        );
        assert_eq!((*whole.0, *whole.1), ([2; 8], [3; 16]));
    }
    let mut memory = [std::mem::MaybeUninit::uninit(); 1024];
    check(&OwnedTwoLevelAllocator::new_in(Buffer::new(&mut memory)));
    check(&OwnedTwoLevelAllocator::new());
    alone(|| {
        check(PoolAllocator);
        check(FastPoolAllocator);
        check(TwoLevelAllocator::new());
    });
}

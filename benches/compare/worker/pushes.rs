//! Pushing onto one vector until it is long.

use std::alloc::System;
use std::hint::black_box;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;
use segpool::{MemoryPool, PoolAllocator};

use super::protocol::{ready, serve_each};

/// Takes the allocator as `dyn`, so that every contestant runs the very same machine code between
/// its twenty or so calls.
#[inline(never)]
fn round(allocator: &dyn Allocator, count: u64) {
    let mut numbers: Vec<u64, &dyn Allocator> = Vec::new_in(allocator);
    (0..count).for_each(|number| numbers.push(number));
    black_box(&numbers);
}

pub fn serve(contestant: &str, count: u64) {
    let pool: MemoryPool<u64> = MemoryPool::new();
    let allocator: &dyn Allocator = match contestant {
        "PoolAllocator" => &PoolAllocator,
        "&MemoryPool" => &pool,
        "System" => &System,
        _ => panic!("no contestant {contestant}"),
    };
    ready();
    serve_each(|| round(allocator, count));
}

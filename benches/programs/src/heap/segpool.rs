//! `TwoLevelAllocator` as the global allocator.

use segpool::TwoLevelAllocator;

#[global_allocator]
static HEAP: TwoLevelAllocator = TwoLevelAllocator::new();

pub fn trim() {
    HEAP.trim();
}

//! A user's program; `.ci/package` builds it outside the checkout.

use segpool::{ObjectPool, Pool, TwoLevelAllocator};

#[global_allocator]
static HEAP: TwoLevelAllocator = TwoLevelAllocator::new();

fn main() {
    let names: ObjectPool<String> = ObjectPool::new();
    assert_eq!(
        names.construct_slice(3, |index| index.to_string()).concat(),
        "012"
    );

    let mut pool: Pool = Pool::new(16);
    assert!(pool.ordered_malloc_n(100).is_some());
    assert_eq!(pool.stats().in_use, 100);
    println!("a dependent builds and runs");
}

//! A cache that keeps its budget full.

use segpool::Budget;

use crate::random::Random;

/// Inserts `count` values of 64 bytes to 256 KiB, which evict others at random until they fit. Returns those that are left.
pub fn full_cache<V>(budget: &Budget, count: usize, mut make: impl FnMut(usize) -> V) -> Vec<V> {
    let (mut cache, mut random) = (Vec::new(), Random::new());
    for _ in 0..count {
        let least = 64 << random.below(12);
        let bytes = (least + random.below(least)) as usize;
        while budget.available() < bytes.next_multiple_of(64) {
            cache.swap_remove(random.below(cache.len() as u32) as usize);
        }
        cache.push(make(bytes));
    }
    cache
}

//! Work that must stay linear. Were it quadratic, each of these would take many minutes.

use segpool::{MemoryPool, ObjectPool, PoolConfig, RunBuf, SingletonBox, SingletonPool};

use crate::model::source::{Placement, Source};

const COUNT: usize = if cfg!(miri) { 300 } else { 300_000 };

#[test]
fn reserving_before_every_slot() {
    let pool = MemoryPool::new();
    // The second round finds a long free list.
    for _ in 0..2 {
        let boxes = Vec::from_iter((0..COUNT).map(|value| {
            pool.reserve(1);
            pool.new_element(value)
        }));
        assert!(boxes.iter().map(|value| **value).eq(0..COUNT));
    }
    assert!(pool.stats().capacity < COUNT + MemoryPool::<usize>::SLOTS_PER_BLOCK);
}

#[test]
fn collecting_item_by_item() {
    let items = || (0..COUNT).filter(|_| true);
    let (objects, shared) = (ObjectPool::new(), SingletonPool::new(8));
    assert!(objects.collect(items()).iter().copied().eq(items()));
    assert!(
        SingletonBox::collect_in(items(), &shared)
            .iter()
            .copied()
            .eq(items())
    );
    for stats in [objects.stats(), shared.stats()] {
        assert!(stats.peak_bytes_held <= 6 * COUNT * 8, "{stats:?}");
    }
}

#[test]
fn collecting_on_after_doubling_is_refused() {
    let (source, room) = (Source::new(Placement::Ascending), COUNT / 10);
    let objects = ObjectPool::new_in(source.clone());
    let shared = SingletonPool::with_allocator(PoolConfig::new(8), source.clone());
    objects.reserve(room);
    shared.reserve(room);
    source.refuse_next(usize::MAX);
    let items = || (0..room as u64).filter(|_| true);
    assert!(objects.collect(items()).iter().copied().eq(items()));
    let collected = SingletonBox::collect_in(items(), &shared);
    assert!(collected.iter().copied().eq(items()));
    let requests = source.books().requests;
    assert!(requests < 1000, "{requests} requests");
}

#[test]
fn pushing_on_after_doubling_is_refused() {
    let pool = SingletonPool::with_config(PoolConfig::new(8).chunk_limit(COUNT));
    pool.reserve(COUNT);
    let mut buffer = RunBuf::new_in(&pool);
    while buffer.try_extend_from_slice(&[1; 8]).is_ok() {}
    assert_eq!(buffer.len(), COUNT * 8);
}

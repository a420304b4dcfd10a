//! An out-of-memory handler that calls the pool whose growth it is handling.

use std::alloc::Layout;
use std::cell::Cell;
use std::rc::Rc;

use segpool::{
    GlobalSource, Heap, MemoryPool, NullLock, ObjectPool, OwnedTwoLevelAllocator, PoolBox,
    PoolConfig, RunBuf, SingletonBox, SingletonPool,
};

use super::fixtures::{Counted, panics};
use crate::model::source::{Placement, Source};

type Allocator = OwnedTwoLevelAllocator<Source>;
type Blocks<'a> = GlobalSource<'a, Allocator>;

thread_local!(static ACTION: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) });

fn handler(_: Layout) -> bool {
    if let Some(action) = ACTION.take() {
        action();
    }
    false
}

struct Rig {
    allocator: Allocator,
    source: Source,
}

impl Rig {
    fn new() -> Self {
        let source = Source::new(Placement::Ascending);
        let allocator = OwnedTwoLevelAllocator::new_in(source.clone());
        allocator.set_oom_handler(Some(handler));
        Self { allocator, source }
    }

    fn blocks(&self) -> Blocks<'_> {
        GlobalSource::new(&self.allocator)
    }

    /// Has the handler run `action` inside `grow`, and returns whether it panicked.
    fn refuses<'a>(&self, grow: impl FnOnce() -> bool, action: impl FnOnce() + 'a) -> bool {
        let outcome = Rc::new(Cell::new(None));
        let reported = Rc::clone(&outcome);
        let action: Box<dyn FnOnce() + 'a> = Box::new(move || reported.set(Some(panics(action))));
        // SAFETY: it runs and is gone before this returns, which `outcome` shows.
        ACTION.set(Some(unsafe {
            std::mem::transmute::<Box<dyn FnOnce() + 'a>, Box<dyn FnOnce()>>(action)
        }));
        self.source.refuse_next(usize::MAX);
        assert!(!grow());
        self.source.refuse_next(0);
        outcome.get().expect("the handler ran")
    }
}

#[test]
fn an_object_pool_refuses_before_it_changes_anything() {
    let (rig, drops) = (Rig::new(), Cell::new(0));
    let mut pool = ObjectPool::new_in(rig.blocks());
    let grow = || pool.try_reserve(1000).is_ok();
    let one = || pool.construct(Counted(&drops));
    let three = || pool.construct_slice(3, |_| Counted(&drops));

    let (dropped, taken, slice, mut kept) = (one(), one(), three(), three());
    assert!(rig.refuses(grow, || drop(dropped)));
    assert!(rig.refuses(grow, || drop(PoolBox::into_inner(taken))));
    assert!(rig.refuses(grow, || drop(slice)));
    assert!(rig.refuses(grow, || kept.truncate(1)));
    assert!(rig.refuses(grow, || drop(pool.construct_with(|| unreachable!()))));
    assert_eq!((kept.len(), drops.get()), (3, 0));

    drop(kept);
    pool.validate();
    assert_eq!(pool.iter_mut().count(), 5);
    drop(pool);
    assert_eq!(drops.get(), 8);
}

#[test]
fn a_memory_pool_stays_whole() {
    let (rig, drops) = (Rig::new(), Cell::new(0));
    let pool = MemoryPool::<_, 4096, _>::new_in(rig.blocks());
    let [first, second] = [(); 2].map(|()| pool.new_element(Counted(&drops)));
    let grow = || {
        pool.allocate(MemoryPool::<Counted>::SLOTS_PER_BLOCK)
            .is_some()
    };
    assert!(rig.refuses(grow, || drop(first)));
    assert_eq!((drops.get(), pool.stats().in_use), (0, 2));

    // A large request leaves the slots free to use.
    assert!(!rig.refuses(|| pool.allocate(10_000).is_some(), || drop(second)));
    assert_eq!((drops.get(), pool.stats().in_use), (1, 1));
    pool.validate();
}

#[test]
fn a_shared_handle_sees_its_pools_lock_through_another_pools() {
    // This lock panics where a real one would wait for ever.
    let new = || SingletonPool::<_, NullLock>::with_custom_lock(PoolConfig::new(8), Heap);
    let (outer, inner) = (new(), new());
    let [first, second] = [&outer, &inner].map(|pool| SingletonBox::new_in(1, pool));
    outer.inspect_allocator(|_| inner.inspect_allocator(|_| drop((first, second))));
    drop(SingletonBox::new_in(1, &outer));
    assert_eq!((outer.stats().in_use, inner.stats().in_use), (0, 0));
}

#[test]
fn a_shared_handle_waits_for_other_threads() {
    let pool = SingletonPool::new(8);
    let value = SingletonBox::new_in(1, &pool);
    std::thread::scope(|scope| {
        pool.inspect_allocator(|_| {
            scope.spawn(|| drop(value));
            std::thread::sleep(std::time::Duration::from_millis(50));
        })
    });
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn every_call_that_grows_a_shared_pool_lets_its_handles_go() {
    let rig = Rig::new();
    let config = PoolConfig::new(8).next_size(8);
    let pool = SingletonPool::<_, NullLock>::with_custom_lock(config, rig.blocks());
    let mut boxes = Vec::from_iter((0..7).map(|_| SingletonBox::new_in(1, &pool)));
    let mut buffer = RunBuf::with_capacity_in(8, &pool);
    pool.set_next_size(1000);
    let mut check = |grow: &mut dyn FnMut() -> bool| {
        let value = boxes.pop();
        assert!(!rig.refuses(grow, || drop(value)));
        // The pool has got the chunk back, and is to be full again.
        assert!(pool.malloc_within_capacity().is_some());
    };
    check(&mut || pool.malloc().is_some());
    check(&mut || pool.ordered_malloc().is_some());
    check(&mut || pool.ordered_malloc_n(2).is_some());
    check(&mut || pool.malloc_run(2).is_some());
    check(&mut || SingletonBox::try_new_in(1, &pool).is_ok());
    check(&mut || RunBuf::try_with_capacity_in(100, &pool).is_ok());
    check(&mut || buffer.try_reserve(100).is_ok());
    assert_eq!(pool.stats().in_use, 8);
}

#[test]
fn a_shared_handle_neither_waits_for_its_own_thread_nor_loses_its_chunks() {
    let (rig, drops) = (Rig::new(), Cell::new(0));
    let pool = SingletonPool::with_allocator(PoolConfig::new(8), rig.blocks());
    let other = SingletonPool::new(8);
    let grow = || pool.try_reserve(1000).is_ok();
    let [dropped, taken] = [(); 2].map(|()| SingletonBox::new_in(Counted(&drops), &pool));
    let buffers = (
        RunBuf::with_capacity_in(8, &pool),
        RunBuf::with_capacity_in(8, &other),
    );
    assert!(!rig.refuses(grow, || drop(dropped)));
    assert!(!rig.refuses(grow, || drop(SingletonBox::into_inner(taken))));
    assert!(!rig.refuses(grow, || drop(buffers)));
    drop(SingletonBox::new_in(Counted(&drops), &pool));
    pool.validate();
    assert_eq!(
        (drops.get(), pool.stats().in_use, other.stats().in_use),
        (3, 0, 0)
    );
}

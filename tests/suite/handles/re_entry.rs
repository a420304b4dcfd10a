//! A source, or an out-of-memory handler behind it, that calls the pool which it is serving.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use segpool::{
    GlobalSource, Heap, MemoryPool, NullLock, ObjectPool, OwnedTwoLevelAllocator, PoolBox,
    PoolConfig, RunBuf, SingletonBox, SingletonPool, UserAllocator,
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
fn a_handler_may_free_to_an_object_pool_but_not_take_from_it() {
    let (rig, drops) = (Rig::new(), Cell::new(0));
    let mut pool = ObjectPool::new_in(rig.blocks());
    let grow = || pool.try_reserve(1000).is_ok();
    let one = || pool.construct(Counted(&drops));
    let three = || pool.construct_slice(3, |_| Counted(&drops));

    let (dropped, taken, slice, mut kept) = (one(), one(), three(), three());
    assert!(!rig.refuses(grow, || drop(dropped)));
    assert!(!rig.refuses(grow, || drop(PoolBox::into_inner(taken))));
    assert!(!rig.refuses(grow, || drop(slice)));
    assert!(!rig.refuses(grow, || kept.truncate(1)));
    assert_eq!((kept.len(), drops.get()), (1, 7));

    assert!(rig.refuses(grow, || drop(pool.construct_with(|| unreachable!()))));
    assert!(rig.refuses(grow, || _ = pool.stats()));
    // The value that could not be stored is dropped.
    assert!(rig.refuses(grow, || drop(one())));
    assert_eq!(drops.get(), 8);

    drop(kept);
    pool.validate();
    assert_eq!((pool.stats().in_use, pool.iter_mut().count()), (0, 0));
    drop(pool);
    assert_eq!(drops.get(), 9);
}

#[test]
fn a_handler_may_free_to_a_memory_pool() {
    let (rig, drops) = (Rig::new(), Cell::new(0));
    let pool = MemoryPool::<_, 4096, _>::new_in(rig.blocks());
    let [first, second, _kept] = [(); 3].map(|()| pool.new_element(Counted(&drops)));
    let grow = || {
        pool.allocate(MemoryPool::<Counted>::SLOTS_PER_BLOCK)
            .is_some()
    };
    assert!(!rig.refuses(grow, || drop(first)));
    assert_eq!((drops.get(), pool.stats().in_use), (1, 2));

    assert!(!rig.refuses(|| pool.allocate(10_000).is_some(), || drop(second)));
    assert_eq!((drops.get(), pool.stats().in_use), (2, 1));
    pool.validate();
}

/// The heap, as a source that first runs `ACTION`, and refuses while `REFUSING` is set.
#[derive(Default)]
struct Evicting;

thread_local!(static REFUSING: Cell<bool> = const { Cell::new(false) });

// SAFETY: every block comes from `Heap`.
unsafe impl UserAllocator for Evicting {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        handler(layout);
        (!REFUSING.get()).then(|| Heap.malloc(layout))?
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        handler(layout);
        // SAFETY: the caller's promise.
        unsafe { Heap.free(block, layout) }
    }
}

/// Has the next call of `Evicting`, which `call` must make, run `action`.
fn evicting<'a, R>(action: impl FnOnce() + 'a, call: impl FnOnce() -> R) -> R {
    let action: Box<dyn FnOnce() + 'a> = Box::new(action);
    // SAFETY: it is gone before this returns.
    ACTION.set(Some(unsafe {
        std::mem::transmute::<Box<dyn FnOnce() + 'a>, Box<dyn FnOnce()>>(action)
    }));
    let result = call();
    assert!(ACTION.take().is_none(), "the source was not called");
    result
}

const EVICTED: usize = 500;

/// Fills a pool through `put`, has its source drop `EVICTED` boxes as it grows, and refills their slots.
fn evicts_and_reuses<'p, 'd: 'p>(
    drops: &'d Cell<usize>,
    put: impl Fn(Counted<'d>) -> Option<PoolBox<'p, Counted<'d>>>,
    refusing: bool,
) {
    let one = || put(Counted(drops));
    let evicted = Vec::from_iter((0..EVICTED).map(|_| one().unwrap()));
    let slots = Vec::from_iter(evicted.iter().map(|value| &raw const **value));
    REFUSING.set(true);
    let mut kept = Vec::from_iter(std::iter::from_fn(one));
    drops.set(0);

    REFUSING.set(refusing);
    kept.push(evicting(|| drop(evicted), one).expect("a new or a freed slot"));
    assert_eq!(drops.get(), EVICTED);
    REFUSING.set(true);
    kept.extend(std::iter::from_fn(one));
    REFUSING.set(false);
    let reused = |value: &&PoolBox<_>| slots.contains(&&raw const ***value);
    assert_eq!(kept.iter().filter(reused).count(), EVICTED);
}

#[test]
fn a_source_may_drop_many_boxes_of_its_own_pool() {
    for refusing in [false, true] {
        let drops = Cell::new(0);
        let slots = MemoryPool::<_, 4096, Evicting>::default();
        evicts_and_reuses(&drops, |value| slots.try_new_element(value).ok(), refusing);
        let objects = ObjectPool::new_in(Evicting);
        evicts_and_reuses(&drops, |value| objects.try_construct(value).ok(), refusing);
        slots.validate();
        objects.validate();
        assert_eq!((slots.stats().in_use, objects.stats().in_use), (0, 0));
    }
}

#[test]
fn a_slice_that_a_refusing_source_drops_serves_the_request() {
    let pool = ObjectPool::new_in(Evicting);
    let old = pool.construct_from_str(&"old".repeat(200));
    REFUSING.set(true);
    let text = "new".repeat(200);
    let new = evicting(|| drop(old), || pool.try_construct_from_str(&text));
    REFUSING.set(false);
    assert_eq!(*new.unwrap(), text);
}

#[test]
fn a_source_may_drop_a_box_while_a_block_goes_back() {
    let pool = ObjectPool::new_in(Evicting);
    let kept = pool.construct(1);
    pool.reserve(1000);
    assert!(evicting(|| drop(kept), || pool.release_memory()));
    assert_eq!((pool.stats().in_use, pool.stats().blocks), (0, 1));
}

#[test]
fn a_source_that_panics_loses_neither_what_it_freed_nor_the_new_value() {
    let drops = Cell::new(0);
    let pool = ObjectPool::new_in(Evicting);
    pool.set_next_size(1);
    let old = pool.construct(Counted(&drops));
    let drop_and_panic = || {
        drop(old);
        panic!("in the source");
    };
    let store = || panics(|| drop(pool.construct(Counted(&drops))));
    assert!(evicting(drop_and_panic, store));
    assert_eq!((drops.get(), pool.stats().in_use), (2, 0));
}

#[test]
fn shared_handles_are_dropped_under_the_locks_of_two_pools() {
    // This lock panics where a real one would wait for ever.
    let new = || SingletonPool::<_, NullLock>::with_custom_lock(PoolConfig::new(8), Heap);
    let (outer, inner) = (new(), new());
    let [first, second] = [&outer, &inner].map(|pool| SingletonBox::new_in(1, pool));
    outer.inspect_allocator(|_| inner.inspect_allocator(|_| drop((first, second))));
    drop(SingletonBox::new_in(1, &outer));
    assert_eq!((outer.stats().in_use, inner.stats().in_use), (0, 0));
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

#[test]
fn a_shared_pool_refuses_or_panics_at_any_other_call_from_inside() {
    let rig = Rig::new();
    let pool = SingletonPool::with_allocator(PoolConfig::new(8), rig.blocks());
    let grow = || pool.try_reserve(1000).is_ok();
    let mut buffer = RunBuf::with_capacity_in(8, &pool);
    let refusals = || {
        assert!(SingletonBox::try_new_in(1, &pool).is_err());
        assert!(buffer.try_reserve(100).is_err() && pool.malloc_run(2).is_none());
    };
    assert!(!rig.refuses(grow, refusals));
    assert!(rig.refuses(grow, || _ = pool.stats()));
    assert!(rig.refuses(grow, || _ = pool.release_memory()));
    assert!(rig.refuses(grow, || _ = pool.malloc()));
    assert_eq!(pool.stats().in_use, 1);
    pool.validate();
}

#[test]
#[cfg(feature = "allocator-api2")]
fn a_source_frees_collections_of_any_size_to_its_own_memory_pool() {
    use allocator_api2::vec::Vec as VecIn;

    for large_request in [false, true] {
        let rig = Rig::new();
        let pool = MemoryPool::<u64, 4096, _>::new_in(rig.blocks());
        let kept = Vec::from_iter(
            (0..500).map(|nth| VecIn::<u8, _>::with_capacity_in(1 + nth % 20, &pool)),
        );
        let grow = || match large_request {
            true => VecIn::<u8, _>::new_in(&pool).try_reserve(10_000).is_ok(),
            false => pool.try_reserve(10_000).is_ok(),
        };
        let inside = || {
            drop(kept);
            assert!([1, 100].iter().all(|&size| {
                VecIn::<u8, _>::new_in(&pool)
                    .try_reserve_exact(size)
                    .is_err()
            }));
        };
        assert!(!rig.refuses(grow, inside));
        assert_eq!(pool.stats().bytes_in_use, 0);
        pool.validate();
    }
}

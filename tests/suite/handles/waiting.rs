//! Calls that must not wait for another thread.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::Barrier;
use std::thread;

use segpool::lock_api::{GuardNoSend, RawMutex};
use segpool::{
    DefaultLock, GlobalSource, Heap, NullLock, OwnedTwoLevelAllocator, PoolConfig, RunBuf,
    SingletonBox, SingletonPool,
};

type Shared = OwnedTwoLevelAllocator<Heap, DefaultLock>;
type OverShared = SingletonPool<GlobalSource<'static, Shared>>;

#[test]
fn handlers_on_two_threads_free_to_each_others_pools() {
    static HEAP: Shared = Shared::with_custom_lock(Heap);
    static POOLS: [OverShared; 2] =
        [const { SingletonPool::with_allocator(PoolConfig::new(8), GlobalSource::new(&HEAP)) }; 2];
    static BOTH_INSIDE: Barrier = Barrier::new(2);
    thread_local! {
        static CACHED: RefCell<Option<SingletonBox<[u64; 3], &'static OverShared>>> =
            const { RefCell::new(None) };
    }
    fn evict(_: Layout) -> bool {
        if let Some(cached) = CACHED.take() {
            BOTH_INSIDE.wait();
            drop(cached);
            BOTH_INSIDE.wait();
        }
        false
    }
    HEAP.set_byte_limit(1 << 16);
    HEAP.set_oom_handler(Some(evict));
    thread::scope(|scope| {
        let boxes = [1, 0].map(|other| SingletonBox::new_in([7; 3], &POOLS[other]));
        for (pool, cached) in POOLS.iter().zip(boxes) {
            scope.spawn(move || {
                CACHED.set(Some(cached));
                assert!(pool.try_reserve(1 << 20).is_err());
            });
        }
    });
    assert_eq!(POOLS.each_ref().map(|pool| pool.stats().in_use), [0, 0]);
}

#[test]
fn every_kind_of_free_passes_a_lock_that_other_threads_keep() {
    let pool = SingletonPool::new(12);
    let boxes = (
        SingletonBox::new_in(1u8, &pool),
        SingletonBox::new_in([1u8; 100], &pool),
    );
    let buffer = RunBuf::with_capacity_in(17, &pool);
    let chunks = [(); 2].map(|()| pool.malloc().unwrap());
    let runs = [(); 3].map(|()| pool.ordered_malloc_n(5).unwrap());
    let survivor = SingletonBox::new_in(9u64, &pool);
    let (locked, freed) = (Barrier::new(2), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| pool.inspect_allocator(|_| (locked.wait(), freed.wait())));
        locked.wait();
        drop((boxes, buffer));
        // SAFETY: each is freed once, and nothing is freed for 0.
        unsafe {
            pool.free(chunks[0]);
            pool.ordered_free(chunks[1]);
            pool.free_n(runs[0], 5);
            pool.ordered_free_n(runs[1], 5);
            pool.free_run(runs[2], 5);
            pool.free_run(NonNull::dangling(), 0);
        }
        freed.wait();
    });
    pool.validate();
    assert_eq!((pool.stats().in_use, *survivor), (1, 9));
}

#[test]
#[cfg(any(debug_assertions, feature = "checked"))]
fn a_double_free_that_had_to_wait_is_reported_by_the_next_call() {
    let pool = SingletonPool::new(8);
    let chunk = pool.malloc().unwrap();
    // SAFETY: the second free is the fault under test, which this build stops.
    pool.inspect_allocator(|_| (0..2).for_each(|_| unsafe { pool.free(chunk) }));
    assert!(crate::support::panic_text(|| pool.stats()).contains("double free"));
}

#[test]
#[cfg_attr(any(segpool_asan, miri), ignore = "it looks at a free chunk")]
fn other_threads_do_not_wait_for_a_long_copy() {
    thread_local! {
        /// Where the buffer will move to, and the byte there at each locking and unlocking.
        static TARGET: Cell<Option<NonNull<u8>>> = const { Cell::new(None) };
        static SEEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    fn look() {
        // SAFETY: the byte is initialised, in a block that stays, and on this thread.
        SEEN.with_borrow_mut(|seen| seen.extend(TARGET.get().map(|at| unsafe { at.read() })));
    }
    struct Watching(NullLock);
    // SAFETY: it forwards to a `RawMutex`.
    unsafe impl RawMutex for Watching {
        const INIT: Self = Self(NullLock::INIT);
        type GuardMarker = GuardNoSend;
        fn lock(&self) {
            self.0.lock();
            look();
        }
        fn try_lock(&self) -> bool {
            self.0.try_lock()
        }
        unsafe fn unlock(&self) {
            look();
            // SAFETY: the same contract.
            unsafe { self.0.unlock() }
        }
    }
    let config = PoolConfig::new(4096).next_size(8).chunk_limit(8);
    let pool = SingletonPool::<_, Watching>::with_custom_lock(config, Heap);
    let mut buffer = RunBuf::new_in(&pool);
    buffer.resize(8 * 4096, 0);
    let target = buffer.split_off(4 * 4096);
    let _neighbour = buffer.split_off(3 * 4096);
    buffer.fill(7);
    let at = NonNull::from(&target[100]);
    drop(target);
    TARGET.set(Some(at));
    buffer.reserve_exact(4096);
    TARGET.set(None);
    assert_eq!(SEEN.take()[..3], [0, 0, 7]);
}

//! `SingletonPool` and `SingletonBox`.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use segpool::{Heap, NullLock, PoolConfig, SingletonBox, SingletonPool};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::model::source::{Placement, Source};
use crate::support::{offset, panic_text, scaled};

assert_impl_all!(SingletonPool: Send, Sync, std::fmt::Debug);
assert_impl_all!(SingletonBox<[u8], Arc<SingletonPool>>: Send, Sync);
assert_not_impl_any!(SingletonPool<Source>: Send, Sync);
assert_not_impl_any!(SingletonPool<Heap, NullLock>: Sync);
assert_not_impl_any!(SingletonBox<Rc<u8>, &'static SingletonPool>: Send, Sync);
assert_not_impl_any!(SingletonBox<u8, &'static SingletonPool<Heap, NullLock>>: Send);

#[test]
fn the_pools_calls_work_through_a_shared_reference() {
    let source = Source::new(Placement::Descending);
    let pool = SingletonPool::with_allocator(PoolConfig::new(8).next_size(4), source.clone());
    let run = pool.ordered_malloc_n(3).unwrap();
    pool.set_next_size(2);
    pool.reserve(3);
    // SAFETY: `run` is three chunks, and none is used after the reset.
    unsafe {
        pool.ordered_free(offset(run, 8));
        let blocks = Vec::from_iter(pool.blocks().map(|block| block.begin()));
        assert_eq!(blocks[1..], [run]);
        let free = [
            blocks[0],
            offset(blocks[0], 8),
            offset(run, 8),
            offset(run, 24),
        ];
        assert_eq!(Vec::from_iter(pool.free_chunks().take(9)), free);
        assert!(pool.resize_in_place(run, 1, 2) && pool.release_memory());
        pool.reset();
        assert_eq!(
            (pool.stats().in_use, pool.inspect_allocator(Source::held)),
            (0, pool.stats().bytes_held)
        );
        assert!(pool.purge_memory());
    }
    assert!(pool.malloc().is_some());
    drop(pool);
    assert_eq!(source.held(), 0);
}

#[test]
fn each_step_of_an_iterator_sees_the_pool_as_it_is_then() {
    let pool = SingletonPool::new(8);
    pool.reserve(1);
    let mut free = pool.free_chunks();
    let run = free.next().unwrap();
    assert_eq!(pool.ordered_malloc_n(5), Some(run));
    assert_eq!(free.next(), Some(offset(run, 40)));
}

#[test]
fn an_impossible_configuration_is_reported_every_time() {
    static BROKEN: SingletonPool = SingletonPool::with_config(PoolConfig::new(8).align(3));
    for _ in 0..2 {
        assert!(panic_text(|| BROKEN.malloc()).starts_with("align"));
    }
    assert!(SingletonPool::try_with_allocator(PoolConfig::new(8).align(3), Heap).is_err());
}

#[test]
fn a_null_lock_stops_re_entry() {
    let pool = SingletonPool::<Heap, NullLock>::with_custom_lock(PoolConfig::new(8), Heap);
    assert!(panic_text(|| pool.inspect_allocator(|_| pool.malloc())).contains("inside itself"));
    assert!(pool.malloc().is_some());
}

#[test]
fn threads_may_use_chunks_from_their_last_destructors() {
    static POOL: SingletonPool = SingletonPool::new(4);
    struct Late(SingletonBox<u32, &'static SingletonPool>);
    impl Drop for Late {
        fn drop(&mut self) {
            assert_eq!(*self.0 + *SingletonBox::new_in(1, &POOL), 0x1235);
        }
    }
    thread_local!(static LATE: Cell<Option<Late>> = const { Cell::new(None) });
    thread::spawn(|| LATE.set(Some(Late(SingletonBox::new_in(0x1234, &POOL)))))
        .join()
        .unwrap();
    assert!(POOL.release_memory());
}

#[test]
fn threads_drop_each_others_boxes() {
    let pool = Arc::new(SingletonPool::new(24));
    let build = |tag: u64| {
        let pool = Arc::clone(&pool);
        thread::spawn(move || {
            Vec::from_iter(
                (0..scaled(3000))
                    .map(|len| SingletonBox::from_fn_in(len % 12, |_| tag, Arc::clone(&pool))),
            )
        })
    };
    let check = |(tag, builder): (u64, thread::JoinHandle<Vec<SingletonBox<[u64], _>>>)| {
        thread::spawn(move || {
            builder
                .join()
                .unwrap()
                .into_iter()
                .all(|slice| slice.iter().all(|&value| value == tag))
        })
    };
    let checkers = Vec::from_iter((0..4).map(|tag| (tag, build(tag))).map(check));
    assert!(checkers.into_iter().all(|checker| checker.join().unwrap()));
    pool.validate();
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn a_box_holds_any_type_and_loses_nothing() {
    #[repr(align(256))]
    struct Wide(Rc<()>);
    let (pool, shared) = (Arc::new(SingletonPool::new(8)), Rc::new(()));
    let wide = SingletonBox::new_in(Wide(Rc::clone(&shared)), Arc::clone(&pool));
    assert!((&raw const *wide).is_aligned());
    drop((
        SingletonBox::into_inner(wide).0,
        SingletonBox::new_in((), &*pool),
    ));
    let third_fails = |index| {
        if index < 2 {
            Rc::clone(&shared)
        } else {
            panic!("no")
        }
    };
    assert_eq!(
        panic_text(|| SingletonBox::from_fn_in(5, third_fails, &*pool)),
        "no"
    );
    assert_eq!(
        (
            Rc::strong_count(&shared),
            Arc::strong_count(&pool),
            pool.stats().in_use
        ),
        (1, 1, 0)
    );

    pool.release_memory();
    pool.set_byte_limit(0);
    assert_eq!(
        SingletonBox::try_new_in(7, &*pool)
            .unwrap_err()
            .into_inner(),
        7
    );
    assert!(SingletonBox::try_from_fn_in(usize::MAX, |_| 0u16, &*pool).is_err());
}

#[test]
fn plain_runs_work_through_a_shared_reference() {
    let pool = SingletonPool::with_config(PoolConfig::new(32).align(32));
    assert_eq!(
        (pool.malloc_run_within_capacity(1), pool.malloc_run(0)),
        (None, None)
    );
    let (run, aligned) = (
        pool.malloc_run(3).unwrap(),
        pool.malloc_run_aligned(2, 256).unwrap(),
    );
    assert_eq!((aligned.addr().get() % 256, pool.align()), (0, 32));
    // SAFETY: each run is used and freed with the length that it has.
    unsafe {
        run.write(7);
        let run = pool.realloc_run(run, 3, 100).unwrap();
        assert_eq!((run.read(), pool.stats().in_use), (7, 102));
        pool.free_run(run, 100);
        pool.free_run(aligned, 2);
    }
    let held = pool.stats().bytes_held;
    assert_eq!((pool.trim(), pool.stats().bytes_held), (held, 0));
}

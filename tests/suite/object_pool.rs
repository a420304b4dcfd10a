//! `ObjectPool` and `PoolBox`: Boost's scenarios, teardown, and odd types.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::rc::Rc;

use segpool::{Buffer, ObjectPool, PoolBox};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::model::source::{Placement, Source};
use crate::support::{panic_text, scaled};

assert_impl_all!(ObjectPool<String>: Send, Default, std::fmt::Debug);
assert_not_impl_any!(ObjectPool<u8>: Sync, Unpin);
assert_not_impl_any!(ObjectPool<Rc<u8>>: Send);
assert_not_impl_any!(ObjectPool<u8, Source>: Send);
assert_not_impl_any!(PoolBox<'static, u8>: Send, Sync);
assert_impl_all!(PoolBox<'static, std::marker::PhantomPinned>: Unpin);

type Log = Rc<RefCell<Vec<usize>>>;
type Pool = ObjectPool<Object, Source>;

/// Logs its number when dropped, then runs its last will.
struct Object {
    number: usize,
    log: Log,
    will: Option<Box<dyn FnOnce()>>,
}

impl Drop for Object {
    fn drop(&mut self) {
        self.log.borrow_mut().push(self.number);
        self.will.take().into_iter().for_each(|will| will());
    }
}

fn object(number: usize, log: &Log) -> Object {
    Object {
        number,
        log: Rc::clone(log),
        will: None,
    }
}

fn pool_of_pairs(placement: Placement) -> Pool {
    let pool = ObjectPool::new_in(Source::new(placement));
    pool.set_next_size(2);
    pool
}

fn leave(pool: &Pool, number: usize, log: &Log) -> NonNull<Object> {
    PoolBox::into_raw(pool.construct(object(number, log)))
}

fn bequeath(object: NonNull<Object>, will: impl FnOnce() + 'static) {
    // SAFETY: the tests call this on live objects that nothing else refers to.
    unsafe { (*object.as_ptr()).will = Some(Box::new(will)) };
}

/// Fills a pool that stays in one place, tears it down in each way, and returns the drops.
fn torn_down(placement: Placement, build: impl Fn(&'static Pool, &Log)) -> Vec<usize> {
    let [cleared, dropped] = [true, false].map(|clear| {
        let log = Log::default();
        let pool = Box::into_raw(Box::new(pool_of_pairs(placement)));
        // SAFETY: only destructors keep the reference, and the pool allows for them.
        unsafe {
            build(&*pool, &log);
            if clear {
                (*pool).clear();
                (*pool).validate();
                assert_eq!((*pool).stats().in_use, 0);
            }
            drop(Box::from_raw(pool));
        }
        log.take()
    });
    assert_eq!(cleared, dropped);
    dropped
}

#[test]
fn leftovers_are_dropped_in_address_order() {
    let build = |pool: &Pool, log: &Log| {
        let objects = [0, 1, 2, 3, 4, 5].map(|number| leave(pool, number, log));
        // SAFETY: it is live.
        unsafe { pool.destroy(objects[3]) };
    };
    assert_eq!(torn_down(Placement::Ascending, build), [3, 0, 1, 2, 4, 5]);
    assert_eq!(torn_down(Placement::Descending, build), [3, 2, 4, 5, 0, 1]);
    assert_eq!(torn_down(Placement::Ascending, |_, _| {}), []);
}

#[test]
fn a_sibling_destroyed_during_teardown_is_dropped_once() {
    for (parent, child, order) in [(0, 2, [0, 2, 1]), (2, 0, [0, 1, 2])] {
        let drops = torn_down(Placement::Ascending, |pool, log| {
            let objects = [0, 1, 2].map(|number| leave(pool, number, log));
            // SAFETY: the child has no other owner.
            bequeath(objects[parent], move || unsafe {
                pool.destroy(objects[child])
            });
        });
        assert_eq!(drops, order);
    }
}

#[test]
fn the_next_object_along_is_destroyed_at_once() {
    let drops = torn_down(Placement::Ascending, |pool, log| {
        let ([parent, child], log) = (
            [0, 1].map(|number| leave(pool, number, log)),
            Rc::clone(log),
        );
        bequeath(parent, move || {
            // SAFETY: the child has no other owner.
            unsafe { pool.destroy(child) };
            log.borrow_mut().push(99);
        });
    });
    assert_eq!(drops, [0, 1, 99]);
}

#[test]
fn objects_that_destroy_each_other_are_dropped_once() {
    let drops = torn_down(Placement::Ascending, |pool, log| {
        let [first, second] = [0, 1].map(|number| leave(pool, number, log));
        // SAFETY: teardown reaches `first` before either will runs.
        unsafe {
            bequeath(first, move || pool.destroy(second));
            bequeath(second, move || pool.destroy(first));
        }
    });
    assert_eq!(drops, [0, 1]);
}

#[test]
fn a_slice_dropped_during_teardown_is_dropped_once() {
    for (placement, order) in [
        (Placement::Ascending, [0, 1, 2, 3]),
        (Placement::Descending, [1, 2, 3, 0]),
    ] {
        let drops = torn_down(placement, |pool, log| {
            let owner = leave(pool, 0, log);
            let slice = pool.construct_slice(3, |index| object(index + 1, log));
            bequeath(owner, move || drop(slice));
        });
        assert_eq!(drops, order);
    }
}

#[test]
fn what_destructors_build_during_teardown_is_dropped_too() {
    fn breed(pool: &'static Pool, parent: NonNull<Object>, number: usize, log: &Log) {
        let log = Rc::clone(log);
        bequeath(parent, move || {
            let passing = pool.construct(object(100 + number, &log));
            // SAFETY: teardown has got to the parent, so this does nothing.
            unsafe { pool.destroy(parent) };
            assert_eq!(log.borrow().last(), Some(&number));
            drop(passing);
            pool.release_memory();
            if number < 49 {
                breed(pool, leave(pool, number + 1, &log), number + 1, &log);
            }
        });
    }
    for placement in [Placement::Ascending, Placement::Descending] {
        let drops = torn_down(placement, |pool, log| {
            let vacated = pool.construct(object(999, log));
            breed(pool, leave(pool, 0, log), 0, log);
            drop(vacated);
        });
        assert_eq!(
            drops[1..],
            Vec::from_iter((0..50).flat_map(|number| [number, 100 + number]))
        );
    }
}

#[test]
fn a_panicking_initialiser_leaves_its_slot_to_the_next() {
    let (pool, log) = (pool_of_pairs(Placement::Ascending), Log::default());
    for number in 0..5 {
        let attempted = Cell::new(0);
        // SAFETY: it never returns.
        let attempt = || unsafe {
            pool.construct_in_place(|slot| {
                attempted.set(slot.as_ptr().addr());
                panic!("no");
            })
        };
        assert_eq!(panic_text(attempt), "no");
        assert_eq!(leave(&pool, number, &log).addr().get(), attempted.get());
    }
    drop(pool);
    assert_eq!(*log.borrow(), [0, 1, 2, 3, 4]);
}

#[test]
fn initialisers_may_call_the_pool() {
    let pool = ObjectPool::with_sizes(1, 0);
    let outer = pool.construct_with(|| {
        PoolBox::into_inner(pool.construct(1)) + usize::from(pool.release_memory())
    });
    let slice = pool.construct_slice(3, |index| pool.construct_slice(index, |_| 5).iter().sum());
    assert_eq!((*outer, &*slice), (2, &[0, 5, 10][..]));
}

#[test]
fn an_iterator_that_lies_about_its_length_loses_nothing() {
    struct Liar(std::vec::IntoIter<Rc<()>>);
    impl Iterator for Liar {
        type Item = Rc<()>;
        fn next(&mut self) -> Option<Rc<()>> {
            self.0.next()
        }
    }
    impl ExactSizeIterator for Liar {
        fn len(&self) -> usize {
            3
        }
    }
    let (pool, shared) = (ObjectPool::new(), Rc::new(()));
    let liar = |items| Liar(vec![Rc::clone(&shared); items].into_iter());
    assert!(panic_text(|| pool.construct_from_iter(liar(2))).contains("shorter"));
    assert_eq!(pool.construct_from_iter(liar(9)).len(), 3);
    assert_eq!((Rc::strong_count(&shared), pool.stats().in_use), (1, 0));
}

#[test]
fn exhaustion_gives_the_input_back() {
    let mut bytes = [MaybeUninit::uninit(); 400];
    let pool = ObjectPool::new_in(Buffer::new(&mut bytes));
    let held = Vec::from_iter(std::iter::from_fn(|| pool.try_construct(1u64).ok()));
    assert!(held.len() >= 32);
    assert_eq!(pool.try_construct(7).unwrap_err().into_inner(), 7);
    assert_eq!(
        pool.try_construct_from_iter([1, 2])
            .unwrap_err()
            .into_inner()
            .len(),
        2
    );
    assert!(
        pool.try_construct_with(|| unreachable!()).is_err()
            && pool.try_construct_from_slice(&[1]).is_err()
    );
    assert!(
        pool.try_construct_slice(usize::MAX, |_| unreachable!())
            .is_err()
    );
    assert_eq!(
        panic_text(|| pool.construct(1)),
        "the pool is out of memory"
    );
    assert!(pool.construct_from_slice(&[]).is_empty());
}

#[test]
fn sizes_and_limits_reach_the_pool() {
    let pool = ObjectPool::<u64>::with_sizes(4, 6);
    pool.reserve(3);
    assert_eq!(
        (pool.stats().capacity, pool.next_size(), pool.max_size()),
        (4, 6, 6)
    );
    pool.set_byte_limit(0);
    assert!(pool.try_reserve(5).is_err() && pool.try_set_next_size(0).is_err());
}

#[test]
fn zero_sized_values_are_counted_and_dropped() {
    thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });
    #[repr(align(32))]
    struct Nothing;
    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPS.set(DROPS.get() + 1);
        }
    }
    let mut pool = ObjectPool::new();
    PoolBox::leak(pool.construct(Nothing));
    let mut slice = pool.construct_slice(1000, |_| Nothing);
    slice.truncate(10);
    assert!(slice.as_ptr().is_aligned() && pool.is_from(slice.as_ptr()));
    std::mem::forget(slice);
    assert_eq!((DROPS.get(), pool.iter_mut().count()), (990, 11));
    drop(pool);
    assert_eq!(DROPS.get(), 1001);
}

#[test]
fn leaked_slices_of_plain_data_are_visited_element_by_element() {
    fn visit<T: Copy + PartialEq + std::fmt::Debug>(values: [T; 5]) -> usize {
        let mut pool = ObjectPool::new();
        PoolBox::leak(pool.construct(values[0]));
        PoolBox::leak(pool.construct_from_slice(&values[1..4]));
        PoolBox::leak(pool.construct(values[4]));
        assert_eq!(Vec::from_iter(pool.iter_mut().map(|value| *value)), values);
        let chunks = pool.stats().in_use;
        pool.clear();
        assert_eq!(pool.iter_mut().count(), 0);
        chunks
    }
    visit([1u8, 2, 3, 4, 5]);
    visit([[1u16; 7], [2; 7], [3; 7], [4; 7], [5; 7]]);
    assert_eq!(visit([1u64, 2, 3, 4, 5]), 5, "whole words need no header");
}

#[test]
fn over_aligned_objects_destroyed_oldest_first() {
    #[repr(align(64))]
    struct Line(usize);
    let pool = ObjectPool::new();
    let objects = Vec::from_iter((0..scaled(40_000)).map(|number| pool.construct(Line(number))));
    for (number, object) in objects.into_iter().enumerate() {
        assert!((&raw const *object).is_aligned() && object.0 == number);
    }
    assert!(pool.release_memory() && pool.stats().bytes_held == 0);
}

#[test]
fn boxes_forward_to_their_values() {
    let pool = ObjectPool::new();
    let (one, two) = (pool.construct(1), pool.construct(2));
    assert!(one < two && one != two && one.cmp(&two).is_lt());
    assert_eq!(format!("{one} {two:?} {one:p}"), format!("1 2 {:p}", &*one));
    assert!(HashSet::from([one, two]).contains(&2));

    let mut slice = pool.construct_from_iter(1..4);
    for value in &mut slice {
        *value *= 2;
    }
    slice.as_mut()[0] = 0;
    assert_eq!(Vec::from_iter(&slice), [&0, &4, &6]);

    let ranges = ObjectPool::new();
    assert_eq!(ranges.construct(0..3).rev().collect::<Vec<_>>(), [2, 1, 0]);
}

#[test]
fn what_teardown_dropped_cannot_be_truncated_or_taken_out() {
    let drops = torn_down(Placement::Ascending, |pool, log| {
        pool.set_next_size(32);
        let mut slice = pool.construct_slice(2, |index| object(index, log));
        let single = pool.construct(object(2, log));
        bequeath(leave(pool, 3, log), move || {
            slice.truncate(1);
            assert!(panic_text(|| PoolBox::into_inner(single)).contains("already dropped"));
        });
    });
    assert_eq!(drops, [0, 1, 2, 3]);
}

#[test]
fn an_initialiser_that_panics_when_dropped_loses_nothing() {
    struct Bomb(Rc<()>);
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("bang");
        }
    }
    let (pool, shared) = (ObjectPool::new(), Rc::new(()));
    let init = || {
        let bomb = Bomb(Rc::clone(&shared));
        move |_: usize| Rc::clone(&bomb.0)
    };
    assert_eq!(panic_text(|| pool.construct_slice(3, init())), "bang");
    assert_eq!(
        panic_text(|| pool.construct_from_iter((0..3).map(init()))),
        "bang"
    );
    assert_eq!((Rc::strong_count(&shared), pool.stats().in_use), (1, 0));
}

#[test]
fn a_type_too_large_for_a_block_of_32_starts_with_one() {
    // 64 MiB on 32 bits.
    type Huge = [u8; 1 << (usize::BITS - 6)];
    assert_eq!(ObjectPool::<Huge>::new().next_size(), 1);
    assert_eq!(ObjectPool::<Huge>::with_sizes(2, 0).next_size(), 2);
}

#[test]
fn a_stricter_alignment_holds_for_objects_and_slices() {
    let mut pool = ObjectPool::with_align(128);
    let aligned = |start: *const String| start.addr() % 128 == 0;
    for len in 1..40 {
        assert!(aligned(PoolBox::leak(pool.construct(String::new()))));
        assert!(aligned(
            PoolBox::leak(pool.construct_slice(len, |_| "x".into())).as_ptr()
        ));
    }
    assert_eq!((pool.align(), pool.iter_mut().count()), (128, 39 + 780));
    assert_eq!(
        ObjectPool::<u128>::with_align(2).align(),
        align_of::<u128>()
    );
    for impossible in [0, 3, 1 << (usize::BITS - 1)] {
        let refused = ObjectPool::<u64, _>::try_with_align_in(impossible, segpool::Heap);
        assert_eq!(
            refused.unwrap_err(),
            segpool::ConfigError::InvalidAlign(impossible)
        );
    }
}

#[test]
fn limits_blocks_and_trim_are_as_on_a_pool() {
    let pool = ObjectPool::with_sizes(4, 0);
    assert_eq!(
        (pool.byte_limit(), pool.chunk_limit()),
        (usize::MAX, usize::MAX)
    );
    pool.set_chunk_limit(10);
    pool.set_byte_limit(5000);
    assert_eq!((pool.byte_limit(), pool.chunk_limit()), (5000, 10));
    let mut held = Vec::from_iter(std::iter::from_fn(|| pool.try_construct(1u64).ok()));
    let mut blocks = Vec::from_iter(pool.blocks());
    assert!(blocks.is_sorted_by_key(|block| block.begin()));
    blocks.sort_by_key(|block| block.chunk_count());
    assert_eq!(
        Vec::from_iter(blocks.iter().map(|block| block.chunk_count())),
        [4, 6]
    );
    held.truncate(4);
    assert_eq!(pool.trim(), blocks[1].total_size());
}

/// Miri reports a reference that is made to the slice before its elements are dropped.
#[test]
fn a_pinned_slice_of_suspended_futures_is_dropped_with_its_borrows_intact() {
    use std::pin::Pin;
    use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
    use std::task::{Context, Waker};

    static DROPS: AtomicUsize = AtomicUsize::new(0);
    static REACHABLE: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
    struct Guard<'a>(&'a mut usize);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            *self.0 += 1;
            DROPS.fetch_add(*self.0, Relaxed);
        }
    }

    let pool: &'static ObjectPool<_> = Box::leak(Box::new(ObjectPool::new()));
    REACHABLE.store(std::ptr::from_ref(pool).cast_mut().cast(), Relaxed);
    let mut tasks = PoolBox::into_pin(pool.construct_slice(3, |_| async {
        let mut local = 0;
        let _guard = Guard(&mut local);
        std::future::pending::<()>().await;
    }));
    // SAFETY: no element moves.
    for task in unsafe { tasks.as_mut().get_unchecked_mut() } {
        // SAFETY: likewise.
        let task = unsafe { Pin::new_unchecked(task) };
        assert!(
            task.poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
    }
    drop(tasks);
    assert_eq!((DROPS.load(Relaxed), pool.stats().in_use), (3, 0));
}

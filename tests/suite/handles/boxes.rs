//! What `PoolBox` and `SingletonBox` have in common with `Box`.

use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use segpool::{MemoryPool, ObjectPool, PoolBox, PoolConfig, SingletonBox, SingletonPool, unsize};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use super::fixtures::{Counted, panics};
use crate::support::Fuse;

assert_impl_all!(SingletonBox<dyn Debug + Send, Arc<SingletonPool>>: Send);
assert_not_impl_any!(SingletonBox<dyn Debug, Arc<SingletonPool>>: Send, Sync);
assert_not_impl_any!(SingletonBox<u8, Rc<SingletonPool>>: Send, Sync);

/// Hides an iterator's length.
fn unknown<I: IntoIterator>(items: I) -> impl Iterator<Item = I::Item> {
    items.into_iter().filter(|_| true)
}

#[test]
#[forbid(unsafe_code)]
fn a_trait_object_frees_its_one_slot_or_is_dropped_by_its_pool() {
    let drops = Cell::new(0);
    let objects = ObjectPool::new();
    let object = |number: u8| {
        unsize!(
            objects.construct((number, Counted(&drops))),
            dyn Debug + Unpin
        )
    };
    let (dropped, leaked) = (object(1), object(2));
    assert!(format!("{dropped:?}").starts_with("(1, "));
    drop(unsize!(dropped, dyn Debug));
    PoolBox::leak(leaked);
    assert_eq!((drops.get(), objects.stats().in_use), (1, 1));
    drop(objects);
    assert_eq!(drops.get(), 2);

    let slots = MemoryPool::new();
    let shown = unsize!(slots.new_element(2.5), dyn Display);
    assert_eq!(shown.to_string(), "2.5");
    drop(shown);
    assert_eq!(slots.stats().in_use, 0);
}

#[test]
fn a_trait_object_comes_back_from_a_raw_pointer() {
    let objects = ObjectPool::new();
    let raw = PoolBox::into_raw(unsize!(objects.construct(String::from("raw")), dyn Debug));
    // SAFETY: it is a `String`, which a box of this pool gave up.
    let text = unsafe { PoolBox::from_raw(raw.cast::<String>(), &objects) };
    assert_eq!(PoolBox::into_inner(text), "raw");
    assert_eq!(objects.stats().in_use, 0);

    let pool = Rc::new(SingletonPool::new(8));
    let wide = unsize!(SingletonBox::new_in([7u64; 5], Rc::clone(&pool)), dyn Debug);
    let (raw, holder) = SingletonBox::into_raw(wide);
    assert_eq!(pool.stats().in_use, 5);
    // SAFETY: a box has just given them up.
    let wide = unsafe { SingletonBox::from_raw(raw, holder) };
    assert_eq!(format!("{wide:?}"), "[7, 7, 7, 7, 7]");
    drop(wide);
    assert_eq!((pool.stats().in_use, Rc::strong_count(&pool)), (0, 1));
}

#[test]
fn an_array_made_a_slice_is_still_one_slot() {
    let drops = Cell::new(0);
    let three = || [(); 3].map(|()| Counted(&drops));
    let objects = ObjectPool::new();
    drop(unsize!(objects.construct(three()), [Counted]));
    assert_eq!((drops.take(), objects.stats().in_use), (3, 0));
    let mut slice = unsize!(objects.construct(three()), [Counted]);
    assert!(panics(|| slice.truncate(1)));
    assert_eq!(PoolBox::leak(slice).len(), 3);
    drop(objects);
    assert_eq!(drops.take(), 3);

    let slots = MemoryPool::new();
    let mut slice = unsize!(slots.new_element(three()), [Counted]);
    slice.truncate(0);
    assert_eq!((drops.get(), slots.stats().in_use), (3, 1));
    drop(slice);
    assert_eq!((drops.get(), slots.stats().in_use), (3, 0));
}

#[test]
fn text_is_boxed_in_both_kinds_of_pool() {
    let (mut bytes, shared) = (ObjectPool::new(), SingletonPool::new(8));
    for text in ["", "é", "a little more than a few chunks of text"] {
        let raw = PoolBox::into_raw(bytes.construct_from_str(text));
        // SAFETY: a box of this pool has just given it up.
        let mut boxed = unsafe { PoolBox::from_raw(raw, &bytes) };
        boxed.make_ascii_uppercase();
        assert_eq!(*boxed, text.to_ascii_uppercase());
        assert_eq!(&*SingletonBox::from_str_in(text, &shared), text);
    }
    assert_eq!((bytes.stats().in_use, shared.stats().in_use), (0, 0));
    PoolBox::leak(bytes.construct_from_str("left"));
    assert_eq!(Vec::from_iter(bytes.iter_mut().map(|byte| *byte)), b"left");

    bytes.set_byte_limit(0);
    shared.set_byte_limit(0);
    let long = "x".repeat(10_000);
    assert!(bytes.try_construct_from_str(&long).is_err());
    assert!(SingletonBox::try_from_str_in(&long, &shared).is_err());
}

#[test]
fn a_collected_slice_takes_the_chunks_of_one_whose_length_was_known() {
    fn check<T: Clone + PartialEq + Debug>(item: impl Fn(usize) -> T) {
        let (objects, shared) = (ObjectPool::new(), SingletonPool::new(24));
        let in_use = || (objects.stats().in_use, shared.stats().in_use);
        for len in [0, 1, 2, 3, 33, 200] {
            let items = Vec::from_iter((0..len).map(&item));
            let known = (
                objects.construct_from_slice(&items),
                SingletonBox::from_slice_in(&items, &shared),
            );
            let expected = in_use();
            drop(known);

            // Neighbours built meanwhile keep the runs from growing in place.
            let mut neighbours = Vec::new();
            let mut crowd = |item: &T| {
                let boxed = SingletonBox::new_in(0u8, &shared);
                neighbours.push((objects.construct(item.clone()), boxed));
            };
            let first = objects.collect(unknown(items.clone()).inspect(&mut crowd));
            let second = SingletonBox::collect_in(unknown(items.clone()).inspect(crowd), &shared);
            drop(neighbours);
            assert_eq!((&*first, &*second, in_use()), (&*items, &*items, expected));
            assert!(first.as_ptr().is_aligned() && second.as_ptr().is_aligned());
        }
        assert_eq!(in_use(), (0, 0));
        objects.validate();
        shared.validate();
    }
    #[derive(Clone, PartialEq, Debug)]
    #[repr(align(128))]
    struct Wide(usize);
    check(|_| ());
    check(|index| index as u8);
    check(|index| index);
    check(|index| index.to_string());
    check(Wide);
}

#[test]
fn collecting_loses_nothing_to_a_panic_or_a_full_pool() {
    let (made, drops) = (Cell::new(0), Cell::new(0));
    let objects = ObjectPool::new();
    let shared = SingletonPool::with_config(PoolConfig::new(8).chunk_limit(100));
    objects.set_chunk_limit(100);
    let items = |panic_at: usize| {
        let (made, drops) = (&made, &drops);
        unknown(0..).map(move |index| {
            assert_ne!(index, panic_at);
            made.set(made.get() + 1);
            Counted(drops)
        })
    };
    assert!(panics(|| objects.try_collect(items(20))));
    assert!(panics(|| SingletonBox::try_collect_in(items(20), &shared)));
    assert!(objects.try_collect(items(usize::MAX)).is_err());
    assert!(SingletonBox::try_collect_in(items(usize::MAX), &shared).is_err());
    assert!(made.get() > 100 && made.get() == drops.get());
    assert_eq!((objects.stats().in_use, shared.stats().in_use), (0, 0));

    let endless = || std::iter::repeat(0u64);
    assert!(ObjectPool::new().try_collect(endless()).is_err());
    assert!(SingletonBox::try_collect_in(endless(), &SingletonPool::new(8)).is_err());
}

#[test]
fn collecting_loses_nothing_to_a_source_that_panics() {
    for calls in 0.. {
        let (fuse, item) = (Cell::new(calls), Rc::new(()));
        let objects = ObjectPool::new_in(Fuse(&fuse));
        let shared = SingletonPool::with_allocator(PoolConfig::new(24), Fuse(&fuse));
        let items = || unknown(0..1000).map(|_| Rc::clone(&item));
        let panicked = panics(|| {
            let _first = objects.collect(items());
            SingletonBox::collect_in(items(), &shared)
        });
        fuse.set(Fuse::NEVER);
        objects.validate();
        shared.validate();
        let in_use = objects.stats().in_use + shared.stats().in_use;
        assert_eq!((in_use, Rc::strong_count(&item)), (0, 1));
        if !panicked {
            return assert!(calls > 5);
        }
    }
}

#[test]
fn a_leaked_value_keeps_its_pool() {
    let pool = Arc::new(SingletonPool::new(8));
    let weak = Arc::downgrade(&pool);
    let leaked: &'static mut u64 = SingletonBox::leak(SingletonBox::new_in(5, pool));
    *leaked += 1;
    assert_eq!((*leaked, weak.upgrade().unwrap().stats().in_use), (6, 1));
    // SAFETY: this is the count that was leaked, and the value is not used again.
    unsafe { Arc::decrement_strong_count(weak.as_ptr()) };
}

#[test]
fn futures_that_borrow_from_themselves_run_pinned() {
    async fn task(text: &str) -> usize {
        let owned = [text.len(); 9];
        let (borrowed, mut ready) = (&owned, false);
        std::future::poll_fn(|_| match std::mem::replace(&mut ready, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
        borrowed[8]
    }
    fn finish(mut task: Pin<impl std::ops::DerefMut<Target: Future<Output = usize>>>) -> usize {
        let mut context = Context::from_waker(Waker::noop());
        assert!(task.as_mut().poll(&mut context).is_pending());
        let mut moved = Box::new(task);
        let Poll::Ready(len) = (*moved).as_mut().poll(&mut context) else {
            panic!("still pending")
        };
        len
    }
    let shared = Rc::new(SingletonPool::new(16));
    assert_eq!(
        finish(SingletonBox::pin_in(task("one"), Rc::clone(&shared))),
        3
    );
    let erased = unsize!(
        SingletonBox::new_in(task("four"), shared),
        dyn Future<Output = usize>
    );
    assert_eq!(finish(SingletonBox::into_pin(erased)), 4);

    let pool = Box::into_raw(Box::new(ObjectPool::new()));
    // SAFETY: the pool is freed only once the box has been dropped.
    unsafe {
        assert_eq!(
            finish(PoolBox::into_pin((*pool).construct(task("seven")))),
            5
        );
        drop(Box::from_raw(pool));
    }
}

#[test]
fn a_panicking_destructor_frees_the_run_and_the_hold_on_the_pool() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("bang");
        }
    }
    let pool = Rc::new(SingletonPool::new(8));
    assert!(panics(|| drop(SingletonBox::new_in(
        (Bomb, [0u64; 9]),
        Rc::clone(&pool)
    ))));
    assert_eq!((pool.stats().in_use, Rc::strong_count(&pool)), (0, 1));
}

#[test]
fn a_pinned_future_keeps_its_own_borrows_until_it_is_dropped() {
    use std::sync::mpsc;
    use std::task::{Context, Waker};

    struct Guard<'a>(&'a mut u32, mpsc::Sender<u32>);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            *self.0 += 1;
            self.1.send(*self.0).unwrap();
        }
    }
    static TASKS: SingletonPool = SingletonPool::new(16);
    let (sender, receiver) = mpsc::channel();
    let future = async move {
        let mut local = 41;
        let _guard = Guard(&mut local, sender);
        std::future::pending::<()>().await;
    };
    let mut task = SingletonBox::pin_in(future, &TASKS);
    assert!(
        task.as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
    // Miri fails here if the box makes a reference to the future first.
    drop(task);
    assert_eq!((receiver.try_recv(), TASKS.stats().in_use), (Ok(42), 0));
}

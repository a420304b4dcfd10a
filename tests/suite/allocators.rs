//! The allocators under real collections and real threads.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::{Barrier, mpsc};
use std::thread;

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec as VecIn;
use segpool::{
    FastPoolAllocator, MemoryPool, OwnedTwoLevelAllocator, PoolAllocator, PoolConfig,
    SingletonAllocator, SingletonPool, Stats, TwoLevelAllocator,
};
use static_assertions::{assert_eq_size, assert_impl_all, assert_not_impl_any};

use crate::model::source::{Placement, Source};
use crate::support::{alone, scaled};

assert_eq_size!((), PoolAllocator, FastPoolAllocator, TwoLevelAllocator);
assert_impl_all!(OwnedTwoLevelAllocator: Send);
assert_not_impl_any!(OwnedTwoLevelAllocator: Sync, Clone);

trait ProcessWide: Allocator + Copy + Default + Send + Sync + 'static {
    fn stats() -> Stats;
    fn release() -> bool;
}

macro_rules! process_wide {
    ($($allocator:ty),*) => {
        $(impl ProcessWide for $allocator {
            fn stats() -> Stats {
                Self::default().stats()
            }
            fn release() -> bool {
                Self::default().release_memory()
            }
        })*

        macro_rules! for_each_allocator {
            ($test:ident) => {
                $(alone(|| {
                    $test::<$allocator>();
                    <$allocator>::release();
                    assert_eq!(<$allocator as ProcessWide>::stats().bytes_held, 0, stringify!($allocator));
                });)*
            };
        }
    };
}

process_wide!(PoolAllocator, FastPoolAllocator, TwoLevelAllocator);

fn bytes(size: usize) -> Layout {
    Layout::from_size_align(size, 1).unwrap()
}

fn start_of(allocator: impl Allocator, layout: Layout) -> NonNull<u8> {
    allocator.allocate(layout).unwrap().cast()
}

fn use_collections(allocator: impl Allocator + Copy) {
    let mut rows = VecIn::new_in(allocator);
    let mut sums = hashbrown::HashMap::new_in(allocator);
    for row in 0..100 {
        rows.push(VecIn::new_in(allocator));
        (0..100).for_each(|column| rows[row].push(row * column));
        sums.insert(row, Box::new_in(rows[row].iter().sum::<usize>(), allocator));
        rows[row / 2].shrink_to_fit();
        drop(Box::new_in((), allocator));
    }
    assert!((0..100).all(|row| *sums[&row] == row * 4950 && rows[row][99] == row * 99));
}

#[test]
fn collections_work_on_every_allocator() {
    fn test<A: ProcessWide>() {
        use_collections(A::default());
    }
    for_each_allocator!(test);
    use_collections(&OwnedTwoLevelAllocator::new());
    use_collections(&MemoryPool::<usize>::new());
    use_collections(&SingletonPool::new(24));
    use_collections(SingletonAllocator::new(&SingletonPool::new(64)));
}

#[test]
fn collections_keep_their_capped_pool_alive() {
    let source = Source::new(Placement::Scattered);
    let config = PoolConfig::new(16).byte_limit(10_000);
    let pool = std::rc::Rc::new(SingletonPool::with_allocator(config, source.clone()));
    let mut numbers = VecIn::new_in(SingletonAllocator::new(pool));
    numbers.extend(0..500u32);
    let copy = numbers.clone();
    assert!(numbers.try_reserve(3000).is_err() && source.held() <= 10_000);
    drop(numbers);
    assert!(copy.iter().copied().eq(0..500));
    assert_eq!(copy.allocator().pool().stats().bytes_in_use, 2000);
    drop(copy);
    assert_eq!(source.held(), 0);
}

#[test]
fn large_requests_get_the_memory_of_a_spike_unasked() {
    fn test<A: ProcessWide>() {
        drop(Vec::from_iter(
            (0..400_000).map(|_| Box::new_in([0u64; 16], A::default())),
        ));
        assert!(A::stats().bytes_held > 48 << 20);
        let _large = VecIn::<u8, _>::with_capacity_in(48 << 20, A::default());
        let stats = A::stats();
        assert!(
            stats.bytes_held < 24 << 20 && stats.peak_bytes_held > 48 << 20,
            "{stats:?}"
        );
    }
    if !cfg!(miri) {
        for_each_allocator!(test);
    }
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn a_shard_keeps_little_of_a_spike_of_long_runs() {
    fn test<A: ProcessWide>() {
        let buffer = |bytes| VecIn::<u8, _>::with_capacity_in(bytes, A::default());
        drop(Vec::from_iter((0..8000).map(|_| buffer(16 << 10))));
        (0..200).for_each(|_| drop(buffer(1 << 20)));
        assert!(A::stats().bytes_held < 40 << 20, "{:?}", A::stats());
    }
    for_each_allocator!(test);
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn ten_million_pushes() {
    fn test<A: ProcessWide>() {
        let mut numbers = VecIn::new_in(A::default());
        (0..10_000_000i64).for_each(|number| numbers.push(number));
        assert_eq!(numbers[10_000], 10_000);
        drop(numbers);
        let _small = Box::new_in(1, A::default());
        assert!(
            A::stats().bytes_held < 2 << 20,
            "a huge buffer leaves no huge block"
        );
    }
    for_each_allocator!(test);
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn a_million_pushes_on_a_memory_pool() {
    let pool = MemoryPool::<i32>::new();
    let mut numbers = VecIn::new_in(&pool);
    (0..1_000_000).for_each(|number| numbers.push(number));
    (0..1000).for_each(|_| _ = numbers.pop());
    assert_eq!(numbers.last(), Some(&998_999));
    assert!(pool.stats().peak_bytes_held < 5 << 20);
}

#[test]
fn a_wide_value_after_odd_sizes_is_aligned() {
    fn test<A: ProcessWide>() {
        let _odd = (
            Box::new_in([0u8; 8], A::default()),
            Box::new_in([0u8; 88], A::default()),
        );
        assert!((&raw const *Box::new_in(1u128, A::default())).is_aligned());
    }
    for_each_allocator!(test);
}

#[test]
fn vectors_grow_and_shrink_in_place() {
    alone(|| {
        let mut numbers = VecIn::with_capacity_in(2, PoolAllocator);
        let first = numbers.as_ptr();
        (0..120u64).for_each(|number| numbers.push(number));
        assert_eq!(numbers.as_ptr(), first);
        numbers.truncate(100);
        numbers.shrink_to_fit();
        assert_eq!(
            (numbers.as_ptr(), PoolAllocator.stats().bytes_in_use),
            (first, 800)
        );
        drop(numbers);
        assert!(PoolAllocator.release_memory());
    });
}

#[test]
fn small_sizes_have_no_headers_and_keep_the_pointer() {
    fn test(allocator: impl Allocator + Copy) {
        for size in (8..=128).step_by(8) {
            let [first, second] = [size - 7, size].map(|size| start_of(allocator, bytes(size)));
            assert_eq!(second.addr().get() - first.addr().get(), size);
            // SAFETY: each is live, with the layout named.
            unsafe {
                assert_eq!(
                    allocator
                        .grow(first, bytes(size - 7), bytes(size))
                        .unwrap()
                        .cast(),
                    first
                );
                [first, second]
                    .into_iter()
                    .for_each(|start| allocator.deallocate(start, bytes(size)));
            }
        }
    }
    test(&OwnedTwoLevelAllocator::new());
    alone(|| {
        test(TwoLevelAllocator::new());
        assert!(TwoLevelAllocator::new().release_memory());
    });
}

#[test]
fn large_nodes_are_pooled_with_little_waste() {
    alone(|| {
        for size in (129..=16 << 10).step_by(if cfg!(miri) { 4001 } else { 37 }) {
            let node = FastPoolAllocator.malloc(bytes(size)).unwrap();
            assert!((size..size + size / 4).contains(&FastPoolAllocator.stats().bytes_in_use));
            // SAFETY: it was just taken.
            unsafe { FastPoolAllocator.free(node, bytes(size)) };
        }
        assert!(FastPoolAllocator.release_memory());
    });
}

#[test]
fn an_owned_allocator_returns_everything_when_dropped() {
    let source = Source::new(Placement::Scattered);
    let allocator = OwnedTwoLevelAllocator::new_in(source.clone());
    (1..300).for_each(|size| _ = start_of(&allocator, bytes(size)));
    assert_eq!(allocator.stats().bytes_held, source.held());
    drop(allocator);
    assert_eq!(source.held(), 0);
}

#[test]
#[cfg_attr(miri, ignore = "long")]
fn release_gives_memory_back_after_a_spike() {
    fn test<A: ProcessWide>() {
        let mut nodes = Vec::from_iter((0..300_000).map(|_| Box::new_in([0u64; 4], A::default())));
        assert!(A::stats().bytes_held > 9 << 20);
        let _survivor = nodes.pop();
        drop(nodes);
        assert!(A::release() && A::stats().bytes_held < 2 << 20);
    }
    for_each_allocator!(test);
}

#[test]
fn threads_trade_memory_and_find_it_intact() {
    fn test<A: ProcessWide>() {
        const THREADS: usize = 10;
        let (senders, mut receivers): (Vec<_>, Vec<_>) = (0..THREADS)
            .map(|_| mpsc::channel::<VecIn<u8, A>>())
            .unzip();
        receivers.rotate_left(1);
        let check = |message: VecIn<u8, A>| {
            assert!(message.iter().all(|&byte| byte == message.len() as u8))
        };
        let work = |(seed, (sender, receiver)): (usize, (mpsc::Sender<_>, mpsc::Receiver<_>))| {
            thread::spawn(move || {
                let mut own = Vec::new();
                for turn in 0..scaled(20_000) {
                    let len = (turn * 31 + seed * 17) % if turn % 50 == 0 { 3000 } else { 140 };
                    let mut message = VecIn::new_in(A::default());
                    message.resize(len, len as u8);
                    if turn % 2 == 0 {
                        sender.send(message).unwrap()
                    } else {
                        own.push(message)
                    }
                    if turn % 1000 == 999 {
                        own.drain(..).chain(receiver.try_iter()).for_each(check);
                        A::release();
                    }
                }
                drop(sender);
                receiver.into_iter().for_each(check);
            })
        };
        let threads = Vec::from_iter(senders.into_iter().zip(receivers).enumerate().map(work));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    }
    for_each_allocator!(test);
}

#[test]
fn threads_that_only_produce_or_consume_keep_memory_flat() {
    fn test<A: ProcessWide>() {
        let (sender, receiver) = mpsc::sync_channel::<Vec<Box<[u64; 4], A>>>(2);
        let consumer = thread::spawn(move || {
            receiver
                .into_iter()
                .flatten()
                .for_each(|node| assert_eq!(node[0], node[3]))
        });
        for round in 0..scaled(300) as u64 {
            sender
                .send(Vec::from_iter(
                    (0..scaled(1000)).map(|_| Box::new_in([round; 4], A::default())),
                ))
                .unwrap();
        }
        assert!(A::stats().bytes_held < 1 << 20);
        drop(sender);
        consumer.join().unwrap();
    }
    for_each_allocator!(test);
}

#[test]
fn threads_hand_everything_back_even_from_late_destructors() {
    thread_local!(static KEPT: std::cell::Cell<Option<std::boxed::Box<dyn std::any::Any>>> = const { std::cell::Cell::new(None) });
    struct Late<A: ProcessWide>(Option<Box<u64, A>>);
    impl<A: ProcessWide> Drop for Late<A> {
        fn drop(&mut self) {
            self.0 = Some(Box::new_in(2, A::default()));
        }
    }
    fn test<A: ProcessWide>() {
        for turn in 0..scaled(2000) {
            let work = move || {
                // Touching it first or last has it dropped after or before the thread gives up its shard.
                if turn % 2 == 0 {
                    KEPT.take();
                }
                KEPT.set(Some(std::boxed::Box::new(Late(Some(Box::new_in(
                    1,
                    A::default(),
                ))))));
            };
            thread::spawn(work).join().unwrap();
        }
        let stats = A::stats();
        assert!(
            stats.in_use == 0 && stats.bytes_held < 64 << 10,
            "{stats:?}"
        );
    }
    for_each_allocator!(test);
}

#[test]
fn threads_that_idle_keep_nothing_from_the_allocator() {
    fn test<A: ProcessWide>() {
        static MEET: Barrier = Barrier::new(2);
        let idler = thread::spawn(|| {
            drop(Vec::from_iter(
                (0..scaled(100_000)).map(|_| Box::new_in([0u64; 4], A::default())),
            ));
            MEET.wait();
            MEET.wait();
        });
        MEET.wait();
        let held = (A::release(), A::stats().bytes_held).1;
        MEET.wait();
        idler.join().unwrap();
        assert_eq!(held, 0);
    }
    for_each_allocator!(test);
}

#[test]
fn threads_that_have_been_joined_keep_nothing() {
    fn test<A: ProcessWide>() {
        for _ in 0..scaled(200) {
            thread::spawn(|| drop(Box::new_in([1u8; 32], A::default())))
                .join()
                .unwrap();
        }
        assert_eq!(A::stats().bytes_in_use, 0);
    }
    for_each_allocator!(test);
}

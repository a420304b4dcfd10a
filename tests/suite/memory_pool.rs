//! `MemoryPool`: block sizes, slot order and the raw calls.

use std::mem::MaybeUninit;
use std::rc::Rc;

use segpool::{Buffer, MemoryPool, PoolBox, PoolConfig};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::model::source::{Placement, Source};
use crate::support::{panic_text, scaled};

assert_impl_all!(MemoryPool<String>: Send, Default, std::fmt::Debug);
assert_not_impl_any!(MemoryPool<u8>: Sync);
assert_not_impl_any!(MemoryPool<Rc<u8>>: Send);

#[test]
fn blocks_are_as_full_as_the_geometry_allows_and_go_out_ascending() {
    fn check<T, const BLOCK_SIZE: usize>() {
        let source = Source::new(Placement::Descending);
        let pool = MemoryPool::<T, BLOCK_SIZE, _>::new_in(source.clone());
        let slots = MemoryPool::<T, BLOCK_SIZE>::SLOTS_PER_BLOCK;
        let config = PoolConfig::new(size_of::<T>()).align(align_of::<T>());
        let (stride, block) = (
            config.alloc_size().unwrap(),
            config.block_layout(slots).unwrap(),
        );
        assert!(
            block.size() <= BLOCK_SIZE
                && config.block_layout(slots + 1).unwrap().size() > BLOCK_SIZE
        );
        for _ in 0..3 {
            let taken = Vec::from_iter((0..slots).map(|_| pool.allocate(1).unwrap()));
            assert!(taken[0].is_aligned());
            assert!(
                taken
                    .windows(2)
                    .all(|pair| pair[1].addr().get() == pair[0].addr().get() + stride)
            );
        }
        assert!(source.books().live.values().eq(&[block; 3]));
        assert!(pool.max_size() > usize::MAX / BLOCK_SIZE);
    }
    #[repr(align(256))]
    struct Page;
    check::<(), 256>();
    check::<u8, 4096>();
    check::<[u8; 13], 1000>();
    check::<u128, 4096>();
    check::<[u64; 3], 65_536>();
    check::<Page, 1024>();
}

#[test]
fn a_request_for_many_slots_gives_that_many() {
    let pool = MemoryPool::<String>::new();
    for n in [0, 10, scaled(100_000)] {
        let (first, neighbour) = (pool.allocate(n).unwrap(), pool.new_element("after".into()));
        // SAFETY: each of the `n` slots is filled, read and emptied in turn.
        unsafe {
            (0..n).for_each(|index| pool.construct(first.add(index), index.to_string()));
            assert!((0..n).all(|index| *first.add(index).as_ref() == index.to_string()));
            (0..n).for_each(|index| pool.destroy(first.add(index)));
            pool.deallocate(first, n);
        }
        assert_eq!(*neighbour, "after");
    }
    assert!(pool.stats().bytes_held <= 2 * 4096);
    let just_over = isize::MAX.unsigned_abs() / size_of::<String>() + 1;
    for too_many in [usize::MAX, usize::MAX / size_of::<String>(), just_over] {
        assert_eq!(pool.allocate(too_many), None);
    }
}

#[test]
fn dropping_the_pool_runs_no_destructors() {
    let shared = Rc::new(());
    let pool = MemoryPool::new();
    let deleted = PoolBox::into_raw(pool.new_element(Rc::clone(&shared)));
    let leaked = &raw const *PoolBox::leak(pool.new_element(Rc::clone(&shared)));
    // SAFETY: `deleted` is live, and `leaked` is read once, to release its count afterwards.
    let _rescued = unsafe {
        pool.delete_element(deleted);
        leaked.read()
    };
    drop(pool);
    assert_eq!(Rc::strong_count(&shared), 2);
}

#[test]
fn a_panicking_initialiser_or_destructor_loses_no_slot() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("bang");
        }
    }
    let pool = MemoryPool::new();
    assert_eq!(panic_text(|| drop(pool.new_element(Bomb))), "bang");
    assert_eq!(
        panic_text(|| pool.new_element_with(|| panic!("early"))),
        "early"
    );
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn a_linked_stack_fills_a_borrowed_buffer() {
    struct Node<'p>(usize, Option<PoolBox<'p, Node<'p>>>);
    let mut bytes = [MaybeUninit::uninit(); 4096];
    let pool = MemoryPool::<Node<'_>, 1024, _>::new_in(Buffer::new(&mut bytes));
    let (mut top, mut depth) = (None, 0);
    let mut top = loop {
        match pool.try_new_element(Node(depth, top)) {
            Ok(node) => (top, depth) = (Some(node), depth + 1),
            Err(full) => break full.into_inner().1,
        }
    };
    assert!(depth >= 4 * MemoryPool::<Node<'_>, 1024>::SLOTS_PER_BLOCK - 1);
    for expected in (0..depth).rev() {
        let Node(value, below) = PoolBox::into_inner(top.unwrap());
        assert_eq!(value, expected);
        top = below;
    }
}

#[test]
fn a_stricter_alignment_holds_for_every_kind_of_request() {
    let source = Source::new(Placement::Scattered);
    let pool = MemoryPool::<u64, 1024, _>::with_align_in(64, source.clone());
    let taken = [1, 1, 5, 14, 15, 16, 17, 100].map(|n| (pool.allocate(n).unwrap(), n));
    assert!(taken.iter().all(|(slots, _)| slots.addr().get() % 64 == 0));
    assert!(pool.blocks().all(|block| block.total_size() <= 1024));
    assert!(pool.align() == 64 && pool.max_size() < usize::MAX / 64);
    // SAFETY: each is live, with its own length.
    taken
        .into_iter()
        .for_each(|(slots, n)| unsafe { pool.deallocate(slots, n) });
    assert!(pool.trim() > 0 && source.held() == 0);
    for impossible in [0, 3, 512, 1 << (usize::BITS - 1)] {
        let refused = MemoryPool::<u64, 1024, _>::try_with_align_in(impossible, segpool::Heap);
        assert_eq!(
            refused.unwrap_err(),
            segpool::ConfigError::InvalidAlign(impossible)
        );
    }
}

#[test]
fn the_byte_limit_counts_slots_and_large_requests_together() {
    let pool = MemoryPool::<u64>::new();
    pool.set_byte_limit(20_000);
    let large = pool.allocate(2000).unwrap();
    assert_eq!(pool.allocate(600), None);
    let slots = Vec::from_iter(std::iter::from_fn(|| pool.try_new_element(1).ok()));
    assert!((19_500..=20_000).contains(&pool.stats().bytes_held));
    // SAFETY: it is live, with its own length.
    unsafe { pool.deallocate(large, 2000) };
    assert!(pool.allocate(600).is_some() && slots.len() > 300);
    assert_eq!(pool.byte_limit(), 20_000);
}

#[test]
fn reserve_adds_ordinary_blocks_or_none() {
    const PER_BLOCK: usize = MemoryPool::<u64>::SLOTS_PER_BLOCK;
    let source = Source::new(Placement::Scattered);
    let pool = MemoryPool::<u64, 4096, _>::new_in(source.clone());
    let _one = pool.new_element(1);
    pool.reserve(5 * PER_BLOCK);
    assert_eq!(
        Vec::from_iter(pool.blocks().map(|block| block.chunk_count())),
        [PER_BLOCK; 6]
    );

    let held = source.held();
    source.books().budget = held + 3 * 4096;
    assert!(pool.try_reserve(20 * PER_BLOCK).is_err());
    assert_eq!(source.held(), held);

    source.take_events();
    assert!(pool.try_reserve(usize::MAX).is_err());
    pool.set_chunk_limit(7 * PER_BLOCK);
    assert!(pool.try_reserve(7 * PER_BLOCK).is_err());
    assert!(pool.try_reserve(6 * PER_BLOCK - 1).is_ok());
    assert_eq!(source.take_events(), []);
}

//! The situations that Boost tests its `pool` in, and inputs on which other pools fail.

use std::alloc::{Layout, System};
use std::ptr::NonNull;
use std::rc::Rc;

use segpool::{
    Buffer, GlobalSource, Heap, Pool, PoolConfig, SimpleSegregatedStorage, UserAllocator,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::model::source::Source;
use crate::support::{granted, offset, scaled, take, watched};

assert_impl_all!(Pool: Send, Unpin, std::fmt::Debug);
assert_impl_all!(Pool<Buffer<'static>>: Send);
assert_impl_all!(SimpleSegregatedStorage: Send);
assert_not_impl_any!(Pool<Source>: Send);
assert_not_impl_any!(Pool: Sync, Clone);

#[test]
fn blocks_come_and_go_with_release_purge_and_drop() {
    let (mut pool, source) = watched(PoolConfig::new(4));
    assert!(!pool.release_memory() && !pool.purge_memory());
    let chunk = pool.malloc().unwrap();
    // SAFETY: it was just taken.
    unsafe { pool.free(chunk) };
    assert!(source.held() > 0 && pool.release_memory() && source.held() == 0);
    take(&mut pool, 1);
    assert!(!pool.release_memory() && pool.purge_memory() && source.held() == 0);
    take(&mut pool, scaled(10_000));
    drop(pool);
    assert_eq!(source.held(), 0);
}

#[test]
fn each_block_is_released_when_its_own_chunks_are_free() {
    for (pairs, ordered) in [
        ([2, 0], true),
        ([0, 2], true),
        ([2, 0], false),
        ([0, 2], false),
    ] {
        let mut pool = Pool::with_sizes(4, 2, 0);
        let chunks = take(&mut pool, 4);
        for first in pairs {
            for &chunk in &chunks[first..first + 2] {
                // SAFETY: each is freed once.
                unsafe {
                    if ordered {
                        pool.ordered_free(chunk)
                    } else {
                        pool.free(chunk)
                    }
                };
            }
            assert!(pool.release_memory());
        }
        assert_eq!(pool.stats().bytes_held, 0);
    }
}

#[test]
fn a_run_of_one_reuses_a_lone_chunk() {
    for next_size in [3, 4] {
        let mut pool = Pool::with_sizes(8, next_size, 0);
        let runs = [(); 3].map(|()| pool.ordered_malloc_n(1).unwrap());
        assert_eq!(runs, [0, 8, 16].map(|bytes| offset(runs[0], bytes)));
        // SAFETY: it is in use.
        unsafe { pool.ordered_free_n(runs[1], 1) };
        assert_eq!(pool.ordered_malloc_n(1), Some(runs[1]));
    }
}

#[test]
fn a_run_of_one_may_be_freed_as_a_chunk() {
    let mut pool = Pool::with_sizes(256, 4, 0);
    let lone = pool.ordered_malloc_n(1).unwrap();
    pool.ordered_malloc_n(4).unwrap();
    // SAFETY: it is in use.
    unsafe { pool.ordered_free(lone) };
    assert!(pool.release_memory());
}

#[test]
fn runs_see_chunks_that_were_freed_plainly() {
    let mut pool = Pool::new(32);
    let chunks = take(&mut pool, 32);
    // SAFETY: each is freed once.
    chunks.iter().for_each(|&chunk| unsafe { pool.free(chunk) });
    assert_eq!(pool.ordered_malloc_n(2), Some(chunks[0]));
}

#[test]
fn runs_count_packed_elements() {
    let mut pool = Pool::new(1);
    let word = pool.alloc_size();
    let runs = [word, word + 1, 1].map(|n| pool.ordered_malloc_n(n).unwrap());
    assert_eq!(runs, [0, 1, 3].map(|chunk| offset(runs[0], chunk * word)));
    assert_eq!(pool.ordered_malloc_n(0), None);
    // SAFETY: no chunk is named.
    unsafe {
        pool.ordered_free_n(NonNull::dangling(), 0);
        pool.free_n(NonNull::dangling(), 0);
    }
    assert_eq!(pool.stats().in_use, 4);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn sizes_round_and_double_as_in_boost() {
    for (requested, stride) in [
        (0, 8),
        (1, 8),
        (8, 8),
        (9, 16),
        (12, 16),
        (20, 24),
        (1501, 1504),
    ] {
        assert_eq!(Pool::new(requested).alloc_size(), stride);
    }
    let growth: [(_, &[usize]); 4] = [
        ((4, 4, 64), &[4, 8, 16, 32, 32]),
        ((12, 4, 10), &[4, 7, 7]),
        ((8, 4, 10), &[4, 8, 10, 10]),
        ((8, 32, 8), &[32, 32, 32]),
    ];
    for ((requested, next, max), blocks) in growth {
        let config = PoolConfig::new(requested).next_size(next).max_size(max);
        let (mut pool, source) = watched(config);
        take(&mut pool, blocks.iter().sum());
        assert_eq!(granted(&source, config), blocks);
    }
}

#[test]
fn purging_in_a_loop_does_not_grow_the_block() {
    let config = PoolConfig::new(8);
    let (mut pool, source) = watched(config);
    for _ in 0..20 {
        take(&mut pool, 1);
        pool.purge_memory();
    }
    assert_eq!(granted(&source, config), [32; 20]);
}

#[test]
fn every_chunk_is_aligned_and_writable() {
    for (size, align) in [
        (1, 1),
        (2, 2),
        (4, 4),
        (8, 8),
        (16, 16),
        (24, 64),
        (100, 4096),
    ] {
        let mut pool = Pool::with_config(PoolConfig::new(size).align(align));
        for chunk in take(&mut pool, scaled(if align > 16 { 1000 } else { 100_000 })) {
            assert_eq!(chunk.addr().get() % align, 0);
            // SAFETY: it is ours.
            unsafe { chunk.write_bytes(0xFF, size) };
        }
        pool.validate();
    }
}

#[test]
fn a_moved_pool_carries_on_in_another_thread() {
    let mut pool = Pool::with_allocator(PoolConfig::new(8), GlobalSource::new(&System));
    let second = take(&mut pool, 2)[1].addr().get();
    let mut pool = Box::new(pool);
    let third = std::thread::spawn(move || pool.malloc().unwrap().addr().get());
    assert_eq!(third.join().unwrap(), second + 8);
}

#[test]
fn prefilled_chunks_lose_only_their_first_word() {
    struct Prefill(PoolConfig, Rc<std::cell::Cell<usize>>);
    // SAFETY: blocks come from `Heap`.
    unsafe impl UserAllocator for Prefill {
        fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
            let (block, chunks) = (Heap.malloc(layout)?, self.0.chunks_in(layout));
            self.1.set(self.1.get() + chunks);
            // SAFETY: the block has that many chunks.
            unsafe { block.write_bytes(0xAB, chunks * 32) };
            Some(block)
        }
        unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
            // SAFETY: it came from `Heap`.
            unsafe { Heap.free(block, layout) }
        }
    }
    let (config, filled) = (PoolConfig::new(32), Rc::default());
    let mut pool = Pool::with_allocator(config, Prefill(config, Rc::clone(&filled)));
    for untouched_from in [0, size_of::<usize>()] {
        for chunk in take(&mut pool, 200) {
            // SAFETY: it is ours, and is freed once.
            unsafe {
                let rest = std::slice::from_raw_parts(
                    chunk.add(untouched_from).as_ptr(),
                    32 - untouched_from,
                );
                assert!(rest.iter().all(|&byte| byte == 0xAB));
                pool.free(chunk);
            }
        }
    }
    assert_eq!(filled.get(), pool.stats().capacity);
}

#[test]
fn bookkeeping_is_within_two_bits_a_chunk_and_128_bytes() {
    let config = PoolConfig::new(1);
    let edges = (12..27).flat_map(|power| {
        [
            (1 << power) - 1,
            1 << power,
            (1 << power) + 1,
            (1 << power) + 64,
        ]
    });
    for chunks in (1..scaled(40_000)).chain(edges) {
        let layout = config.block_layout(chunks).unwrap();
        assert!(
            layout.size() - chunks * size_of::<usize>() <= chunks / 4 + 128,
            "{chunks} chunks: {layout:?}"
        );
        assert_eq!(config.chunks_in(layout), chunks);
    }
}

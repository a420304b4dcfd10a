//! The situations that Boost tests its `simple_segregated_storage` in.

use std::ptr::NonNull;

use segpool::{ConfigError, SimpleSegregatedStorage};

use crate::support::offset;

struct Bench {
    storage: SimpleSegregatedStorage,
    base: NonNull<u8>,
    _memory: Vec<u64>,
}

impl Bench {
    fn new() -> Self {
        let mut memory = vec![0u64; 1250];
        let base = NonNull::new(memory.as_mut_ptr().cast()).unwrap();
        Self {
            storage: SimpleSegregatedStorage::new(8),
            base,
            _memory: memory,
        }
    }

    fn with_ordered(pieces: &[(usize, usize)]) -> Self {
        let mut bench = Self::new();
        for &(first, chunks) in pieces {
            // SAFETY: the pieces are disjoint parts of `_memory`.
            unsafe {
                bench
                    .storage
                    .add_ordered_block(bench.chunk(first), chunks * 8)
            };
        }
        bench
    }

    fn chunk(&self, index: usize) -> NonNull<u8> {
        offset(self.base, index * 8)
    }

    fn drain(&mut self) -> Vec<usize> {
        let base = self.base.addr().get();
        std::iter::from_fn(|| self.storage.malloc())
            .map(|chunk| (chunk.addr().get() - base) / 8)
            .collect()
    }
}

#[test]
fn segregate_links_whole_chunks_upwards_to_the_given_end() {
    for bytes in [7, 8, 9, 23, 4096, 9999, 10_000] {
        let bench = Bench::new();
        let end = NonNull::dangling();
        // SAFETY: the memory has 10,000 bytes.
        let mut next = unsafe { bench.storage.segregate(bench.base, bytes, Some(end)) }.unwrap();
        for index in 0..bytes / 8 {
            assert_eq!(next, bench.chunk(index));
            // SAFETY: it has just been given a link.
            next = unsafe { next.cast::<NonNull<u8>>().read() };
        }
        assert_eq!(next, end);
        assert!(bench.storage.is_empty());
    }
}

#[test]
fn blocks_go_in_front_and_lose_their_spare_bytes() {
    let mut bench = Bench::new();
    assert_eq!(bench.storage.malloc(), None);
    for (first, bytes) in [(0, 24), (8, 24), (4, 24), (20, 23), (30, 7), (40, 0)] {
        // SAFETY: disjoint parts of the memory.
        unsafe { bench.storage.add_block(bench.chunk(first), bytes) };
    }
    assert_eq!(bench.drain(), [20, 21, 4, 5, 6, 8, 9, 10, 0, 1, 2]);
}

#[test]
fn a_single_chunk_comes_and_goes() {
    let mut bench = Bench::with_ordered(&[(0, 1)]);
    let chunk = bench.storage.malloc().unwrap();
    assert!(bench.storage.is_empty());
    // SAFETY: it was just taken.
    unsafe { bench.storage.free(chunk) };
    assert!(!bench.storage.is_empty());
}

#[test]
fn ordered_blocks_drain_upwards_however_they_were_added() {
    for order in [
        [0, 2, 4],
        [0, 4, 2],
        [2, 0, 4],
        [2, 4, 0],
        [4, 0, 2],
        [4, 2, 0],
    ] {
        assert_eq!(
            Bench::with_ordered(&order.map(|first| (first, 2))).drain(),
            [0, 1, 2, 3, 4, 5]
        );
    }
    for order in [[0, 4], [4, 0]] {
        assert_eq!(
            Bench::with_ordered(&order.map(|first| (first, 2))).drain(),
            [0, 1, 4, 5]
        );
    }
}

#[test]
fn ordered_frees_drain_upwards() {
    let mut bench = Bench::with_ordered(&[(0, 6)]);
    bench.drain();
    for index in [3, 0, 5, 1, 4, 2] {
        // SAFETY: all six are in use.
        unsafe { bench.storage.ordered_free(bench.chunk(index)) };
    }
    assert_eq!(bench.drain(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn runs_come_from_the_first_stretch_that_is_long_enough() {
    let mut bench = Bench::with_ordered(&[(0, 2), (3, 3), (7, 5)]);
    let runs = [6, 0, usize::MAX, 3, 4].map(|chunks| bench.storage.malloc_n(chunks));
    assert_eq!(
        runs,
        [None, None, None, Some(bench.chunk(3)), Some(bench.chunk(7))]
    );
    assert_eq!(bench.drain(), [0, 1, 11]);

    for chunks in [1, 2] {
        let mut bench = Bench::with_ordered(&[(0, 4)]);
        assert_eq!(bench.storage.malloc_n(chunks), Some(bench.base));
        assert_eq!(bench.drain(), Vec::from_iter(chunks..4));
    }
}

#[test]
fn a_size_that_cannot_be_rounded_is_an_error() {
    let largest = usize::MAX / 2 + 1 - size_of::<usize>();
    assert_eq!(SimpleSegregatedStorage::new(largest).alloc_size(), largest);
    assert!(SimpleSegregatedStorage::try_new(largest + 1).is_err());
    let error = SimpleSegregatedStorage::try_new(usize::MAX).unwrap_err();
    assert_eq!(error, ConfigError::RequestedSizeTooLarge(usize::MAX));
}

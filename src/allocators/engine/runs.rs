//! The core of `PoolAllocator`: one ordered pool, in which every allocation is a run.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::Core;
use crate::error::or_panic;
use crate::fault::Fault;
use crate::pool::{Growth, RunPool};
use crate::{Heap, PoolConfig, Stats};

const CHUNK: usize = 16;
const FIRST_BLOCK_BYTES: usize = 4 << 10;
const LARGEST_BLOCK_BYTES: usize = 512 << 10;
/// Well below the largest block, so that no run can raise the size of later blocks past it.
const LONGEST_RUN_BYTES: usize = 128 << 10;
const STRICTEST_ALIGN: usize = 4 << 10;

/// Its classes are the runs of 1 to `CLASSES` chunks.
pub(crate) struct Runs {
    /// Built on first use. Invariant: its blocks came from `Heap`.
    pool: Option<RunPool<Heap>>,
}

impl Runs {
    pub(crate) const CLASSES: usize = 8;

    pub(crate) const fn new() -> Self {
        Self { pool: None }
    }

    #[inline]
    pub(crate) fn serves(layout: Layout) -> bool {
        layout.size() <= LONGEST_RUN_BYTES && layout.align() <= STRICTEST_ALIGN
    }

    /// The bytes that a run for `layout` takes up.
    #[inline]
    pub(crate) fn span(layout: Layout) -> usize {
        layout.size().next_multiple_of(CHUNK)
    }

    fn pool(&mut self) -> &mut RunPool<Heap> {
        const CONFIG: PoolConfig = PoolConfig::new(CHUNK)
            .align(CHUNK)
            .next_size(FIRST_BLOCK_BYTES / CHUNK)
            .max_size(LARGEST_BLOCK_BYTES / CHUNK);
        self.pool
            .get_or_insert_with(|| RunPool::new(or_panic(Growth::new(CONFIG)), Heap))
    }

    pub(crate) fn take_run(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let chunks: usize = Self::span(layout) / CHUNK;
        match layout.align() {
            ..=CHUNK => self.pool().malloc_run(chunks),
            align => self.pool().malloc_run_aligned(chunks, align),
        }
    }

    /// Makes a run of `span` bytes one of `new_span`, which may be 0, and returns the pool's own
    /// pointer to it, since the caller's may cover less.
    ///
    /// # Safety
    /// `start` is a run of `span` bytes, and any cut off are not used again.
    pub(crate) unsafe fn resize_run(
        &mut self,
        start: NonNull<u8>,
        span: usize,
        new_span: usize,
    ) -> Option<NonNull<u8>> {
        let pool: &mut RunPool<Heap> = self.pool();
        let start = pool.own_pointer(start);
        // SAFETY: the caller's promise.
        unsafe { pool.resize_in_place(start, span / CHUNK, new_span / CHUNK) }.then_some(start)
    }

    /// # Safety
    /// `start` is a run of `span` bytes, and is not used again.
    pub(crate) unsafe fn give_run(&mut self, start: NonNull<u8>, span: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.pool().free_run(start, span / CHUNK) }
    }
}

// SAFETY: a class's runs are as long as its layouts, and have the alignment of a chunk.
unsafe impl Core for Runs {
    #[inline(always)]
    fn class_of(layout: Layout) -> Option<usize> {
        let class: usize = layout.size().wrapping_sub(1) / CHUNK;
        (class < Self::CLASSES && layout.align() <= CHUNK).then_some(class)
    }

    #[cfg(feature = "std")]
    fn size_of_class(class: usize) -> usize {
        (class + 1) * CHUNK
    }

    fn take(&mut self, class: usize, grow: bool) -> Option<NonNull<u8>> {
        if grow {
            self.pool().malloc_run(class + 1)
        } else {
            self.pool().malloc_run_within_capacity(class + 1)
        }
    }

    unsafe fn give(&mut self, class: usize, start: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.give_run(start, (class + 1) * CHUNK) }
    }

    fn expect_in_use(&self, class: usize, start: NonNull<u8>) {
        let pool: &RunPool<Heap> = self
            .pool
            .as_ref()
            .unwrap_or_else(|| Fault::Foreign.report(start.addr().get()));
        pool.expect_in_use(start, class + 1);
    }

    fn release_memory(&mut self) -> bool {
        self.pool().release_memory()
    }

    fn stats(&self) -> Stats {
        self.pool.as_ref().map(RunPool::stats).unwrap_or_default()
    }
}

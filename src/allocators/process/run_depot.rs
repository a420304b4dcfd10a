//! One pool of plain runs as a depot, so that an allocation can grow and shrink where it lies.
//!
//! For the thread caches, a *class* here is just the runs that are as long as that class's size.

use core::alloc::Layout;
use core::iter::from_fn;
use core::ptr::NonNull;

use super::deferred_source::DeferredSource;
use super::depot::Depot;
use crate::allocators::backend::{Allocation, Route};
use crate::allocators::retention::Retention;
use crate::allocators::sharing::{Demand, Schedule, Sharing, UNSHARED_BYTES};
use crate::allocators::size_classes::{SGI_CLASSES, class_of, size_of_class};
use crate::{Pool, PoolConfig, Stats};

/// The size and the alignment of a run's chunks.
pub(super) const RUN_CHUNK: usize = 16;
const FIRST_BLOCK_BYTES: usize = 4 << 10;
const LARGEST_BLOCK_BYTES: usize = 512 << 10;
/// Well below the largest block, so that runs fill their blocks.
const LONGEST_RUN_BYTES: usize = 128 << 10;
const STRICTEST_RUN_ALIGN: usize = 4 << 10;

pub(in crate::allocators) struct RunDepot {
    /// Built on first use.
    pool: Option<Pool<DeferredSource>>,
    retention: Retention,
    schedule: Schedule,
}

#[inline]
fn chunks(bytes: usize) -> usize {
    bytes.div_ceil(RUN_CHUNK)
}

impl RunDepot {
    pub(super) const fn new() -> Self {
        Self {
            pool: None,
            retention: Retention::NONE,
            schedule: Schedule::START,
        }
    }

    #[inline]
    fn pool(&mut self) -> &mut Pool<DeferredSource> {
        const CONFIG: PoolConfig = PoolConfig::new(RUN_CHUNK)
            .align(RUN_CHUNK)
            .next_size(FIRST_BLOCK_BYTES / RUN_CHUNK)
            .max_size(LARGEST_BLOCK_BYTES / RUN_CHUNK);
        self.pool
            .get_or_insert_with(|| Pool::with_allocator(CONFIG, DeferredSource::new()))
    }

    #[inline]
    fn bytes_held(&self) -> usize {
        let pool = self.pool.as_ref();
        pool.map_or(0, |pool| pool.chunk_pool().growth().bytes_held())
    }

    /// Runs `action`, which may add a block.
    #[inline]
    fn growing<R>(&mut self, action: impl FnOnce(&mut Pool<DeferredSource>) -> R) -> R {
        let before = self.bytes_held();
        let result = action(self.pool());
        let added = self.bytes_held().saturating_sub(before);
        if added > 0 {
            self.note_shortage(0);
            self.note_growth(0, added);
        }
        result
    }
}

/// A pool whose source refuses looks through every free run for one that happens to be aligned. A
/// refusal that only defers the block must not set that off, so the pool first grows by way of a
/// run that is long enough to hold an aligned one anywhere.
#[inline(never)]
fn take_overaligned(
    pool: &mut Pool<DeferredSource>,
    length: usize,
    align: usize,
) -> Option<NonNull<u8>> {
    let roomy = length + align / RUN_CHUNK;
    match pool.malloc_run(roomy) {
        // SAFETY: it has just been taken.
        Some(run) => _ = unsafe { pool.resize_in_place(run, roomy, 0) },
        None if pool.allocator().is_waiting() => return None,
        None => {}
    }
    pool.malloc_run_aligned(length, align)
}

/// It has no other pool to share with, only the large requests.
impl Sharing<1> for RunDepot {
    fn schedule(&mut self) -> &mut Schedule {
        &mut self.schedule
    }

    fn retention(&mut self, _: usize) -> Option<&mut Retention> {
        Some(&mut self.retention)
    }

    fn free_bytes(&self, _: usize) -> usize {
        self.bytes_held()
    }

    fn release_beyond(&mut self, _: usize, keep: usize, _: Demand) -> Option<usize> {
        Some(self.pool().release_empty_blocks(keep + UNSHARED_BYTES))
    }
}

// SAFETY: the route goes by the layout alone. Its classes are multiples of `RUN_CHUNK`, and only
// layouts that a chunk's alignment suits have one.
unsafe impl Depot for RunDepot {
    const HAS_RUNS: bool = true;

    #[inline(always)]
    fn route(layout: Layout) -> Route {
        if layout.size() > LONGEST_RUN_BYTES || layout.align() > STRICTEST_RUN_ALIGN {
            return Route::FirstLevel;
        }
        match layout.align_to(RUN_CHUNK) {
            Ok(run) if run.align() == RUN_CHUNK => {
                class_of(run, SGI_CLASSES).map_or(Route::Run, Route::Class)
            }
            _ => Route::Run,
        }
    }

    #[inline]
    fn source(&mut self) -> &DeferredSource {
        self.pool().allocator()
    }

    fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.growing(|pool| pool.take_chunks(chunks(size_of_class(class))))
    }

    #[inline]
    fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]) {
        let (pool, length) = (self.pool(), chunks(size_of_class(class)));
        let spares = from_fn(|| pool.malloc_run_within_capacity(length));
        for (place, run) in places.iter_mut().zip(spares) {
            *place = Some(run);
        }
    }

    #[inline]
    unsafe fn give(&mut self, class: usize, start: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.give_run(start, size_of_class(class)) }
    }

    #[inline]
    unsafe fn give_all(
        &mut self,
        class: usize,
        _: usize,
        starts: impl Iterator<Item = NonNull<u8>>,
    ) {
        // SAFETY: the caller's promise.
        starts.for_each(|start| unsafe { self.give(class, start) });
    }

    #[inline]
    unsafe fn give_row(&mut self, class: usize, first: NonNull<u8>, count: usize) {
        let first = self.pool().chunk_pool().own_pointer(first);
        // SAFETY: the caller's promise; adjacent runs make a run.
        unsafe { self.give_run(first, count * size_of_class(class)) }
    }

    #[inline]
    fn take_run(&mut self, layout: Layout, may_grow: bool) -> Option<NonNull<u8>> {
        let length = chunks(layout.size());
        match layout.align() {
            ..=RUN_CHUNK if may_grow => self.growing(|pool| pool.take_chunks(length)),
            ..=RUN_CHUNK => self.pool().malloc_run_within_capacity(length),
            align => self.growing(|pool| take_overaligned(pool, length, align)),
        }
    }

    #[inline]
    unsafe fn give_run(&mut self, start: NonNull<u8>, bytes: usize) {
        self.schedule.note_freed(bytes);
        // SAFETY: the caller's promise.
        unsafe { self.pool().give_chunks(start, chunks(bytes)) }
    }

    #[inline]
    unsafe fn resize_run(
        &mut self,
        start: NonNull<u8>,
        bytes: usize,
        new: Layout,
    ) -> Option<NonNull<u8>> {
        self.schedule.note_freed(bytes.saturating_sub(new.size()));
        let (length, new_length) = (chunks(bytes), chunks(new.size()));
        // SAFETY: the caller's promise.
        self.growing(|pool| unsafe { pool.realloc_chunks(start, length, new_length, new.align()) })
    }

    fn own_pointer(&mut self, allocation: Allocation) -> NonNull<u8> {
        let pool = self.pool().chunk_pool();
        pool.expect_in_use(allocation.start, chunks(allocation.layout.size()));
        pool.own_pointer(allocation.start)
    }

    #[inline]
    fn is_sharing_due(&mut self) -> bool {
        self.schedule.is_due()
    }

    fn share_with_large_request(&mut self) {
        self.share(Demand::LargeRequest);
    }

    fn release_memory(&mut self) -> bool {
        self.retention = Retention::NONE;
        self.pool().release_memory()
    }

    fn trim(&mut self) -> usize {
        self.retention = Retention::NONE;
        self.pool().trim()
    }

    fn stats(&mut self) -> Stats {
        self.pool().stats()
    }
}

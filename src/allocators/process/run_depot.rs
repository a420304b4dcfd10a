//! One pool of plain runs as a depot, so that an allocation can grow and shrink where it lies.
//!
//! For the thread caches, a *class* here is just the runs that are as long as that class's size.
//!
//! A freed run waits on the list for its length, which is quick but keeps it from joining its
//! neighbours. With many lengths in use, short runs would spread over every block, and each long run
//! would need a new one. Three things prevent that: long lengths are rounded, so there are few lists;
//! blocks stay small beside the pool; and a pool that has had to grow with much of it free no longer
//! lets its lists get long.

use core::alloc::Layout;
use core::iter::from_fn;
use core::ops::RangeInclusive;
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
/// Blocks double up to a sixteenth of the pool, within these bounds.
const BLOCK_BYTES: RangeInclusive<usize> = 64 << 10..=512 << 10;
/// Well below the largest block, so that runs fill the blocks of a large pool.
const LONGEST_RUN_BYTES: usize = 128 << 10;
/// Longer runs are rounded up, to one of eight lengths in each doubling.
const LONGEST_EXACT_BYTES: usize = 1 << 10;
const STRICTEST_RUN_ALIGN: usize = 4 << 10;

pub(in crate::allocators) struct RunDepot {
    /// Built on first use.
    pool: Option<Pool<DeferredSource>>,
    /// The chunks in use, counted here because the pool's own count is not O(1).
    in_use: usize,
    /// Whether it has had to grow while a third of it was free.
    fragmented: bool,
    retention: Retention,
    schedule: Schedule,
}

/// The length of the run for an allocation of `bytes`.
#[inline]
pub(super) fn run_length(bytes: usize) -> usize {
    let step = match bytes {
        ..=LONGEST_EXACT_BYTES => RUN_CHUNK,
        _ => 1 << (bytes.ilog2() - 3),
    };
    ((bytes + step - 1) & !(step - 1)) / RUN_CHUNK
}

impl RunDepot {
    pub(super) const fn new() -> Self {
        Self {
            pool: None,
            in_use: 0,
            fragmented: false,
            retention: Retention::NONE,
            schedule: Schedule::START,
        }
    }

    #[inline]
    fn pool(&mut self) -> &mut Pool<DeferredSource> {
        const CONFIG: PoolConfig = PoolConfig::new(RUN_CHUNK)
            .align(RUN_CHUNK)
            .next_size(FIRST_BLOCK_BYTES / RUN_CHUNK)
            .max_size(*BLOCK_BYTES.start() / RUN_CHUNK);
        self.pool
            .get_or_insert_with(|| Pool::with_allocator(CONFIG, DeferredSource::new()))
    }

    #[inline]
    fn bytes_held(&self) -> usize {
        let pool = self.pool.as_ref();
        pool.map_or(0, |pool| pool.chunk_pool().growth().bytes_held())
    }

    /// Runs `action`, which may add a block in order to put `length` more chunks in use.
    #[inline]
    fn taking(
        &mut self,
        length: usize,
        action: impl FnOnce(&mut Pool<DeferredSource>) -> Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        let before = self.bytes_held();
        let run = action(self.pool())?;
        if self.bytes_held() > before {
            self.note_block(before);
        }
        self.in_use += length;
        Some(run)
    }

    #[cold]
    fn note_block(&mut self, held_before: usize) {
        let held = self.bytes_held();
        self.note_shortage(0);
        self.note_growth(0, held - held_before);
        self.fragmented |=
            held_before > UNSHARED_BYTES && self.in_use * RUN_CHUNK < held_before / 3 * 2;
        let largest = (held / 16).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()) / RUN_CHUNK;
        self.pool().set_max_size(largest);
    }

    #[inline]
    fn note_freed(&mut self, length: usize) {
        // A double free is the pool's to report.
        self.in_use = self.in_use.wrapping_sub(length);
        self.schedule.note_freed(length * RUN_CHUNK);
    }

    /// Forgets what it has learnt about the program, and lends the pool.
    fn start_anew(&mut self) -> &mut Pool<DeferredSource> {
        self.retention = Retention::NONE;
        self.fragmented = false;
        self.pool()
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
        self.bytes_held().saturating_sub(self.in_use * RUN_CHUNK)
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
        let length = run_length(size_of_class(class));
        self.taking(length, |pool| pool.take_chunks(length))
    }

    #[inline]
    fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]) {
        let (pool, length) = (self.pool(), run_length(size_of_class(class)));
        let spares = places
            .iter_mut()
            .zip(from_fn(|| pool.malloc_run_within_capacity(length)));
        self.in_use += length * spares.map(|(place, run)| *place = Some(run)).count();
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
        let length = count * run_length(size_of_class(class));
        self.note_freed(length);
        let first = self.pool().chunk_pool().own_pointer(first);
        // Nobody is likely to ask for a row's length, so it passes the lists by.
        // SAFETY: the caller's promise; adjacent runs make a run.
        unsafe { self.pool().ordered_free_n(first, length) }
    }

    #[inline]
    fn take_run(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let length = run_length(layout.size());
        self.taking(length, |pool| match layout.align() {
            ..=RUN_CHUNK => pool.take_chunks(length),
            align => take_overaligned(pool, length, align),
        })
    }

    #[inline]
    unsafe fn give_run(&mut self, start: NonNull<u8>, bytes: usize) {
        let length = run_length(bytes);
        self.note_freed(length);
        // SAFETY: the caller's promise.
        unsafe { self.pool().give_chunks(start, length) };
        if self.fragmented && self.pool().listed_chunks() * RUN_CHUNK > self.bytes_held() / 3 {
            self.pool().settled();
        }
    }

    #[inline]
    unsafe fn resize_run(
        &mut self,
        start: NonNull<u8>,
        bytes: usize,
        new: Layout,
    ) -> Option<NonNull<u8>> {
        let (length, new_length) = (run_length(bytes), run_length(new.size()));
        let run = self.taking(new_length.saturating_sub(length), |pool| {
            // SAFETY: the caller's promise.
            let moved = unsafe { pool.move_short_run(start, length, new_length, new.align()) };
            // SAFETY: likewise.
            moved.or_else(|| unsafe { pool.realloc_chunks(start, length, new_length, new.align()) })
        })?;
        self.note_freed(length.saturating_sub(new_length));
        Some(run)
    }

    fn own_pointer(&mut self, allocation: Allocation) -> NonNull<u8> {
        let pool = self.pool().chunk_pool();
        pool.expect_in_use(allocation.start, run_length(allocation.layout.size()));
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
        self.start_anew().release_memory()
    }

    fn trim(&mut self) -> usize {
        self.start_anew().trim()
    }

    fn stats(&mut self) -> Stats {
        self.pool().stats()
    }
}

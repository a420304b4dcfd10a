//! A pool for each size class, all on one source.
//!
//! This file takes and frees chunks. `blocks` decides when a class gets a block, and returns one.
//! `sweep` discards the free pages of a class that has lost most of its load.
//!
//! Take the first `take(2)`, for 24 bytes. The class does not exist yet, so its record is allocated
//! from the source, and then a block of 20 chunks. The next 19 calls only pop a chunk. If the source
//! then refuses, `borrow(2)` may hand out a free chunk of 32 bytes instead. Its owner will free it as
//! class 2, so while there are such *loans*, every free first looks up which class owns the chunk.

mod blocks;
pub(super) mod sweep;

use core::alloc::Layout;
use core::ptr::NonNull;

use super::retention::Retention;
use super::sharing::Schedule;
use super::size_classes::{align_of_class, size_of_class};
use crate::error::or_panic;
use crate::fault::Fault;
use crate::pool::{ChunkPool, Growth, SharedSource, WithSource};
use crate::source::LimitedSource;
use crate::{Occupancy, PodPtr, PoolConfig, Stats, UserAllocator};

/// The chunks in a class's first block: as many as SGI refills a list with.
const FIRST_BLOCK: usize = 20;

pub(super) struct Class {
    /// Invariant: its blocks came from the `supply` of the `ClassPools` that has this class.
    pub(super) pool: ChunkPool,
    /// Counted here because the pool's own count is not O(1).
    pub(super) in_use: usize,
    /// The most that `in_use` was before a free, since the class last lost a block.
    pub(super) high_water: usize,
    retention: Retention,
    /// The free bytes that the last trim has dealt with, and that are still free as far as is known.
    trimmed: usize,
    /// `Some` while its free pages are being discarded.
    sweep: Option<SweepPosition>,
}

/// How far the sweep of a class has come: its next block and its next chunk start above these addresses.
#[derive(Clone, Copy, Default)]
struct SweepPosition {
    block: usize,
    chunk: usize,
}

impl Class {
    fn bytes_held(&self) -> usize {
        self.pool.growth().bytes_held()
    }

    fn free_bytes(&self) -> usize {
        self.pool.capacity().saturating_sub(self.in_use) * self.pool.growth().alloc_size()
    }
}

/// The first `N` classes. Its owner calls `dispose` in the end, or else the classes leak.
pub(super) struct ClassPools<A: UserAllocator, const N: usize> {
    /// Invariant: each points to a `Class` that nothing else points to, in memory from `supply`.
    /// They lie there so that an allocator pays only for the classes that it uses.
    classes: [Option<NonNull<Class>>; N],
    /// Invariant: never replaced.
    supply: SharedSource<A>,
    pub(super) chunk_limit: usize,
    /// How many chunks are in use for a smaller class than their own.
    loans: usize,
    schedule: Schedule,
    /// Whether some class may have a `sweep`.
    pub(super) sweeping: bool,
}

// SAFETY: by the invariant on `classes` it owns them, and a `Class` is `Send`.
unsafe impl<A: UserAllocator + Send, const N: usize> Send for ClassPools<A, N> {}
static_assertions::assert_impl_all!(Class: Send);

impl<A: UserAllocator, const N: usize> ClassPools<A, N> {
    pub(super) const fn new(source: A) -> Self {
        Self {
            classes: [None; N],
            supply: SharedSource::new(source),
            chunk_limit: usize::MAX,
            loans: 0,
            schedule: Schedule::START,
            sweeping: false,
        }
    }

    pub(super) fn supply(&self) -> &SharedSource<A> {
        &self.supply
    }

    pub(super) fn set_byte_limit(&mut self, bytes: usize) {
        self.supply.set_byte_limit(bytes);
    }

    /// # Safety
    /// Neither the supply nor its source is replaced.
    #[inline]
    pub(super) unsafe fn supply_mut(&mut self) -> &mut SharedSource<A> {
        &mut self.supply
    }

    #[inline]
    fn get(&self, class: usize) -> Option<&Class> {
        // SAFETY: the invariant on `classes`.
        self.classes[class].map(|class| unsafe { class.as_ref() })
    }

    #[inline]
    pub(super) fn get_mut(&mut self, class: usize) -> Option<&mut Class> {
        // SAFETY: the invariant on `classes`.
        self.classes[class].map(|mut class| unsafe { class.as_mut() })
    }

    fn iter(&self) -> impl Iterator<Item = &Class> + Clone {
        (0..N).filter_map(|class| self.get(class))
    }

    fn with_source(&mut self, class: usize) -> Option<WithSource<'_, LimitedSource<A>>> {
        // SAFETY: the invariant on `classes`.
        let class = unsafe { self.classes[class]?.as_mut() };
        // SAFETY: the invariants on `pool` and `supply`.
        Some(unsafe { class.pool.with_source(&mut self.supply.source) })
    }

    /// Takes a chunk of `class`, adding a block if need be.
    #[cfg(all(feature = "alloc", target_has_atomic = "8"))]
    #[inline]
    pub(super) fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.take_spare(class).or_else(|| self.grow_and_take(class))
    }

    /// Like `take`, for an owner that takes no sweep steps of its own.
    #[inline]
    pub(super) fn take_and_sweep(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.take_spare(class)
            .or_else(|| self.grow_and_sweep(class))
    }

    /// Takes a chunk of `class` if one is free.
    #[inline]
    fn take_spare(&mut self, class: usize) -> Option<NonNull<u8>> {
        let class = self.get_mut(class)?;
        class.pool.pop().inspect(|_| class.in_use += 1)
    }

    fn new_class(&mut self, class: usize) -> Option<NonNull<Class>> {
        let size = size_of_class(class);
        let config = PoolConfig::new(size)
            .align(align_of_class(class))
            .next_size(FIRST_BLOCK);
        let place = self.supply.source.malloc(Layout::new::<Class>())?.cast();
        let class = Class {
            pool: ChunkPool::new(or_panic(Growth::new(config))),
            in_use: 0,
            high_water: 0,
            retention: Retention::NONE,
            trimmed: 0,
            sweep: None,
        };
        // SAFETY: the source has just given it for this type.
        unsafe { place.write(class) };
        Some(place)
    }

    /// A free chunk of a larger class that is aligned well enough for `class`.
    pub(super) fn borrow(&mut self, class: usize) -> Option<NonNull<u8>> {
        (class + 1..N)
            .filter(|&lender| align_of_class(lender) >= align_of_class(class))
            .find_map(|lender| self.take_spare(lender))
            .inspect(|_| self.loans += 1)
    }

    #[cfg(all(feature = "alloc", target_has_atomic = "8"))]
    #[inline]
    pub(super) fn has_loans(&self) -> bool {
        self.loans > 0
    }

    /// Puts a chunk first in line for reuse.
    ///
    /// # Safety
    /// `chunk` was taken or borrowed for `class`, and is not used again.
    #[inline]
    pub(super) unsafe fn give(&mut self, class: usize, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.check_in(class, chunk, 1).push(chunk) }
    }

    /// Counts chunks that were taken for `class` as free, and returns the pool that they go back to.
    #[inline]
    pub(super) fn check_in(
        &mut self,
        class: usize,
        first: NonNull<u8>,
        count: usize,
    ) -> &mut ChunkPool {
        let owner = self.owner_of(class, first);
        self.loans -= usize::from(owner != class);
        self.schedule.note_freed(count * size_of_class(class));
        let owner = self
            .get_mut(owner)
            .unwrap_or_else(|| Fault::Foreign.report(first.addr().get()));
        owner.high_water = owner.high_water.max(owner.in_use);
        // A double free is the pool's to report.
        owner.in_use = owner.in_use.wrapping_sub(count);
        &mut owner.pool
    }

    /// The class that owns a chunk which was taken or borrowed for `class`.
    #[inline]
    fn owner_of(&self, class: usize, chunk: NonNull<u8>) -> usize {
        match self.loans {
            0 => class,
            _ => self.search_owner(class, chunk),
        }
    }

    #[cold]
    fn search_owner(&self, class: usize, chunk: NonNull<u8>) -> usize {
        let owns = |owner: &Class| owner.pool.is_from(chunk.as_ptr());
        (class..N)
            .find(|&owner| self.get(owner).is_some_and(owns))
            .unwrap_or(class)
    }

    /// The block's own pointer to a chunk. Checked builds report a fault unless it is in use.
    pub(super) fn own_pointer(&self, class: usize, chunk: NonNull<u8>) -> NonNull<u8> {
        let owner = self
            .get(self.owner_of(class, chunk))
            .unwrap_or_else(|| Fault::Foreign.report(chunk.addr().get()));
        owner.pool.expect_in_use(chunk, 1);
        owner.pool.own_pointer(chunk)
    }

    /// # Safety
    /// No chunk of `class` is used again.
    unsafe fn remove_class(&mut self, class: usize) {
        if let Some(mut pool) = self.with_source(class) {
            // SAFETY: the caller's promise, and the pool is forgotten next.
            unsafe { pool.dispose() };
        }
        if let Some(place) = self.classes[class].take() {
            // SAFETY: `new_class` got it from this source with this layout.
            unsafe {
                self.supply
                    .source
                    .free(place.cast(), Layout::new::<Class>())
            };
        }
    }

    /// # Safety
    /// No chunk is used again.
    pub(super) unsafe fn dispose(&mut self) {
        // SAFETY: the caller's promise.
        (0..N).for_each(|class| unsafe { self.remove_class(class) });
    }

    pub(super) fn stats(&self) -> Stats {
        self.supply
            .stats(self.iter().map(|class| class.pool.stats_with(class.in_use)))
    }

    pub(super) fn occupancy(&self) -> Occupancy {
        ChunkPool::occupancy_of(self.iter().map(|class| &class.pool))
    }

    /// The lowest block of any class that starts above `address`.
    pub(super) fn block_above(&self, address: usize) -> Option<PodPtr> {
        self.iter()
            .filter_map(|class| class.pool.block_above(address))
            .min_by_key(PodPtr::begin)
    }

    pub(super) fn validate(&self) {
        for class in self.iter() {
            class.pool.validate();
            assert_eq!(class.in_use, class.pool.stats().in_use, "chunks in use");
        }
    }
}

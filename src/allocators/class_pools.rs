//! A pool for each size class, all on one source, which pass empty blocks to each other through it.

use core::alloc::Layout;
use core::ops::RangeInclusive;
use core::ptr::NonNull;

use super::reserve::{Clock, Countdown, Reserve, UNSHARED_BYTES};
use super::size_classes::{align_of_class, size_of_class};
use crate::error::or_panic;
use crate::fault::Fault;
use crate::pool::{ChunkPool, Growth, SharedSource, WithSource};
use crate::source::LimitedSource;
use crate::{Occupancy, OutOfMemory, PodPtr, PoolConfig, Stats, UserAllocator};

/// The chunks in a class's first block: as many as SGI refills a list with.
const FIRST_BLOCK: usize = 20;
/// Blocks double up to a sixteenth of their class, within these bounds. A few survivors of a spike
/// then pin little, and many survivors do not each keep a page of bookkeeping resident.
const BLOCK_BYTES: RangeInclusive<usize> = 256 << 10..=1 << 20;
/// Fewer free bytes than this among a class's survivors are not worth the system calls.
const LEAST_DISCARDED_UNASKED: usize = 2 << 20;

/// Who wants the memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    /// The pool of this class, which is about to grow.
    Class(usize),
    FirstLevel,
}

struct Class {
    /// Invariant: its blocks came from the `supply` of the `ClassPools` that has this class.
    pool: ChunkPool,
    /// Counted here because the pool's own count is not O(1).
    in_use: usize,
    /// The most that `in_use` was before a free, since the class last lost a block.
    high_water: usize,
    reserve: Reserve,
    /// The free bytes that the last trim has seen, and that are still free as far as is known.
    trimmed: usize,
}

impl Class {
    fn held(&self) -> usize {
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
    countdown: Countdown,
    clock: Clock,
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
            countdown: Countdown::new(0),
            clock: 0,
        }
    }

    pub(super) fn supply(&self) -> &SharedSource<A> {
        &self.supply
    }

    pub(super) fn set_byte_limit(&mut self, bytes: usize) {
        self.supply.set_byte_limit(bytes);
    }

    /// Takes memory of its own for `layout`, once the classes have returned what it could use.
    pub(super) fn malloc_large(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        self.share_news();
        self.supply.malloc_large(layout)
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
    fn get_mut(&mut self, class: usize) -> Option<&mut Class> {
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
    #[inline]
    pub(super) fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.take_spare(class).or_else(|| self.grow_and_take(class))
    }

    /// Takes a chunk of `class` if one is free.
    #[inline]
    fn take_spare(&mut self, class: usize) -> Option<NonNull<u8>> {
        let class = self.get_mut(class)?;
        class.pool.pop().inspect(|_| class.in_use += 1)
    }

    /// Fills `places` with chunks of `class`, as far as any are free.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]) {
        if let Some(Class { pool, in_use, .. }) = self.get_mut(class) {
            let spares = places.iter_mut().zip(core::iter::from_fn(|| pool.pop()));
            *in_use += spares.map(|(place, chunk)| *place = Some(chunk)).count();
        }
    }

    /// Takes `count` adjacent chunks of `class`, at least 2, unless that would pass over scattered
    /// ones for memory that has never been touched.
    #[cfg(feature = "std")]
    pub(super) fn take_row(&mut self, class: usize, count: usize) -> Option<NonNull<u8>> {
        let class = self.get_mut(class)?;
        let used_before = class.high_water.saturating_sub(class.in_use);
        let first = if used_before >= 4 * count {
            class.pool.take_run(count)?
        } else {
            let lowest = class.pool.pop()?;
            // SAFETY: it has just been taken, so it is a run of 1.
            if !unsafe { class.pool.resize_run(lowest, 1, count) } {
                // SAFETY: it has just been taken.
                unsafe { class.pool.insert(lowest) };
                return None;
            }
            class.pool.own_pointer(lowest)
        };
        class.in_use += count;
        Some(first)
    }

    #[cold]
    fn grow_and_take(&mut self, class: usize) -> Option<NonNull<u8>> {
        let chunk = self.grow(class, |mut pool| pool.malloc())?;
        self.get_mut(class)?.in_use += 1;
        Some(chunk)
    }

    /// Makes sure that `chunks` chunks of `class` are free, and that other sizes leave them alone.
    pub(super) fn reserve(&mut self, class: usize, chunks: usize) -> Result<(), OutOfMemory> {
        let attempt = |pools: &mut Self| pools.grow(class, |mut pool| pool.reserve(chunks).ok());
        attempt(self)
            .or_else(|| self.release_unpromised(class).then(|| attempt(self))?)
            .and_then(|()| self.get_mut(class))
            .map(|class| class.reserve.promise(class.held()))
            .ok_or(OutOfMemory(()))
    }

    /// Returns the empty blocks that classes other than `spared` were not asked to reserve, and says
    /// whether there was one.
    fn release_unpromised(&mut self, spared: usize) -> bool {
        let release = |class| {
            let promised = self.get(class)?.reserve.promised();
            Some(self.with_source(class)?.release_empty_blocks(promised))
        };
        (0..N)
            .filter(|&class| class != spared)
            .filter_map(release)
            .sum::<usize>()
            > 0
    }

    /// Runs `action`, which may add a block to `class`, once the other classes have shared theirs.
    fn grow<R>(
        &mut self,
        class: usize,
        action: impl FnOnce(WithSource<'_, LimitedSource<A>>) -> Option<R>,
    ) -> Option<R> {
        let now = self.clock;
        if let Some(class) = self.get_mut(class) {
            class.reserve.note_shortage(now);
            class.trimmed = 0;
        }
        self.share(Demand::Class(class));
        if self.classes[class].is_none() {
            self.classes[class] = Some(self.new_class(class)?);
        }

        // The pool gets what is left of the limits, so that its last block is cut to fit.
        let capacity: usize = self.iter().map(|class| class.pool.capacity()).sum();
        let spare_chunks = self.chunk_limit.saturating_sub(capacity);
        let spare_bytes = self.supply.source.room();
        let growing = self.get_mut(class)?;
        let (chunks, bytes) = (growing.pool.capacity(), growing.held());
        let growth = growing.pool.growth_mut();
        let largest = (bytes / 16).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end());
        growth.set_max_size(largest / size_of_class(class));
        growth.set_chunk_limit(chunks.saturating_add(spare_chunks));
        growth.set_byte_limit(bytes.saturating_add(spare_bytes));

        let result = action(self.with_source(class)?)?;
        let grown = self.get_mut(class)?;
        let added = grown.held().saturating_sub(bytes);
        if grown.reserve.note_growth(added) {
            let own = grown.reserve.earned();
            let all = self
                .iter()
                .map(|class| class.reserve.earned())
                .sum::<usize>()
                - own;
            for other in (0..N).filter(|&other| other != class) {
                if let Some(other) = self.get_mut(other) {
                    other.reserve.fade(added, all);
                }
            }
        }
        Some(result)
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
            reserve: Reserve::NONE,
            trimmed: 0,
        };
        // SAFETY: the source has just given it for this type.
        unsafe { place.write(class) };
        Some(place)
    }

    /// Whether a large request should call `share_news` first.
    #[inline]
    pub(super) fn has_news_to_share(&self) -> bool {
        self.countdown.is_over()
    }

    #[inline]
    pub(super) fn share_news(&mut self) {
        if self.has_news_to_share() {
            self.share(Demand::FirstLevel);
        }
    }

    /// Returns the empty blocks beyond each class's reserve. O(classes), plus the blocks returned
    /// and what was freed since the last time.
    #[inline(never)]
    fn share(&mut self, demand: Demand) {
        let kept = |class: &Class| class.reserve.bytes().min(class.free_bytes());
        self.countdown = Countdown::new(self.iter().map(kept).sum());
        if self.iter().map(Class::free_bytes).sum::<usize>() < UNSHARED_BYTES {
            return;
        }
        let losses: [usize; N] = core::array::from_fn(|class| {
            let other = Demand::Class(class) != demand;
            other
                .then(|| self.shed(class, demand))
                .flatten()
                .unwrap_or(0)
        });
        let all: usize = losses.iter().sum();
        self.clock += all as Clock;
        let now = self.clock;
        for (class, lost) in losses.into_iter().enumerate() {
            if let Some(class) = self.get_mut(class) {
                class.reserve.note_loss(lost, all, now);
            }
        }
    }

    /// One class's part in `share`. Returns the bytes that it released.
    fn shed(&mut self, class: usize, demand: Demand) -> Option<usize> {
        let keep = self.get(class)?.reserve.bytes();
        if keep >= self.get(class)?.held() {
            return None;
        }
        let released = self.with_source(class)?.release_empty_blocks(keep);
        // Survivors keep their blocks, but not every page. The frees pay for the walk.
        let shedding = self.get_mut(class)?;
        if released > 0 {
            shedding.high_water = 0;
        }
        shedding.trimmed = shedding.trimmed.min(shedding.free_bytes());
        let unwanted = (shedding.free_bytes() - shedding.trimmed).saturating_sub(keep);
        if demand != Demand::FirstLevel
            && unwanted > LEAST_DISCARDED_UNASKED.max(shedding.held() / 2)
        {
            self.trim_class(class);
        }
        Some(released)
    }

    fn trim_class(&mut self, class: usize) -> Option<usize> {
        let bytes = self.with_source(class)?.trim();
        let class = self.get_mut(class)?;
        class.trimmed = class.free_bytes();
        Some(bytes)
    }

    /// A free chunk of a larger class that is aligned well enough for `class`.
    pub(super) fn borrow(&mut self, class: usize) -> Option<NonNull<u8>> {
        (class + 1..N)
            .filter(|&lender| align_of_class(lender) >= align_of_class(class))
            .find_map(|lender| self.take_spare(lender))
            .inspect(|_| self.loans += 1)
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

    /// Puts a chunk back in address order, so that the next batch is compact. Scattered batches
    /// would have threads sharing cache lines.
    ///
    /// # Safety
    /// As for `give`.
    #[cfg(all(feature = "alloc", target_has_atomic = "8"))]
    #[inline]
    pub(super) unsafe fn give_in_order(&mut self, class: usize, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.check_in(class, chunk, 1).insert(chunk) }
    }

    /// Like `give_in_order`, for the `count` of `chunks`.
    ///
    /// # Safety
    /// As for `give`, for each of them.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn give_all(
        &mut self,
        class: usize,
        count: usize,
        chunks: impl Iterator<Item = NonNull<u8>>,
    ) {
        let mut chunks = chunks.peekable();
        match chunks.peek().filter(|_| self.loans == 0) {
            // SAFETY: with no loans they are all that class's own.
            Some(&first) => unsafe { self.check_in(class, first, count).insert_all(chunks) },
            // SAFETY: the same contract.
            None => chunks.for_each(|chunk| unsafe { self.give_in_order(class, chunk) }),
        }
    }

    /// Like `give_in_order`, for `count` chunks from the address of `first`.
    ///
    /// # Safety
    /// As for `give`, for each of them. They lie `size_of_class(class)` apart, so a borrowed chunk,
    /// being longer, is alone.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn give_row(&mut self, class: usize, first: NonNull<u8>, count: usize) {
        // SAFETY: the caller's promise; a block's trailer parts its chunks from the next block's.
        unsafe { self.check_in(class, first, count).insert_run(first, count) }
    }

    /// Counts chunks that were taken for `class` as free, and returns the pool that they go back to.
    #[inline]
    fn check_in(&mut self, class: usize, first: NonNull<u8>, count: usize) -> &mut ChunkPool {
        let owner = self.owner_of(class, first);
        self.loans -= usize::from(owner != class);
        self.countdown.note_freed(count * size_of_class(class));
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

    /// Returns every empty block, and every class that is left with none. The reserves start anew.
    pub(super) fn release_memory(&mut self) -> bool {
        let mut released = false;
        for class in 0..N {
            released |= self
                .with_source(class)
                .is_some_and(|mut pool| pool.release_memory());
            if let Some(left) = self.get_mut(class) {
                left.reserve = Reserve::NONE;
                if left.pool.capacity() == 0 {
                    // SAFETY: it has no chunks.
                    unsafe { self.remove_class(class) };
                }
            }
        }
        released
    }

    /// Returns the bytes released or discarded.
    pub(super) fn trim(&mut self) -> usize {
        let before = self.supply.source.meter.held;
        self.release_memory();
        let released = before - self.supply.source.meter.held;
        released
            + (0..N)
                .filter_map(|class| self.trim_class(class))
                .sum::<usize>()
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

//! What the threads of a process-wide allocator share: size classes, or one pool of runs.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::courier::Courier;
use crate::allocators::class_pools::ClassPools;
use crate::allocators::reserve::{Countdown, Reserve, UNSHARED_BYTES};
use crate::allocators::size_classes::{ALL_CLASSES, SGI_CLASSES, size_of_class};
use crate::{Pool, PoolConfig, Stats};

/// The size and the alignment of a run's chunks.
pub(super) const RUN_CHUNK: usize = 16;
const FIRST_BLOCK_BYTES: usize = 4 << 10;
const LARGEST_BLOCK_BYTES: usize = 512 << 10;

/// In a pool of runs, a class is the runs that are as long as its size.
#[allow(clippy::large_enum_variant, reason = "there are three, all static")]
pub(super) enum Depot {
    Classes(ClassPools<Courier, ALL_CLASSES>),
    Runs(Runs),
}

pub(super) struct Runs {
    /// Built on first use.
    pool: Option<Pool<Courier>>,
    reserve: Reserve,
    countdown: Countdown,
}

impl Runs {
    pub(super) const fn new() -> Self {
        Self {
            pool: None,
            reserve: Reserve::NONE,
            countdown: Countdown::new(0),
        }
    }

    #[inline]
    fn pool(&mut self) -> &mut Pool<Courier> {
        const CONFIG: PoolConfig = PoolConfig::new(RUN_CHUNK)
            .align(RUN_CHUNK)
            .next_size(FIRST_BLOCK_BYTES / RUN_CHUNK)
            .max_size(LARGEST_BLOCK_BYTES / RUN_CHUNK);
        self.pool
            .get_or_insert_with(|| Pool::with_allocator(CONFIG, Courier::new()))
    }

    /// Runs `action`, which may add a block.
    #[inline]
    fn growing<R>(&mut self, action: impl FnOnce(&mut Pool<Courier>) -> R) -> R {
        let before = self.pool().chunk_pool().growth().bytes_held();
        let result = action(self.pool());
        let added = self
            .pool()
            .chunk_pool()
            .growth()
            .bytes_held()
            .saturating_sub(before);
        if added > 0 {
            // With no other pool, time stands still.
            self.reserve.note_shortage(0);
            self.reserve.note_growth(added);
        }
        result
    }

    #[inline]
    pub(super) fn take(&mut self, bytes: usize, align: usize) -> Option<NonNull<u8>> {
        let length = bytes.div_ceil(RUN_CHUNK);
        self.growing(|pool| match align {
            ..=RUN_CHUNK => pool.take_chunks(length),
            _ => take_overaligned(pool, length, align),
        })
    }

    /// # Safety
    /// `start` is a run for `bytes` bytes, and is not used again.
    #[inline]
    pub(super) unsafe fn give(&mut self, start: NonNull<u8>, bytes: usize) {
        self.countdown.note_freed(bytes);
        // SAFETY: the caller's promise.
        unsafe { self.pool().give_chunks(start, bytes.div_ceil(RUN_CHUNK)) }
    }

    /// # Safety
    /// As for `give`, if it succeeds.
    pub(super) unsafe fn resize(
        &mut self,
        start: NonNull<u8>,
        bytes: usize,
        new: Layout,
    ) -> Option<NonNull<u8>> {
        self.countdown.note_freed(bytes.saturating_sub(new.size()));
        let (length, new_length) = (bytes.div_ceil(RUN_CHUNK), new.size().div_ceil(RUN_CHUNK));
        // SAFETY: the caller's promise.
        self.growing(|pool| unsafe {
            pool.realloc_collection(start, length, new_length, new.align())
        })
    }

    /// The block's own pointer to a run. Checked builds report a fault unless it is in use.
    pub(super) fn own_pointer(&mut self, start: NonNull<u8>, bytes: usize) -> NonNull<u8> {
        self.pool()
            .chunk_pool()
            .expect_in_use(start, bytes.div_ceil(RUN_CHUNK));
        self.pool().chunk_pool().own_pointer(start)
    }

    fn share_news(&mut self) {
        let keep = self.reserve.bytes() + UNSHARED_BYTES;
        self.countdown = Countdown::new(keep);
        let released = self.pool().release_empty_blocks(keep);
        self.reserve.note_loss(released, released, 0);
    }
}

/// A pool whose source refuses looks through every free run for one that happens to be aligned. The
/// courier's refusals must not set that off, so the pool first grows by way of a run with slack.
#[inline(never)]
fn take_overaligned(pool: &mut Pool<Courier>, length: usize, align: usize) -> Option<NonNull<u8>> {
    let roomy = length + align / RUN_CHUNK;
    match pool.malloc_run(roomy) {
        // SAFETY: it has just been taken.
        Some(run) => _ = unsafe { pool.resize_in_place(run, roomy, 0) },
        None if pool.allocator().has_order() => return None,
        None => {}
    }
    pool.malloc_run_aligned(length, align)
}

impl Depot {
    #[inline]
    pub(super) fn courier(&mut self) -> &Courier {
        match self {
            Self::Classes(pools) => pools.supply().source.inner(),
            Self::Runs(runs) => runs.pool().allocator(),
        }
    }

    /// # Panics
    /// If it has size classes instead.
    #[inline]
    pub(super) fn runs(&mut self) -> &mut Runs {
        match self {
            Self::Classes(_) => unreachable!("only a pool of runs is sent runs"),
            Self::Runs(runs) => runs,
        }
    }

    /// Takes an allocation of `class`, adding a block if need be.
    pub(super) fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        match self {
            Self::Classes(pools) => pools.take(class),
            Self::Runs(runs) => runs.take(size_of_class(class), RUN_CHUNK),
        }
    }

    /// Fills `places` with allocations of `class`, as far as that needs no block.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn take_spares(&mut self, class: usize, places: &mut [Option<NonNull<u8>>]) {
        match self {
            Self::Classes(pools) => pools.take_spares(class, places),
            Self::Runs(runs) => {
                let (pool, length) = (runs.pool(), size_of_class(class).div_ceil(RUN_CHUNK));
                let spares = core::iter::from_fn(|| pool.malloc_run_within_capacity(length));
                places
                    .iter_mut()
                    .zip(spares)
                    .for_each(|(place, run)| *place = Some(run));
            }
        }
    }

    /// Takes `count` adjacent allocations of `class`, at least 2, if there is a good place for them.
    #[cfg(feature = "std")]
    pub(super) fn take_row(&mut self, class: usize, count: usize) -> Option<NonNull<u8>> {
        match self {
            Self::Classes(pools) => pools.take_row(class, count),
            Self::Runs(_) => None,
        }
    }

    /// # Safety
    /// `start` is an allocation of `class`, and is not used again.
    #[inline]
    pub(super) unsafe fn give(&mut self, class: usize, start: NonNull<u8>) {
        match self {
            // Large chunks share few cache lines, and come back soon.
            // SAFETY: the caller's promise.
            Self::Classes(pools) if class >= SGI_CLASSES => unsafe { pools.give(class, start) },
            // SAFETY: the caller's promise.
            Self::Classes(pools) => unsafe { pools.give_in_order(class, start) },
            // SAFETY: the caller's promise.
            Self::Runs(runs) => unsafe { runs.give(start, size_of_class(class)) },
        }
    }

    /// # Safety
    /// As for `give`, for each of the `count` of `starts`.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn give_all(
        &mut self,
        class: usize,
        count: usize,
        starts: impl Iterator<Item = NonNull<u8>>,
    ) {
        match self {
            // SAFETY: the same contract.
            Self::Classes(pools) if class < SGI_CLASSES => unsafe {
                pools.give_all(class, count, starts)
            },
            // SAFETY: the same contract.
            _ => starts.for_each(|start| unsafe { self.give(class, start) }),
        }
    }

    /// # Safety
    /// `count` allocations of `class` lie in a row at the address of `first`, and are not used again.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn give_row(&mut self, class: usize, first: NonNull<u8>, count: usize) {
        match self {
            // SAFETY: the caller's promise.
            Self::Classes(pools) => unsafe { pools.give_row(class, first, count) },
            Self::Runs(runs) => {
                let first = runs.pool().chunk_pool().own_pointer(first);
                // SAFETY: the caller's promise; adjacent runs make a run.
                unsafe { runs.give(first, count * size_of_class(class)) }
            }
        }
    }

    pub(super) fn borrow(&mut self, class: usize) -> Option<NonNull<u8>> {
        match self {
            Self::Classes(pools) => pools.borrow(class),
            Self::Runs(_) => None,
        }
    }

    /// The block's own pointer to an allocation of `class`. Checked builds report a fault unless it
    /// is in use.
    pub(super) fn own_pointer(&mut self, class: usize, start: NonNull<u8>) -> NonNull<u8> {
        match self {
            Self::Classes(pools) => pools.own_pointer(class, start),
            Self::Runs(runs) => runs.own_pointer(start, size_of_class(class)),
        }
    }

    /// Whether a large request should call `share_news` first.
    #[inline]
    pub(super) fn has_news_to_share(&self) -> bool {
        match self {
            Self::Classes(pools) => pools.has_news_to_share(),
            Self::Runs(runs) => runs.countdown.is_over(),
        }
    }

    pub(super) fn share_news(&mut self) {
        match self {
            Self::Classes(pools) => pools.share_news(),
            Self::Runs(runs) => runs.share_news(),
        }
    }

    pub(super) fn release_memory(&mut self) -> bool {
        match self {
            Self::Classes(pools) => pools.release_memory(),
            Self::Runs(runs) => {
                runs.reserve = Reserve::NONE;
                runs.pool().release_memory()
            }
        }
    }

    pub(super) fn trim(&mut self) -> usize {
        match self {
            Self::Classes(pools) => pools.trim(),
            Self::Runs(runs) => {
                runs.reserve = Reserve::NONE;
                runs.pool().trim()
            }
        }
    }

    pub(super) fn stats(&mut self) -> Stats {
        match self {
            Self::Classes(pools) => pools.stats(),
            Self::Runs(runs) => runs.pool().stats(),
        }
    }
}

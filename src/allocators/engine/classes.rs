//! The size-class engine: a pool for each class, all on one source.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::sizes::{align_of_class, size_of_class};
use crate::error::or_panic;
use crate::fault::{CHECKED, Fault};
use crate::pool::{Growth, RawPool, Supply};
use crate::{PoolConfig, Stats, UserAllocator};

/// Called with a request that could not be met, once reclaiming has failed. It may free memory,
/// even to the allocator that calls it, and returns whether to try again. If it panics the process
/// aborts.
///
/// It must not call a pool or allocator that gets its blocks from this one, such as
/// `FastPoolAllocator` when this is the global allocator: the request may be theirs, made under
/// their lock.
pub type OomHandler = fn(Layout) -> bool;

/// The chunks in a class's first block: as many as SGI refills a list with.
const FIRST_BLOCK: usize = 20;
/// Small enough that a few survivors of a spike pin little.
const LARGEST_BLOCK_BYTES: usize = 256 << 10;

/// The first `N` classes. Dropping it returns everything to the source.
pub(crate) struct SizeClasses<A: UserAllocator, const N: usize> {
    /// Each is built on first use. Invariant: their blocks came from `supply`.
    pools: [Option<RawPool>; N],
    pub(crate) supply: Supply<A>,
    /// How many chunks are in use for a smaller class than their own.
    loans: usize,
    pub(crate) handler: Option<OomHandler>,
}

impl<A: UserAllocator, const N: usize> SizeClasses<A, N> {
    pub(crate) const fn new(source: A) -> Self {
        Self {
            pools: [const { None }; N],
            supply: Supply::new(source),
            loans: 0,
            handler: None,
        }
    }

    /// Takes a chunk of `class`, adding a block if need be.
    #[inline]
    pub(crate) fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        match &mut self.pools[class] {
            // SAFETY: the pool has no other source.
            Some(pool) => unsafe { pool.supplied(&mut self.supply.source) }.malloc(),
            None => self.start(class),
        }
    }

    #[cold]
    fn start(&mut self, class: usize) -> Option<NonNull<u8>> {
        let (size, align): (usize, usize) = (size_of_class(class), align_of_class(class));
        let config: PoolConfig = PoolConfig::new(size)
            .align(align)
            .next_size(FIRST_BLOCK)
            .max_size(LARGEST_BLOCK_BYTES / size);
        self.pools[class] = Some(RawPool::new(or_panic(Growth::new(config))));
        self.take(class)
    }

    /// Takes a chunk of `class` if one is free.
    #[inline]
    pub(crate) fn take_spare(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.pools[class].as_mut()?.pop()
    }

    /// Takes a chunk for `class` when the source has refused: from the memory that other classes'
    /// empty blocks give back, or else on loan from a larger class.
    #[cold]
    pub(crate) fn reclaim_for(&mut self, class: usize) -> Option<NonNull<u8>> {
        self.release_memory();
        self.take(class).or_else(|| {
            let mut lenders =
                (class + 1..N).filter(|&lender| align_of_class(lender) >= align_of_class(class));
            lenders
                .find_map(|lender| self.take_spare(lender))
                .inspect(|_| self.loans += 1)
        })
    }

    /// # Safety
    /// `chunk` was taken for `class`, and is not used again.
    #[inline]
    pub(crate) unsafe fn give(&mut self, class: usize, chunk: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.home_of(class, chunk).push(chunk) }
    }

    /// The pool that a chunk taken for `class` is on its way back to.
    #[inline]
    pub(crate) fn home_of(&mut self, mut class: usize, chunk: NonNull<u8>) -> &mut RawPool {
        if self.loans > 0 {
            class = self.settle_loan(class, chunk);
        }
        self.pools[class]
            .as_mut()
            .unwrap_or_else(|| Fault::Foreign.report(chunk.addr().get()))
    }

    #[cold]
    fn settle_loan(&mut self, class: usize, chunk: NonNull<u8>) -> usize {
        let owner: usize = self
            .owner_of(class, chunk)
            .map_or(class, |(owner, _)| owner);
        self.loans -= usize::from(owner != class);
        owner
    }

    /// The class and the pool that own a chunk which was taken for `class`.
    fn owner_of(&self, class: usize, chunk: NonNull<u8>) -> Option<(usize, &RawPool)> {
        let mut candidates = (class..if self.loans > 0 { N } else { class + 1 })
            .filter_map(|owner| Some((owner, self.pools[owner].as_ref()?)));
        candidates.find(|(_, pool)| pool.is_from(chunk.as_ptr()))
    }

    /// In checked builds, reports a fault unless `chunk` is in use for `class`.
    #[inline]
    pub(crate) fn expect_in_use(&self, class: usize, chunk: NonNull<u8>) {
        if CHECKED {
            let (_, pool) = self
                .owner_of(class, chunk)
                .unwrap_or_else(|| Fault::Foreign.report(chunk.addr().get()));
            pool.expect_in_use(chunk, 1);
        }
    }

    pub(crate) fn release_memory(&mut self) -> bool {
        // SAFETY: the invariant on `pools`.
        let release =
            |pool: &mut RawPool| unsafe { pool.supplied(&mut self.supply.source).release_memory() };
        self.pools
            .iter_mut()
            .flatten()
            .map(release)
            .fold(false, |any, released| any | released)
    }

    pub(crate) fn stats(&self) -> Stats {
        self.supply
            .stats(self.pools.iter().flatten().map(RawPool::stats))
    }

    pub(crate) fn validate(&self) {
        self.pools.iter().flatten().for_each(RawPool::validate);
    }
}

impl<A: UserAllocator, const N: usize> Drop for SizeClasses<A, N> {
    fn drop(&mut self) {
        for pool in self.pools.iter_mut().flatten() {
            // SAFETY: the invariant on `pools`; an allocator's memory ends with it.
            unsafe { pool.supplied(&mut self.supply.source).dispose() };
        }
    }
}

/// Repeats `attempt` for as long as the handler that it reports says to. Neither the handler nor
/// this function runs under a lock.
#[cold]
pub(crate) fn persist(
    layout: Layout,
    mut attempt: impl FnMut() -> Result<NonNull<u8>, Option<OomHandler>>,
) -> Option<NonNull<u8>> {
    loop {
        match attempt() {
            Ok(start) => return Some(start),
            Err(handler) if handler?(layout) => {}
            Err(_) => return None,
        }
    }
}

//! The pool under a tree of budgets, and when its free pages go back to the system.
//!
//! The pool takes a new block whenever its free chunks do not fit a request, so it may hold much more
//! than the limit. What must follow the limit is the part that is resident. While the blocks come to
//! little more than the limit there is nothing to do. Beyond that, the bytes freed since the last sweep
//! are counted, and once they and the bytes in use come to too much, the free pages are discarded.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

use crate::source::Mapped;
use crate::{ConfigError, PoolConfig, SingletonPool, UserAllocator};

/// The bounds on a block that short runs share. Between them it is an eighth of the limit.
pub(super) const SMALLEST_BLOCK: usize = 64 << 10;
const LARGEST_BLOCK: usize = 4 << 20;

/// All in bytes.
struct Gauges {
    /// The root's limit.
    limit: AtomicUsize,
    /// What may be resident. It is short of the promised half again, for the pool's bookkeeping.
    allowed: AtomicUsize,
    held: AtomicUsize,
    /// While `held` is above `allowed`: at least what is free and still resident.
    unswept: AtomicUsize,
}

/// Blocks straight from the system, counted.
pub(super) struct Blocks(Arc<Gauges>);

impl Blocks {
    fn count(&self, returned: usize, taken: usize) {
        let before = self.0.held.load(Relaxed);
        self.0.held.store(before - returned + taken, Relaxed);
        if before <= self.0.allowed.load(Relaxed) {
            // Frees have not been counted so far.
            self.0.unswept.store(before, Relaxed);
        }
    }
}

// SAFETY: forwards to a source with no state.
unsafe impl UserAllocator for Blocks {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        Mapped
            .malloc(layout)
            .inspect(|_| self.count(0, layout.size()))
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        self.count(layout.size(), 0);
        // SAFETY: the same contract.
        unsafe { Mapped.free(block, layout) }
    }

    unsafe fn realloc(
        &mut self,
        block: NonNull<u8>,
        layout: Layout,
        new_size: usize,
    ) -> Option<NonNull<u8>> {
        // SAFETY: the same contract.
        unsafe { Mapped.realloc(block, layout, new_size) }
            .inspect(|_| self.count(layout.size(), new_size))
    }

    unsafe fn discard(&mut self, start: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the same contract.
        unsafe { Mapped.discard(start, bytes) }
    }

    /// Runs of many lengths can wait in a pool of two and a half times what is in use, or of 1 MiB.
    fn room_to_spare(&self, needed: usize, used: usize) -> usize {
        let most = (used.saturating_mul(5) / 2).max(1 << 20);
        most.min(self.0.allowed.load(Relaxed))
            .saturating_sub(needed)
    }

    fn may_fill_chunks(&self) -> bool {
        false
    }
}

/// It is `pub` only so that a sealed trait can name it.
#[allow(missing_debug_implementations)]
pub struct Memory {
    pub(super) pool: SingletonPool<Blocks>,
    gauges: Arc<Gauges>,
}

impl Memory {
    pub(super) fn new(config: PoolConfig, limit: usize) -> Result<Self, ConfigError> {
        let mut config = config.byte_limit(usize::MAX).chunk_limit(usize::MAX);
        if config.max_size == 0 {
            let block = (limit / 8).clamp(SMALLEST_BLOCK, LARGEST_BLOCK);
            config.max_size = block.div_ceil(config.requested_size);
        }
        let [limit_gauge, allowed, held, unswept] = [0; 4].map(AtomicUsize::new);
        let gauges = Arc::new(Gauges {
            limit: limit_gauge,
            allowed,
            held,
            unswept,
        });
        let pool = SingletonPool::try_with_allocator(config, Blocks(Arc::clone(&gauges)))?;
        let memory = Self { pool, gauges };
        memory.set_limit(limit);
        Ok(memory)
    }

    pub(super) fn set_limit(&self, limit: usize) {
        let gauges = &*self.gauges;
        gauges.limit.store(limit, Relaxed);
        let allowed = limit.saturating_add((limit / 8 * 3).max(SMALLEST_BLOCK));
        gauges.allowed.store(allowed, Relaxed);
        gauges.unswept.store(gauges.held.load(Relaxed), Relaxed);
    }

    /// Whether more could be resident than is allowed. If so, every call reports to `follow`.
    #[inline(always)]
    pub(super) fn holds_too_much(&self) -> bool {
        self.gauges.held.load(Relaxed) > self.gauges.allowed.load(Relaxed)
    }

    /// Counts `freed` bytes, and says whether it is time to `sweep`, now that the root has `used` in use.
    pub(super) fn follow(&self, freed: usize, used: usize) -> bool {
        let gauges = &*self.gauges;
        let unswept = gauges
            .unswept
            .fetch_add(freed, Relaxed)
            .saturating_add(freed);
        // Under a limit that has been lowered, what is in use can be too much by itself.
        let worthwhile = unswept >= (gauges.limit.load(Relaxed).max(used) / 8).max(SMALLEST_BLOCK);
        worthwhile && unswept.saturating_add(used) > gauges.allowed.load(Relaxed)
    }

    /// Gives the free pages back, and says how many bytes that was.
    pub(super) fn sweep(&self) -> usize {
        self.pool.with_all(|pool| {
            self.gauges.unswept.store(0, Relaxed);
            pool.with_source().trim_keeping_next_size()
        })
    }
}

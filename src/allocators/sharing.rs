//! When an allocator's pools return their empty blocks, so that other sizes can use the memory.
//!
//! Blocks never pass straight from pool to pool. They go back to the first level just before
//! something else asks it for memory: a pool that has to grow, or a request too large for any pool.
//! Large requests may be frequent, so they set this off only once enough has been freed to pay for it.

use super::retention::{Clock, Retention};

/// An allocator with less free memory than this shares none of it.
pub(super) const UNSHARED_BYTES: usize = 256 << 10;
/// A large request sets off a sharing only after this many bytes have been freed.
const FREED_BETWEEN_SHARINGS: usize = 64 << 10;

/// Who wants the memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// The pool with this number, which is about to grow.
    Pool(usize),
    LargeRequest,
}

/// When the next sharing is due, and how much the earlier ones moved.
pub(super) struct Schedule {
    bytes_until_due: usize,
    clock: Clock,
}

impl Schedule {
    pub(super) const START: Self = Self {
        bytes_until_due: FREED_BETWEEN_SHARINGS,
        clock: 0,
    };

    #[inline]
    pub(super) fn note_freed(&mut self, bytes: usize) {
        self.bytes_until_due = self.bytes_until_due.saturating_sub(bytes);
    }

    /// Whether a large request should call `Sharing::share` first.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        self.bytes_until_due == 0
    }
}

/// Up to `N` pools on one first level.
pub(super) trait Sharing<const N: usize> {
    fn schedule(&mut self) -> &mut Schedule;

    /// `None` if that pool does not exist yet.
    fn retention(&mut self, pool: usize) -> Option<&mut Retention>;

    /// The bytes of the pool's free chunks, or more. O(1).
    fn free_bytes(&self, pool: usize) -> usize;

    /// Returns the pool's empty blocks beyond `keep` bytes, and says how many bytes that was.
    fn release_beyond(&mut self, pool: usize, keep: usize, demand: Demand) -> Option<usize>;

    /// Has the pools return the empty blocks that they do not retain. O(N), plus the blocks returned
    /// and what was freed since the last time.
    #[inline(never)]
    fn share(&mut self, demand: Demand) {
        let free: [usize; N] = core::array::from_fn(|pool| self.free_bytes(pool));
        let worthwhile: bool = free.iter().sum::<usize>() >= UNSHARED_BYTES;
        let (mut losses, mut kept) = ([0; N], 0);
        for pool in 0..N {
            let keep: usize = self.retention(pool).map_or(0, |own| own.bytes());
            kept += keep.min(free[pool]);
            if worthwhile && free[pool] > keep && demand != Demand::Pool(pool) {
                losses[pool] = self.release_beyond(pool, keep, demand).unwrap_or(0);
            }
        }

        let lost: usize = losses.iter().sum();
        let schedule = self.schedule();
        // A sharing also walks past the empty blocks that are kept, so the frees pay for those too.
        schedule.bytes_until_due = FREED_BETWEEN_SHARINGS + kept / 16;
        schedule.clock += lost as Clock;
        let now: Clock = schedule.clock;
        for pool in (0..N).filter(|&pool| losses[pool] > 0) {
            if let Some(retention) = self.retention(pool) {
                retention.note_loss(losses[pool], lost, now);
            }
        }
    }

    /// The pool has no free chunk left.
    fn note_shortage(&mut self, pool: usize) {
        let now: Clock = self.schedule().clock;
        if let Some(retention) = self.retention(pool) {
            retention.note_shortage(now);
        }
    }

    /// The pool has grown by `bytes`. If that is new demand, the others retain so much less.
    fn note_growth(&mut self, pool: usize, bytes: usize) {
        if self
            .retention(pool)
            .is_some_and(|own| own.note_growth(bytes))
        {
            let others = (0..N).filter(|&other| other != pool);
            let earned = |other| Some(self.retention(other)?.earned());
            let all: usize = others.clone().filter_map(earned).sum();
            for other in others {
                if let Some(retention) = self.retention(other) {
                    retention.forfeit(bytes, all);
                }
            }
        }
    }
}

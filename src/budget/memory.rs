//! The ladder under a tree of budgets, and when its free pages go back to the system.
//!
//! The pools add blocks freely, so they may hold much more than the limit. What must follow the limit is the
//! part that is resident. So the pools count their *dirty* pages, those that they have handed out and not
//! discarded since, and these have an *allowance*. A request that would pass it first has the lists emptied, in
//! the hope of a place that is dirty already. If there is still too much, just that much is discarded.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::accounts::{Account, Usage};
use super::bands::{Bands, PAGE, RUNGS};
use crate::pool::Growth;
use crate::shared::{ForkLock, Ladder, Rungs, exit_has_ended_other_threads};
use crate::source::Mapped;
use crate::{ConfigError, Pool, PoolConfig};

/// What may be dirty beyond twice what handles hold, however high the limit.
const SPARE: usize = 32 << 20;
/// What may be dirty beyond a limit, however low.
const LEAST_SLACK: usize = 112 << 10;
const LEAST_STEP: usize = 16 << 10;

pub(super) type LockedRungs<'a> = Rungs<'a, Mapped, ForkLock, RUNGS>;

/// The bytes that may be dirty. It is short of the promised half again, to leave room for a `step` or a small reservation.
#[inline(always)]
fn allowance(usage: Usage) -> usize {
    let slack: usize = (usage.limit / 64 * 29).max(LEAST_SLACK);
    // Most reservations soon become buffers, which would fault the same pages in again.
    let set_aside: usize = usage.unspent.saturating_sub(usage.limit / 32);
    let by_limit: usize = (usage.limit.saturating_add(slack)).saturating_sub(set_aside);
    by_limit.min(usage.spent.saturating_mul(2).saturating_add(SPARE))
}

/// How far things must move for it to be worth closing the shards again.
fn step(allowance: usize) -> usize {
    (allowance / 64).max(LEAST_STEP)
}

fn dirty_bytes(pools: &[Pool<Mapped>; RUNGS]) -> usize {
    (pools.iter().map(|pool| pool.chunk_pool().dirty_bytes())).sum()
}

/// Takes first from the pool that has most to spare.
fn discard_down_to(pools: &mut [Pool<Mapped>; RUNGS], target: usize) {
    let mut excess: usize = dirty_bytes(pools).saturating_sub(target);
    let mut pools = pools.each_mut();
    pools.sort_unstable_by_key(|pool| {
        let dirty: usize = pool.chunk_pool().dirty_bytes();
        core::cmp::Reverse(dirty.saturating_sub(pool.stats().bytes_in_use))
    });
    for pool in pools {
        excess = excess.saturating_sub(pool.with_source().shed(excess));
    }
}

/// It is `pub` only so that a sealed trait can name it.
#[allow(missing_debug_implementations)]
pub struct Memory {
    pub(super) bands: Bands,
    /// Whether a value has had to stay on a rung above its own, so that its size does not tell where it is.
    pub(super) has_strays: AtomicBool,
    /// The pools' dirty bytes, as the last call that changed them left them.
    dirty: AtomicUsize,
    /// What may be dirty whatever the allowance, since pages with runs in use cannot go. Frees wear it down.
    pinned: AtomicUsize,
    /// While handles hold this much, and nothing is pinned or unspent, a free has nothing to look at.
    calm_from: AtomicUsize,
    pub(super) ladder: Ladder<Mapped, ForkLock, RUNGS>,
}

impl Memory {
    pub(super) fn new(config: PoolConfig) -> Result<Self, ConfigError> {
        Growth::new(config)?;
        let (bands, configs) = Bands::new(config)?;
        (configs.iter()).try_for_each(|&config| Growth::new(config).map(drop))?;
        Ok(Self {
            bands,
            has_strays: AtomicBool::new(false),
            dirty: AtomicUsize::new(0),
            pinned: AtomicUsize::new(0),
            calm_from: AtomicUsize::new(0),
            ladder: Ladder::planned(ForkLock::in_turn(), configs.map(|config| (config, Mapped))),
        })
    }

    /// Takes `length` chunks of `rung` under the lock. They are in `usage` already, unless they replace others.
    pub(super) fn take_locked(
        &self,
        rung: usize,
        length: usize,
        align: usize,
        usage: impl FnOnce() -> Usage,
    ) -> Option<NonNull<u8>> {
        self.ladder.with(|rungs| {
            let mut first = Self::insist(rungs, |rungs| rungs.take(rung, length, align));
            if self.count_dirty(rungs) {
                let allowance: usize = allowance(usage());
                if let Some(untouched) = first.filter(|_| self.exceeds(allowance)) {
                    // SAFETY: it has just been taken.
                    unsafe { rungs.pools()[rung].insert_run(untouched, length) };
                    rungs.gathered()[rung].settled();
                    first = rungs.take(rung, length, align);
                    self.shed(rungs, allowance, allowance);
                }
            }
            first.inspect(|_| rungs.tend_shard(rung, length, true))
        })
    }

    /// Makes `attempt`, and if the system refuses, makes it again once every rung has returned its empty blocks.
    pub(super) fn insist<R>(
        rungs: &mut LockedRungs<'_>,
        attempt: impl Fn(&mut LockedRungs<'_>) -> Option<R>,
    ) -> Option<R> {
        attempt(rungs).or_else(|| {
            (rungs.gathered().iter_mut()).for_each(|pool| _ = pool.release_memory());
            attempt(rungs)
        })
    }

    /// Brings `dirty` up to date, and says whether it has changed.
    pub(super) fn count_dirty(&self, rungs: &mut LockedRungs<'_>) -> bool {
        let dirty: usize = dirty_bytes(rungs.pools());
        let changed: bool = dirty != self.dirty.load(Relaxed);
        if changed {
            self.dirty.store(dirty, Relaxed);
            (self.calm_from).store(dirty.saturating_sub(SPARE).div_ceil(2), Relaxed);
        }
        changed
    }

    #[inline]
    fn exceeds(&self, allowance: usize) -> bool {
        self.dirty.load(Relaxed) > allowance.max(self.pinned.load(Relaxed))
    }

    /// Whether a free that has left this `usage` needs no `follow`.
    #[inline(always)]
    pub(super) fn is_calm(&self, usage: Usage) -> bool {
        usage.spent >= self.calm_from.load(Relaxed)
            && usage.unspent | self.pinned.load(Relaxed) == 0
    }

    /// Discards free pages until only `target` bytes are dirty, and notes what is pinned above the `allowance`.
    #[cold]
    fn shed(&self, rungs: &mut LockedRungs<'_>, allowance: usize, target: usize) {
        loop {
            discard_down_to(rungs.gathered(), target);
            self.count_dirty(rungs);
            let pinned = Some(self.dirty.load(Relaxed)).filter(|&dirty| dirty > allowance);
            (self.pinned).store(pinned.map_or(0, |dirty| dirty + step(allowance)), Relaxed);
            // A free that found the lock busy either sees that store, or is seen here. No run is taken
            // meanwhile, so the frees come to an end.
            if pinned.is_none() || !rungs.free_latecomers() {
                break;
            }
        }
    }

    /// Gives all the free pages back, and says how many bytes that was.
    pub(super) fn trim(&self) -> usize {
        self.ladder.with(|rungs| {
            let trimmed: usize = rungs.gathered().iter_mut().map(Pool::trim).sum();
            self.count_dirty(rungs);
            self.pinned.fetch_min(self.dirty.load(Relaxed), Relaxed);
            trimmed
        })
    }
}

impl Account<Memory> {
    /// Follows a call that has `freed` up to so many bytes, or has moved the allowance or the dirty bytes.
    #[inline(never)]
    pub(super) fn follow(&self, freed: usize) {
        // The run may have been the last in use on the pages at its two ends.
        let unpinned: usize = freed.saturating_add(2 * PAGE);
        let wear_down = |pinned: usize| (pinned > 0).then(|| pinned.saturating_sub(unpinned));
        let _ = (self.memory().pinned).fetch_update(Relaxed, Relaxed, wear_down);
        self.make_way();
    }

    /// Follows a call that has lowered the allowance.
    #[inline]
    pub(super) fn make_way(&self) {
        if self.memory().exceeds(allowance(self.usage())) && !exit_has_ended_other_threads() {
            self.enforce_allowance();
        }
    }

    /// Looks afresh, under the lock, at what may be dirty and at what is pinned.
    pub(super) fn enforce_allowance(&self) {
        let memory: &Memory = self.memory();
        memory.ladder.with(|rungs| {
            let allowance: usize = allowance(self.usage());
            match memory.dirty.load(Relaxed) > allowance {
                // The allowance is falling, and the next free should not have to come back here.
                true => memory.shed(rungs, allowance, allowance.saturating_sub(step(allowance))),
                false => memory.pinned.store(0, Relaxed),
            }
        });
    }
}

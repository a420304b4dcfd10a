//! A few free runs for each thread of a busy pool, so that most calls need no lock.
//!
//! ```text
//!                        table                shard
//!  thread's number ──▶  ┌──────┐     ┌──────────────────────┐
//!                     1 │  ●───┼────▶│ gate: open or closed │
//!                     2 │  /   │     │ length 1: ▢ ─▶ ▢     │
//!                     3 │  ●   │     │ length 2: ▢▢ ─▶ ▢▢   │
//!                       └──────┘     └──────────────────────┘
//! ```
//!
//! A thread drops a buffer of two chunks. It finds its shard by its number, passes the gate and links
//! the run into the list for 2, where its next such buffer will come from. Only when a list is empty or
//! the shard is full does it take the pool's lock, and then whole lists change hands.
//!
//! To the pool a run in a shard is in use. So a call that needs the whole truth, such as `stats` or a
//! request that would otherwise add a block or fail, first *closes* the shards and empties them, even
//! those of idle threads. Each thread opens its own again later, under the lock.
//!
//! The shards belong to the pool and the numbers to the threads, so either may end first. A thread
//! that gets the number of one that has gone finds that one's shards as they were left.

mod barrier;
mod caches;
mod gate;
mod pacing;
mod thread_number;

use core::any::type_name;
use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use super::{DefaultLock, Lock, exit_has_ended_other_threads, is_alone_after_fork};
use crate::fault::CHECKED;
use crate::support::SideTable;
use crate::{Pool, UserAllocator};
use caches::ThreadCache;
use gate::{Closing, Gate, Opening, close_gates};
use pacing::Pacing;
#[cfg(all(segpool_fork, not(miri)))]
pub(super) use thread_number::lose_other_threads;

/// What these take about as long as, in runs settled: a look through a shard's lists, and stopping
/// the other threads.
const EMPTYING_COST: usize = 16;
const BARRIER_COST: usize = 32;

#[repr(C, align(128))]
struct Shard<const RUNGS: usize> {
    gate: Gate,
    /// Invariant: its owner reaches them inside `gate` or under the lock, and any other thread only
    /// under the lock while `gate` is closed and has been found empty. Each is for the pool of its rung.
    caches: UnsafeCell<[ThreadCache; RUNGS]>,
}

/// The shard of each thread number. There is none for 0. Invariant: each is null, or from
/// `SideTable::into_raw` and ours.
type Table<const RUNGS: usize> = [AtomicPtr<Shard<RUNGS>>; thread_number::COUNT];

/// The shards of one ladder.
///
/// The calls that take pools are `unsafe`. They must be this ladder's every time, and so its lock is held.
pub(super) struct Shards<const RUNGS: usize> {
    /// Invariant: null, or from `SideTable::into_raw` and ours.
    table: AtomicPtr<Table<RUNGS>>,
    /// Invariant: 0, or once there is a table a number that no other ladder has had. A thread that has
    /// a shard has seen it, by way of the lock.
    name: AtomicUsize,
    /// No shard with this number or a higher one has runs or is open. It is used under the lock.
    open_below: AtomicU32,
    pacing: Pacing,
}

/// The next `name`.
static NAMED: AtomicUsize = AtomicUsize::new(1);

/// Whether a pool behind the lock `L` has shards. Checked builds have none, so that they see every
/// free. Other locks are chosen for a reason, such as to have no threads or to see every call.
#[inline(always)]
pub(super) fn are_for<L: Lock>() -> bool {
    // Shards would be right behind any lock, so it does no harm that names need not be unique.
    !CHECKED && (L::HAS_SHARDS || type_name::<L>() == type_name::<DefaultLock>())
}

/// Whether another thread, which has this `number`, will never run again.
fn has_vanished(number: usize) -> bool {
    thread_number::is_lost(number) || is_alone_after_fork() || exit_has_ended_other_threads()
}

impl<const RUNGS: usize> Shards<RUNGS> {
    pub(super) const fn new() -> Self {
        Self {
            table: AtomicPtr::new(ptr::null_mut()),
            name: AtomicUsize::new(0),
            open_below: AtomicU32::new(0),
            pacing: Pacing::new(),
        }
    }

    #[inline(always)]
    fn table(&self) -> Option<&Table<RUNGS>> {
        // SAFETY: the invariant on `table`.
        unsafe { self.table.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn shard(&self, number: usize) -> Option<&Shard<RUNGS>> {
        // SAFETY: the invariant on `Table`.
        unsafe { self.table()?[number].load(Acquire).as_ref() }
    }

    /// This thread's shard. The way through the table is three loads, each waiting for the last, so the
    /// thread remembers where it led.
    #[inline(always)]
    fn own(&self) -> Option<&Shard<RUNGS>> {
        let name = self.name.load(Relaxed);
        if let Some(shard) = thread_number::recall(name) {
            // SAFETY: no other pool has had this name, so it is the shard that is remembered below. The
            // thread forgets it before it gives up its number.
            return Some(unsafe { shard.cast().as_ref() });
        }
        self.table().and_then(|_| self.look_up_own(name))
    }

    /// A thread that has no number gets one, and the barrier is set up. Both may call the system, so they come before
    /// the lock.
    #[cold]
    #[inline(never)]
    fn look_up_own(&self, name: usize) -> Option<&Shard<RUNGS>> {
        if thread_number::get() == 0 {
            barrier::prepare();
            thread_number::claim();
        }
        let shard: &Shard<RUNGS> = self.shard(thread_number::get())?;
        thread_number::remember(name, NonNull::from(shard).cast());
        Some(shard)
    }

    /// Runs `action` on this thread's cache for `rung`, if its shard is open. It takes no lock.
    #[inline(always)]
    fn with_own<R>(
        &self,
        rung: usize,
        action: impl FnOnce(&mut ThreadCache) -> Option<R>,
    ) -> Option<R> {
        let shard = self.own()?;
        // SAFETY: the invariant on `caches`: this is its owner, inside the gate.
        (shard.gate).pass(|| action(unsafe { &mut *shard.caches.get() }.get_mut(rung)?))
    }

    /// Takes `length` chunks at a multiple of `align`, if this thread has them ready.
    #[inline(always)]
    pub(super) fn take(&self, rung: usize, length: usize, align: usize) -> Option<NonNull<u8>> {
        self.with_own(rung, |cache| cache.pop(length, align))
    }

    /// Keeps a run for this thread, and says whether it could.
    ///
    /// # Safety
    /// It is `length` chunks of that rung that are in use, and if this succeeds are not used again.
    #[inline(always)]
    pub(super) unsafe fn give(&self, rung: usize, first: NonNull<u8>, length: usize) -> bool {
        // SAFETY: the same contract.
        self.with_own(rung, |cache| unsafe { cache.push(first, length) })
            .is_some()
    }

    /// Lets the shards open again at once, as if their last closing had paid.
    pub(super) fn end_pause(&self) {
        self.pacing.note_closed(true);
    }

    /// Whether the pools have every free chunk themselves.
    #[inline(always)]
    pub(super) fn are_closed(&self) -> bool {
        self.open_below.load(Relaxed) == 0
    }

    /// Follows a locked call for a run of `length`, which this thread's shard could not serve. If it is
    /// time, this opens the shard and refills that list or makes room.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(super) unsafe fn tend(
        &self,
        pools: &mut [Pool<impl UserAllocator>; RUNGS],
        rung: usize,
        length: usize,
        taking: bool,
    ) {
        if !self.pacing.allows_opening() || length > caches::LONGEST {
            return;
        }
        if let Some(shard) = self.open(thread_number::get(), pools) {
            // SAFETY: the invariant on `caches`: this is its owner, under the lock.
            let cache = &mut unsafe { &mut *shard.caches.get() }[rung];
            match taking {
                // SAFETY: the invariant on `caches`, and the caller's promise.
                true => unsafe { cache.refill(length, &mut pools[rung]) },
                // SAFETY: the invariant on `caches`, and the caller's promise.
                false => unsafe { cache.spill(&mut pools[rung]) },
            }
        }
    }

    /// Opens the shard of this thread, which has that `number`. With 0 it only makes the table, and a thread that
    /// finds a table gets a number.
    #[inline]
    fn open(
        &self,
        number: usize,
        pools: &[Pool<impl UserAllocator>; RUNGS],
    ) -> Option<&Shard<RUNGS>> {
        let Some(shard) = self.shard(number).or_else(|| self.add_shard(number, pools)) else {
            if number > 0 || self.table().is_none() {
                self.pacing.postpone();
            }
            return None;
        };
        shard.gate.open(match barrier::is_available() {
            true => Opening::Unfenced,
            false => Opening::Fenced,
        });
        // Every thread reads the line that this lies in, so it is written only to change it.
        if self.open_below.load(Relaxed) <= number as u32 {
            self.open_below.store(number as u32 + 1, Relaxed);
        }
        Some(shard)
    }

    /// `None` if there is no memory, or if the source is fixed and so promises to call no heap.
    #[cold]
    fn add_shard(
        &self,
        number: usize,
        pools: &[Pool<impl UserAllocator>; RUNGS],
    ) -> Option<&Shard<RUNGS>> {
        if self.table().is_none() && pools[0].allocator().fixed_room().is_none() {
            let name = NAMED.fetch_update(Relaxed, Relaxed, |name| name.checked_add(1));
            self.name.store(name.ok()?, Relaxed);
            // SAFETY: zeros are null pointers.
            let table: SideTable<Table<RUNGS>> = unsafe { SideTable::zeroed() }?;
            self.table.store(table.into_raw(), Release);
        }
        let slot = self.table()?.get(number).filter(|_| number > 0)?;
        let shard = SideTable::new(Shard {
            gate: Gate::default(),
            caches: pools.each_ref().map(ThreadCache::new).into(),
        })?;
        slot.store(shard.into_raw(), Release);
        self.shard(number)
    }

    /// Closes every shard, and gives its runs back. If `gate` has to leave one to its owner, its runs stay in
    /// use, and `are_closed` says no.
    ///
    /// # Safety
    /// See the type.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn close(&self, pools: &mut [Pool<impl UserAllocator>; RUNGS]) {
        let gates = (1..self.open_below.load(Relaxed) as usize)
            .filter_map(|number| Some((number, &self.shard(number)?.gate)));
        let (mut cost, mut served): (usize, usize) = (0, 0);
        let empty = |number: usize| {
            let Some(shard) = self.shard(number) else {
                return;
            };
            // SAFETY: the invariant on `caches`: the gate is closed and has been found empty.
            let caches = unsafe { &mut *shard.caches.get() };
            for (cache, pool) in caches.iter_mut().zip(&mut *pools) {
                // SAFETY: the invariant on `caches`, and the caller's promise.
                let (runs, requests) = unsafe { cache.empty(pool) };
                (cost, served) = (cost + runs, served.saturating_add(requests));
            }
            cost += EMPTYING_COST;
        };
        let closing: Closing = close_gates(gates, thread_number::get(), has_vanished, empty);
        if closing.is_complete {
            self.open_below.store(0, Relaxed);
        }
        // Otherwise a shard that is left for ever would keep the others from opening.
        if cost > 0 {
            // The first thread to come back would otherwise get the lists of all, and the others would need more.
            pools.iter_mut().for_each(|pool| _ = pool.settled());
            cost += usize::from(closing.used_barrier) * BARRIER_COST;
            // A request that a shard serves saves about as much as settling a run costs.
            self.pacing.note_closed(served >= cost);
        }
    }
}

impl<const RUNGS: usize> Drop for Shards<RUNGS> {
    fn drop(&mut self) {
        // SAFETY: the invariant on `table`, which is not used again.
        let Some(mut table) = (unsafe { SideTable::from_raw(*self.table.get_mut()) }) else {
            return;
        };
        for shard in table.iter_mut() {
            // SAFETY: the invariant on `Table`. The runs go with the pools' blocks.
            drop(unsafe { SideTable::from_raw(*shard.get_mut()) });
        }
    }
}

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
//! the run into the bin for 2, where its next such buffer will come from. Only when a bin is empty or
//! full does it take the pool's lock, and then it moves a batch.
//!
//! To the pool a run in a shard is in use. So a call that needs the whole truth, such as `stats` or a
//! request that would otherwise add a block or fail, first *closes* the shards and empties them, even
//! those of idle threads. Each thread opens its own again later, under the lock.
//!
//! The shards belong to the pool and the numbers to the threads, so either may end first. A thread
//! that gets the number of one that has gone finds that one's shards as they were left.

mod barrier;
mod bins;
mod consumed;
mod gate;
mod handover;
mod pacing;
mod thread_number;

use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{self, AtomicPtr, AtomicU32, AtomicUsize};

use super::DefaultLock;
use crate::fault::CHECKED;
use crate::support::SideTable;
use crate::{Pool, UserAllocator};
use bins::Bins;
use gate::{Gate, Opening};
use handover::Handover;
use pacing::Pacing;

/// What these take about as long as, in runs given back: a look through a shard's bins, and stopping
/// the other threads.
const EMPTYING_COST: u32 = 16;
const BARRIER_COST: u32 = 256;

#[repr(align(128))]
struct Shard {
    gate: Gate,
    /// Invariant: its owner reaches it inside `gate` or under the pool's lock, and any other thread only
    /// under that lock while `gate` is closed and has been found empty. Its runs are the pool's.
    bins: UnsafeCell<Bins>,
}

/// The shard of each thread number. There is none for 0.
struct Table {
    /// Invariant: null, or from `SideTable::into_raw` and ours.
    shards: [AtomicPtr<Shard>; thread_number::COUNT],
    /// Invariant: it is reached only under the pool's lock. Its runs are the pool's, and while it has
    /// any the shards do not count as closed.
    handover: UnsafeCell<Handover>,
}

/// The shards of one pool.
///
/// The calls that take a `Pool` are `unsafe`. It must be this one pool every time, and so its lock is
/// held.
pub(super) struct Shards {
    /// Invariant: null, or from `SideTable::into_raw` and ours.
    table: AtomicPtr<Table>,
    /// Invariant: 0, or once there is a table a number that no other pool has had. A thread that has
    /// a shard has seen it, by way of the lock.
    name: AtomicUsize,
    /// No shard with this number or a higher one has runs or is open. It is used under the lock.
    open_below: AtomicU32,
    pacing: Pacing,
}

/// Whether a pool behind the lock `L` has shards. Checked builds have none, so that they see every
/// free. Other locks are chosen for a reason, such as to have no threads or to see every call.
#[inline(always)]
pub(super) fn are_for<L>() -> bool {
    // Shards would be right behind any lock, so it does no harm that names need not be unique.
    !CHECKED && core::any::type_name::<L>() == core::any::type_name::<DefaultLock>()
}

/// Gives this thread a number, and sets the barrier up. Both may call the system, so no lock is held.
#[cold]
pub(super) fn enrol_this_thread() {
    barrier::prepare();
    thread_number::claim();
}

impl Shards {
    pub(super) const fn new() -> Self {
        Self {
            table: AtomicPtr::new(ptr::null_mut()),
            name: AtomicUsize::new(0),
            open_below: AtomicU32::new(0),
            pacing: Pacing::new(),
        }
    }

    #[inline(always)]
    fn table(&self) -> Option<&Table> {
        // SAFETY: the invariant on `table`.
        unsafe { self.table.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn shard(&self, number: usize) -> Option<&Shard> {
        // SAFETY: the invariant on `shards`.
        unsafe { self.table()?.shards[number].load(Acquire).as_ref() }
    }

    /// This thread's shard. The way through the table is three loads, each waiting for the last, so the
    /// thread remembers where it led.
    #[inline(always)]
    fn own(&self) -> Option<&Shard> {
        let name = self.name.load(Relaxed);
        if let Some(shard) = thread_number::recall(name) {
            // SAFETY: no other pool has had this name, so it is the shard that is remembered below. The
            // thread forgets it before it gives up its number.
            return Some(unsafe { shard.cast().as_ref() });
        }
        let shard = self.shard(thread_number::get())?;
        thread_number::remember(name, NonNull::from(shard).cast());
        Some(shard)
    }

    /// Runs `action` on this thread's bins, if they are open. It takes no lock.
    #[inline(always)]
    fn with_own<R>(&self, action: impl FnOnce(&mut Bins) -> Option<R>) -> Option<R> {
        let shard = self.own()?;
        // SAFETY: the invariant on `bins`: this is its owner, inside the gate.
        shard
            .gate
            .pass(|| action(unsafe { &mut *shard.bins.get() }))
    }

    /// Takes `length` chunks, `stride` apart, at a multiple of `align`, if this thread has them ready.
    #[inline(always)]
    pub(super) fn take(&self, length: usize, stride: usize, align: usize) -> Option<NonNull<u8>> {
        self.with_own(|bins| bins.pop(length, stride, align))
    }

    /// Keeps a run for this thread, and says whether it could.
    ///
    /// # Safety
    /// It is `length` chunks of the pool that are in use, and if this succeeds are not used again.
    #[inline(always)]
    pub(super) unsafe fn give(&self, first: NonNull<u8>, length: usize, stride: usize) -> bool {
        // SAFETY: the same contract.
        self.with_own(|bins| unsafe { bins.push(first, length, stride) })
            .is_some()
    }

    /// Like `give`, for the front of a stream buffer, if it follows the last such run.
    ///
    /// # Safety
    /// As for `give`.
    #[inline(always)]
    pub(super) unsafe fn give_front(&self, first: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the same contract.
        self.with_own(|bins| unsafe { bins.consumed.join(first, bytes) })
            .is_some()
    }

    /// Gives the pool what this thread has consumed of stream buffers.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn return_consumed(&self, pool: &mut Pool<impl UserAllocator>) {
        if let Some(shard) = self.shard(thread_number::get()) {
            // SAFETY: the invariant on `bins`: this is its owner, under the lock.
            let bins = unsafe { &mut *shard.bins.get() };
            // SAFETY: the invariant on `bins`.
            unsafe { bins.consumed.return_to(pool) };
        }
    }

    /// Whether the pool has every free chunk itself.
    #[inline(always)]
    pub(super) fn are_closed(&self) -> bool {
        self.open_below.load(Relaxed) == 0
    }

    /// Follows a locked call for a run of `length`, which this thread's shard could not serve. If it is
    /// time, this opens the shard and refills that bin or makes room. Returns whether the thread must
    /// `enrol_this_thread` first.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(super) unsafe fn tend(
        &self,
        pool: &mut Pool<impl UserAllocator>,
        length: usize,
        taking: bool,
    ) -> bool {
        if self.pacing.allows_opening() && length <= bins::LONGEST {
            if thread_number::get() == 0 {
                return true;
            }
            // SAFETY: the same contract, and it has a number.
            unsafe { self.open_and_balance(pool, length, taking) };
        }
        false
    }

    /// # Safety
    /// See the type. This thread has a number.
    #[inline(never)]
    unsafe fn open_and_balance(
        &self,
        pool: &mut Pool<impl UserAllocator>,
        length: usize,
        taking: bool,
    ) {
        let number = thread_number::get();
        let Some(shard) = self
            .shard(number)
            .or_else(|| self.add_shard(number, pool.allocator()))
        else {
            return self.pacing.postpone();
        };
        shard.gate.open(match barrier::is_available() {
            true => Opening::Unfenced,
            false => Opening::Fenced,
        });
        let open_below = self.open_below.load(Relaxed).max(number as u32 + 1);
        self.open_below.store(open_below, Relaxed);
        // SAFETY: the invariant on `bins`: this is its owner, under the lock.
        let bins = unsafe { &mut *shard.bins.get() };
        let stride = pool.alloc_size();
        // SAFETY: the same contract.
        let Some(handover) = (unsafe { self.handover(pool) }) else {
            return;
        };
        if taking {
            bins.refill(length, pool);
            bins.take_over(handover, stride);
        } else {
            bins.spill(stride, |first, length| {
                // SAFETY: the invariant on `bins`, which no longer has the run.
                if !unsafe { handover.push(first, length as u8, stride) } {
                    // SAFETY: likewise.
                    unsafe { pool.give_surplus(first, length) };
                }
            });
        }
    }

    /// # Safety
    /// See the type. The result is the only one in use, and only until the lock is released.
    #[expect(clippy::mut_from_ref, reason = "the pool's lock guards it")]
    unsafe fn handover(&self, _locked: &mut Pool<impl UserAllocator>) -> Option<&mut Handover> {
        // SAFETY: the invariant on `handover`, and the caller's promise.
        Some(unsafe { &mut *self.table()?.handover.get() })
    }

    /// Gives the pool the runs of `shard`, and any that are being handed over.
    ///
    /// # Safety
    /// See the type. The invariant on `bins` lets this thread reach them.
    #[expect(clippy::mut_from_ref, reason = "the caller has the right to the bins")]
    unsafe fn empty<'s>(
        &self,
        shard: &'s Shard,
        pool: &mut Pool<impl UserAllocator>,
    ) -> &'s mut Bins {
        let stride = pool.alloc_size();
        // SAFETY: the caller's promise.
        let bins = unsafe { &mut *shard.bins.get() };
        // SAFETY: likewise.
        let mut handover = unsafe { self.handover(pool) };
        // SAFETY: the invariant on `bins`.
        unsafe { bins.consumed.return_to(pool) };
        let mut runs = EMPTYING_COST;
        let mut give = |first, length| {
            // SAFETY: the invariants on `bins` and `handover`, which no longer have the run.
            unsafe { pool.give_surplus(first, length) };
            runs += 1;
        };
        bins.empty(stride, &mut give);
        while let Some((first, length)) = handover.as_mut().and_then(|handover| handover.pop()) {
            give(first, length);
        }
        self.pacing.note_cost(runs);
        bins
    }

    /// `None` if there is no memory, or if the pool's `source` is fixed and so promises to call no heap.
    #[cold]
    fn add_shard(&self, number: usize, source: &impl UserAllocator) -> Option<&Shard> {
        if self.table().is_none() && source.fixed_room().is_none() {
            static NAMED: AtomicUsize = AtomicUsize::new(1);
            let name = NAMED.fetch_update(Relaxed, Relaxed, |name| name.checked_add(1));
            self.name.store(name.ok()?, Relaxed);
            // SAFETY: zeros are null pointers.
            self.table
                .store(unsafe { SideTable::<Table>::zeroed() }?.into_raw(), Release);
        }
        let slot = &self.table()?.shards[number];
        // SAFETY: zeros are a closed gate and empty bins.
        let mut shard: SideTable<Shard> = unsafe { SideTable::zeroed() }?;
        shard.bins.get_mut().filled = source.may_fill_chunks();
        slot.store(shard.into_raw(), Release);
        self.shard(number)
    }

    /// Gives this thread's runs back, which stops no other thread. Says whether it has a shard.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn empty_own(&self, pool: &mut Pool<impl UserAllocator>) -> bool {
        let own = self.shard(thread_number::get());
        // SAFETY: the same contract; this is its owner.
        own.map(|shard| unsafe { self.empty(shard, pool) })
            .is_some()
    }

    /// Follows a request that only emptying a shard could serve.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn note_shortage(
        &self,
        pool: &mut Pool<impl UserAllocator>,
        adds_blocks: bool,
    ) {
        if self.pacing.note_shortage(self.are_closed()) {
            // SAFETY: the same contract. Closing also weighs whether they have paid.
            unsafe { self.close(pool) };
            if adds_blocks {
                self.pacing
                    .add_headroom(pool.chunk_pool().capacity(), |spare| {
                        pool.add_room_to_spare(spare)
                    });
            }
        }
    }

    /// Closes every shard, and gives its runs back.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(super) unsafe fn close(&self, pool: &mut Pool<impl UserAllocator>) {
        if !self.are_closed() {
            // SAFETY: the same contract.
            unsafe { self.close_open_ones(pool) }
        }
    }

    /// # Safety
    /// See the type.
    #[cold]
    #[inline(never)]
    unsafe fn close_open_ones(&self, pool: &mut Pool<impl UserAllocator>) {
        let own = thread_number::get();
        let open = (1..self.open_below.swap(0, Relaxed) as usize).filter_map(|number| {
            let shard = self.shard(number)?;
            Some((number, shard, shard.gate.opening()?))
        });
        let mut unfenced_others = false;
        for (number, shard, opening) in open.clone() {
            shard.gate.shut();
            unfenced_others |= number != own && opening == Opening::Unfenced;
        }
        atomic::fence(atomic::Ordering::SeqCst);
        if unfenced_others {
            barrier::fence_every_thread();
            self.pacing.note_cost(BARRIER_COST);
        }

        let mut served = 0usize;
        for (_, shard, _) in open {
            shard.gate.wait_until_empty();
            // SAFETY: the same contract; the gate is closed and has been found empty.
            let bins = unsafe { self.empty(shard, pool) };
            served = served.saturating_add(bins.take_served() as usize);
        }
        self.pacing.note_closed(served);
    }
}

impl Drop for Shards {
    fn drop(&mut self) {
        // SAFETY: the invariant on `table`, which is not used again.
        let Some(mut table) = (unsafe { SideTable::from_raw(*self.table.get_mut()) }) else {
            return;
        };
        for shard in &mut table.shards {
            // SAFETY: the invariant on `shards`. The runs go with the pool's blocks.
            drop(unsafe { SideTable::from_raw(*shard.get_mut()) });
        }
    }
}

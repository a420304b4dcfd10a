//! One thread's free list for one class, and how large it may get.
//!
//! No one size suits every thread, so a bin watches what it trades with the depot.
//!
//! | The thread | The bin sees | It then |
//! |---|---|---|
//! | Takes and frees the same nodes over and over | A refill after an overflow | Raises its limit by what overflowed, so that next time they all fit |
//! | Builds something large | Many refills in a row: it is *streaming* | Fetches larger batches, and has the next one prefetched |
//! | Only frees, as a consumer does | Overflows and no refill | Raises its limit slowly, to take the lock less often |
//! | Frees a lot in random order | 1 MiB of overflows in a row (it is *draining*), with few neighbours among them (they are *scattered*) | Halves its limit, since each node that it keeps would keep a page and a block from going back |

use core::cell::{Cell, UnsafeCell};
use core::ops::RangeInclusive;
use core::ptr::NonNull;

use crate::SimpleSegregatedStorage;
use crate::storage::{Links, shadow};

/// The highest limit.
const MOST_BYTES: usize = 64 << 10;
/// The first limit is one allocation and this much.
const FIRST_BYTES: usize = 128;
/// An overflow raises the limit by one byte for this many that it gives back.
const FREED_FOR_GROWTH: usize = 256;
/// A bin that gives back this much with no refill between is draining.
const DRAINING_BYTES: usize = 1 << 20;
/// Halving stops at a limit of about this many allocations.
const FEWEST_SCATTERED: usize = 96;
/// After a batch that was scattered, so many more are taken to be, and are not searched for rows.
const SCATTERED_TURNS: u8 = 15;

/// What a refill fetches for a bin that is still small.
const FIRST_BATCH_BYTES: usize = 1 << 10;
/// What it fetches otherwise: a quarter of the refills in a row so far, within these bounds.
const BATCH_BYTES: RangeInclusive<usize> = 4 << 10..=16 << 10;

/// In this order, the two fields that every call uses share a cache line.
#[repr(C)]
pub(in crate::allocators) struct Bin {
    /// Invariant: has only allocations of this bin's class, which the depot counts as in use. It is
    /// borrowed only for one call of its own.
    free: UnsafeCell<SimpleSegregatedStorage>,
    /// How many more allocations it may take.
    room: Cell<usize>,
    /// `room` plus the length of `free`. Counting this way leaves each call one counter to change.
    lent: Cell<usize>,
    /// The most bytes that frees may fill it to. A refill may pass it.
    limit: Cell<usize>,
    /// The bytes that have overflowed since the last refill, up to `DRAINING_BYTES`.
    spilled: Cell<u32>,
    /// The bytes that refills have fetched since the last overflow, up to `MOST_BYTES`.
    fetched: Cell<u32>,
    /// Counts down from `SCATTERED_TURNS`.
    scattered: Cell<u8>,
}

impl Bin {
    pub(super) const fn new(size: usize) -> Self {
        Self {
            free: UnsafeCell::new(SimpleSegregatedStorage::with_links(size, Links::Guarded)),
            room: Cell::new(0),
            lent: Cell::new(0),
            limit: Cell::new(FIRST_BYTES + size),
            spilled: Cell::new(0),
            fetched: Cell::new(0),
            scattered: Cell::new(0),
        }
    }

    #[inline(always)]
    fn with_list<R>(&self, action: impl FnOnce(&mut SimpleSegregatedStorage) -> R) -> R {
        // SAFETY: the invariant on `free`.
        action(unsafe { &mut *self.free.get() })
    }

    /// The size of its class.
    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.with_list(|list| list.alloc_size())
    }

    pub(super) fn first(&self) -> Option<NonNull<u8>> {
        self.with_list(|list| list.first())
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        (self.lent.get() - self.room.get()) * self.size()
    }

    /// How many more allocations it can take.
    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        self.room.get()
    }

    /// The bytes that frees may still add, if it is lent them.
    #[inline(always)]
    pub(super) fn bytes_to_limit(&self) -> usize {
        self.limit.get().saturating_sub(self.bytes())
    }

    #[inline(always)]
    pub(super) fn is_at_limit(&self) -> bool {
        self.bytes_to_limit() < self.size()
    }

    #[inline(always)]
    pub(super) fn add_room(&self, count: usize) {
        self.lent.set(self.lent.get() + count);
        self.room.set(self.room.get() + count);
    }

    /// Gives up its room, and returns how many bytes that was.
    #[inline(always)]
    pub(super) fn take_room(&self) -> usize {
        self.lent.set(self.lent.get() - self.room.get());
        self.room.take() * self.size()
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<NonNull<u8>> {
        let start = self.with_list(SimpleSegregatedStorage::malloc)?;
        self.room.set(self.room.get() + 1);
        shadow::reveal_unwritten(start, self.size());
        Some(start)
    }

    /// # Safety
    /// `first` starts `count` allocations of its class in a row, which are not used again, and it
    /// has room for them.
    #[inline(always)]
    pub(super) unsafe fn push(&self, first: NonNull<u8>, count: usize) {
        self.room.set(self.room.get() - count);
        shadow::hide(first, count * self.size());
        match count {
            // SAFETY: the caller's promise upholds the invariant on `free`.
            1 => self.with_list(|list| unsafe { list.free(first) }),
            // SAFETY: as above.
            _ => self.with_list(|list| unsafe { list.free_n(first, count) }),
        }
    }

    pub(super) fn raise_limit_fully(&self) {
        self.limit.set(MOST_BYTES);
    }

    fn raise_limit(&self, bytes: usize) {
        self.limit.set((self.limit.get() + bytes).min(MOST_BYTES));
    }

    /// Notes that it has run empty, and returns the bytes to fetch.
    pub(super) fn plan_refill(&self) -> usize {
        self.raise_limit(self.spilled.take() as usize);
        let fetched = self.fetched.get() as usize;
        let bytes = match fetched.max(self.limit.get()) < FIRST_BATCH_BYTES {
            true => FIRST_BATCH_BYTES,
            false => (fetched / 4).clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end()),
        };
        self.fetched.set((fetched + bytes).min(MOST_BYTES) as u32);
        bytes
    }

    /// Notes that it has reached its limit, and returns the bytes to give back.
    pub(super) fn plan_overflow(&self) -> usize {
        let half = self.limit.get() / 2;
        let bytes = self.bytes().saturating_sub(half);
        let spilled = self.spilled.get() as usize + bytes;
        self.spilled.set(spilled.min(DRAINING_BYTES) as u32);
        self.fetched.set(0);
        if self.is_draining() && self.scattered.get() > 0 && half >= FEWEST_SCATTERED * self.size()
        {
            self.limit.set(half);
            return self.bytes().saturating_sub(half / 2);
        }
        self.raise_limit(1 + bytes / FREED_FOR_GROWTH);
        bytes
    }

    /// Whether the thread has long only taken from it. What it hands out is then in address order, and
    /// not yet in the processor's cache.
    pub(super) fn is_streaming(&self) -> bool {
        self.fetched.get() as usize == MOST_BYTES
    }

    /// Whether the thread has long only freed to it.
    pub(super) fn is_draining(&self) -> bool {
        self.spilled.get() as usize == DRAINING_BYTES
    }

    /// Whether it is worth looking for rows in the batch that it is giving back. Each call is one turn.
    pub(super) fn expects_rows(&self) -> bool {
        self.scattered
            .replace(self.scattered.get().saturating_sub(1))
            == 0
    }

    pub(super) fn note_scattered(&self) {
        self.scattered.set(SCATTERED_TURNS);
    }
}

//! One thread's free list for one class, and how large it may get.
//!
//! A bin that starts small grows by whatever it gave back and then had to fetch again, and slowly
//! while it is only freed to. One that long takes in only scattered allocations shrinks, since each
//! of them would keep a page and a block from going back.

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;

use crate::SimpleSegregatedStorage;
use crate::storage::{Links, shadow};

pub(super) const MOST_BYTES: usize = 64 << 10;
/// What a small bin may hold beyond one allocation.
const FIRST_BYTES: usize = 128;
/// A bin that is only freed to grows by one byte for this many.
const FREED_FOR_GROWTH: usize = 256;
const DRAINING_BYTES: usize = 1 << 20;
/// How far scattered allocations shrink it, counted in them.
const FEWEST_SCATTERED: usize = 128;
/// For how many turns it counts as scattered, once it has been found so.
const SCATTERED_TURNS: u8 = 15;

/// What a refill fetches: at first, usually, and at most.
const BATCH_BYTES: [usize; 3] = [1 << 10, 4 << 10, 16 << 10];

#[repr(C)]
pub(super) struct Bin {
    /// Invariant: has only allocations of this bin's class, which the depot counts as in use. It is
    /// borrowed only for one call of its own.
    free: UnsafeCell<SimpleSegregatedStorage>,
    /// The part of `share` that `free` does not fill.
    room: Cell<usize>,
    /// For how many allocations its cache has lent it bytes.
    share: Cell<usize>,
    /// The most that frees may fill it to. A batch may pass it.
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
            share: Cell::new(0),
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
        (self.share.get() - self.room.get()) * self.size()
    }

    /// How many more allocations it can take.
    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        self.room.get()
    }

    /// The bytes that frees may still add, if it is lent them.
    #[inline(always)]
    pub(super) fn allowance(&self) -> usize {
        self.limit.get().saturating_sub(self.bytes())
    }

    #[inline(always)]
    pub(super) fn lend(&self, count: usize) {
        self.share.set(self.share.get() + count);
        self.room.set(self.room.get() + count);
    }

    /// Ends the loan of its room, and returns how many bytes that was.
    #[inline(always)]
    pub(super) fn recall(&self) -> usize {
        self.share.set(self.share.get() - self.room.get());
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

    pub(super) fn raise_limit(&self, bytes: usize) {
        self.limit.set((self.limit.get() + bytes).min(MOST_BYTES));
    }

    /// Notes that it has run empty, and returns the bytes to fetch.
    pub(super) fn plan_refill(&self) -> usize {
        self.raise_limit(self.spilled.take() as usize);
        let (fetched, [first, usual, most]) = (self.fetched.get() as usize, BATCH_BYTES);
        let bytes = match fetched.max(self.limit.get()) < first {
            true => first,
            false => (fetched / 4).clamp(usual, most),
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

    /// Whether it has long been only taken from. What it hands out is then cold, and in order.
    pub(super) fn is_streaming(&self) -> bool {
        self.fetched.get() as usize == MOST_BYTES
    }

    /// Whether it has long been only freed to.
    pub(super) fn is_draining(&self) -> bool {
        self.spilled.get() as usize == DRAINING_BYTES
    }

    /// Whether, this turn, it is worth looking for rows in what it gives back.
    pub(super) fn expects_rows(&self) -> bool {
        self.scattered
            .replace(self.scattered.get().saturating_sub(1))
            == 0
    }

    pub(super) fn note_scattered(&self) {
        self.scattered.set(SCATTERED_TURNS);
    }
}

//! A thread's own free lists, which spare it the lock.
//!
//! A cache is only ever touched by its thread. It lends its total to its bins as they need it: to
//! the small classes in advance, so that their fast paths look at one bin alone, and to the large ones
//! an allocation at a time. Its trades with the depot run under the depot's lock, where
//! nothing can call the allocator.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::bin::{self, Bin};
use super::depot::Depot;
use super::rows::for_each_row;
use crate::allocators::size_classes::{SGI_CLASSES, size_of_class};
use crate::storage::prefetch;

/// The most that a thread keeps over all classes.
const CACHE_BYTES: usize = 128 << 10;
/// So many caches start with their bins at full size. The rest start small, so that a crowd of
/// threads that do little keeps little.
const ROOMY_CACHES: usize = 32;
/// The most allocations in a refill.
const BATCH: usize = 128;
/// The room that a full cache makes, beyond what it needs.
const EVICTED_BYTES: usize = 32 << 10;
const LEAST_LENT: usize = 1 << 10;
/// A cache whose bins have less room than this is full. They would only take crumbs from each other.
const LEAST_GATHERED: usize = 16 << 10;
const EVICTIONS_A_HALVING: u8 = 128;
/// Fewer allocations than this are traded one by one.
const FEWEST_IN_ROWS: usize = 8;
const CACHE_LINE: usize = 64;

static OPEN_CACHES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Nothing will empty the cache when the thread ends, so it must stay empty.
    Closed,
    Open,
    /// It has been closed for good, or is being opened.
    Barred,
}

/// A bin for each class. Whoever passes it a depot passes the same one every time.
pub(super) struct Cache<Bins: ?Sized = [Bin]> {
    /// The bytes that no bin has been lent; 0 unless it is open.
    unlent: Cell<usize>,
    phase: Cell<Phase>,
    /// How often it has been full, modulo `EVICTIONS_A_HALVING`.
    evictions: Cell<u8>,
    bins: Bins,
}

impl<const N: usize> Cache<[Bin; N]> {
    pub(super) const fn new() -> Self {
        let (mut bins, mut class) = ([const { Bin::new(0) }; N], 0);
        while class < N {
            bins[class] = Bin::new(size_of_class(class));
            class += 1;
        }
        Self {
            unlent: Cell::new(0),
            phase: Cell::new(Phase::Closed),
            evictions: Cell::new(0),
            bins,
        }
    }
}

impl Cache {
    pub(super) fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// Lets it take allocations. Something must `bar` it before the thread ends.
    pub(super) fn open(&self) {
        self.phase.set(Phase::Open);
        self.unlent.set(CACHE_BYTES);
        if OPEN_CACHES.fetch_add(1, Relaxed) < ROOMY_CACHES {
            self.bins
                .iter()
                .for_each(|bin| bin.raise_limit(bin::MOST_BYTES));
        }
    }

    /// Has an empty cache take no more.
    pub(super) fn bar(&self) {
        self.bins.iter().for_each(|bin| self.recall(bin));
        self.unlent.set(0);
        if self.phase.replace(Phase::Barred) == Phase::Open {
            OPEN_CACHES.fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn pop(&self, class: usize) -> Option<NonNull<u8>> {
        let bin = self.bins.get(class)?;
        let start = bin.pop()?;
        if class >= SGI_CLASSES {
            self.recall(bin);
        }
        Some(start)
    }

    /// Returns whether the bin had room.
    ///
    /// # Safety
    /// `start` is an allocation of `class`, and if this succeeds is not used again.
    #[inline(always)]
    pub(super) unsafe fn push(&self, class: usize, start: NonNull<u8>) -> bool {
        let Some(bin) = self.bins.get(class) else {
            return false;
        };
        if class >= SGI_CLASSES && bin.size() <= self.unlent.get().min(bin.allowance()) {
            self.unlent.set(self.unlent.get() - bin.size());
            bin.lend(1);
        }
        // SAFETY: the caller's promise.
        (bin.room() > 0)
            .then(|| unsafe { bin.push(start, 1) })
            .is_some()
    }

    /// Like `push`, but first lends the bin more, if it may have it and others can spare it.
    ///
    /// # Safety
    /// As for `push`.
    #[inline]
    pub(super) unsafe fn widen_and_push(&self, class: usize, start: NonNull<u8>) -> bool {
        let bin = &self.bins[class];
        if bin.allowance() >= bin.size() {
            self.recall(bin);
            let wanted = bin.size().max(LEAST_LENT);
            if self.unlent.get() < wanted && self.gather(wanted) < wanted + LEAST_GATHERED {
                return false;
            }
            if class < SGI_CLASSES {
                self.lend(
                    bin,
                    (self.unlent.get() / 4).max(wanted).min(bin.allowance()),
                );
            }
        }
        // SAFETY: the same contract.
        unsafe { self.push(class, start) }
    }

    #[inline(always)]
    fn recall(&self, bin: &Bin) {
        self.unlent.set(self.unlent.get() + bin.recall());
    }

    /// Returns what is unlent, after recalling the small bins' room if that is less than `wanted`.
    fn gather(&self, wanted: usize) -> usize {
        if self.unlent.get() < wanted {
            let small = self.bins[..SGI_CLASSES].iter();
            self.unlent
                .set(self.unlent.get() + small.map(Bin::recall).sum::<usize>());
        }
        self.unlent.get()
    }

    fn lend(&self, bin: &Bin, most: usize) {
        let count = most.min(self.unlent.get()) / bin.size();
        self.unlent.set(self.unlent.get() - count * bin.size());
        bin.lend(count);
    }

    /// Takes an allocation from the depot, and with it a batch for the bin.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn refill(&self, depot: &mut Depot, class: usize) -> Option<NonNull<u8>> {
        let (size, bin) = (size_of_class(class), &self.bins[class]);
        let bytes = bin.plan_refill();
        if bytes >= 2 * size && bin.bytes() == 0 {
            let count = (bytes / size).min(BATCH);
            if bin.room() < count {
                self.recall(bin);
                self.lend(bin, bytes.min(self.gather(bytes) / 4));
            }
            // SAFETY: the caller's promise, and the bin has room.
            unsafe { self.fetch(depot, class, count.min(bin.room())) };
        }
        let mut spare = [bin.pop()];
        if class >= SGI_CLASSES {
            self.recall(bin);
        }
        if spare[0].is_none() {
            depot.take_spares(class, &mut spare);
        }
        spare[0].or_else(|| {
            // SAFETY: the caller's promise.
            unsafe { self.empty_draining_bins(depot) };
            depot.take(class)
        })
    }

    /// Moves up to `count` free allocations into the bin.
    ///
    /// # Safety
    /// `depot` is this cache's, and the bin has room for them.
    unsafe fn fetch(&self, depot: &mut Depot, class: usize, count: usize) {
        let (size, bin) = (size_of_class(class), &self.bins[class]);
        let row = (count >= FEWEST_IN_ROWS).then(|| depot.take_row(class, count));
        if let Some(row) = row.flatten() {
            // SAFETY: they have just been taken for this class.
            unsafe { bin.push(row, count) };
            if bin.is_streaming() {
                // The next batch most likely follows, and its links will be written.
                for offset in (count * size..2 * count * size).step_by(size.max(CACHE_LINE)) {
                    prefetch(row.as_ptr().wrapping_add(offset));
                }
            }
            return;
        }
        if count < FEWEST_IN_ROWS {
            let mut few = [None; FEWEST_IN_ROWS];
            // SAFETY: the same contract.
            return unsafe { self.fetch_scattered(depot, class, &mut few[..count]) };
        }
        // SAFETY: the same contract.
        unsafe { self.fetch_scattered(depot, class, &mut [None; BATCH][..count]) }
    }

    /// # Safety
    /// As for `fetch`, with a place in `batch` for each.
    unsafe fn fetch_scattered(
        &self,
        depot: &mut Depot,
        class: usize,
        batch: &mut [Option<NonNull<u8>>],
    ) {
        let bin = &self.bins[class];
        depot.take_spares(class, batch);
        // Backwards, so that they leave the bin in the order they left the depot.
        for &start in batch.iter().rev().flatten() {
            // SAFETY: it has just been taken for this class.
            unsafe { bin.push(start, 1) };
        }
    }

    /// Frees `start`, for which there was no room, and makes room for the next.
    ///
    /// # Safety
    /// `depot` is this cache's, and `start` an allocation of `class` that is not used again.
    pub(super) unsafe fn overflow(&self, depot: &mut Depot, class: usize, start: NonNull<u8>) {
        let bin = &self.bins[class];
        if bin.allowance() < bin.size() {
            // SAFETY: the caller's promise.
            unsafe { self.give_back(depot, class, bin.plan_overflow()) };
        } else if self.phase() == Phase::Open {
            // SAFETY: the caller's promise.
            unsafe { self.evict(depot, bin.size()) };
        }
        // SAFETY: the caller's promise.
        if !unsafe { self.widen_and_push(class, start) } {
            // SAFETY: the caller's promise.
            unsafe { depot.give(class, start) };
        }
    }

    /// Gives at least `bytes` bytes of `class` back, if it has them.
    ///
    /// # Safety
    /// `depot` is this cache's.
    unsafe fn give_back(&self, depot: &mut Depot, class: usize, bytes: usize) {
        let (size, bin) = (size_of_class(class), &self.bins[class]);
        if bytes == 0 {
            return;
        }
        let (count, mut rows) = (bytes.min(bin.bytes()).div_ceil(size), 0);
        let starts = core::iter::from_fn(|| bin.pop()).take(count);
        if count >= FEWEST_IN_ROWS && bin.expects_rows() {
            for_each_row(starts, size, |first, count, stray| {
                rows += 1;
                match stray {
                    // SAFETY: the caller's promise; a bin has allocations of its class.
                    true => unsafe { depot.give(class, first) },
                    // SAFETY: as above.
                    false => unsafe { depot.give_row(class, first, count) },
                }
            });
        } else {
            // SAFETY: the caller's promise; a bin has allocations of its class.
            unsafe { depot.give_all(class, count, starts) };
        }
        if rows > count / 4 {
            bin.note_scattered();
        }
        self.recall(bin);
    }

    /// Makes room for `size` bytes and more. Each allocation costs the same to give back, so the
    /// largest go first. Now and then every bin is halved, lest idle ones keep their share for ever.
    ///
    /// # Safety
    /// `depot` is this cache's.
    unsafe fn evict(&self, depot: &mut Depot, size: usize) {
        self.evictions
            .set((self.evictions.get() + 1) % EVICTIONS_A_HALVING);
        for (class, bin) in self.bins.iter().enumerate().rev() {
            if self.evictions.get() != 1 && self.unlent.get() >= size + EVICTED_BYTES {
                break;
            }
            if bin.bytes() > 0 {
                // SAFETY: the caller's promise.
                unsafe { self.give_back(depot, class, bin.bytes() / 2) };
            }
        }
    }

    /// Empties the bins that this thread only frees to, so that they hold no block back when
    /// another size wants memory.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn empty_draining_bins(&self, depot: &mut Depot) {
        for (class, bin) in self.bins.iter().enumerate() {
            if bin.is_draining() {
                // SAFETY: the caller's promise.
                unsafe { self.give_back(depot, class, bin.bytes()) };
            }
        }
    }

    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn empty(&self, depot: &mut Depot) {
        for (class, bin) in self.bins.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.give_back(depot, class, bin.bytes()) };
        }
    }

    /// Gives back what lies in a row from `address`, which a run wants to grow into, up to `limit`.
    /// That is most often the rest of the batch that the run came in.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn vacate(&self, depot: &mut Depot, address: usize, limit: usize) {
        for (class, bin) in self.bins.iter().enumerate() {
            let first = bin.first();
            if address < limit && first.is_some_and(|first| first.addr().get() == address) {
                let bytes = limit - address;
                // SAFETY: the caller's promise.
                unsafe { self.give_back(depot, class, bytes) };
            }
        }
    }
}

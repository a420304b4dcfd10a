//! Moving batches between a thread's bins and the depot. It all runs under the depot's lock, where
//! nothing can call the allocator.

use core::iter::from_fn;
use core::ops::Range;
use core::ptr::NonNull;

use super::bin::Bin;
use super::budget::Budget;
use super::rows::for_each_row;
use crate::allocators::process::depot::Depot;
use crate::storage::prefetch;

/// The most allocations in a refill.
const LARGEST_BATCH: usize = 128;
/// Among fewer allocations than this, looking for rows does not pay.
const FEWEST_IN_ROWS: usize = 8;
/// The room that a full cache makes, beyond what it needs.
const EVICTED_BYTES: usize = 32 << 10;
/// One eviction in so many halves every bin, so that idle ones do not keep their share for ever.
const EVICTIONS_A_HALVING: usize = 128;
const CACHE_LINE: usize = 64;

/// A cache together with its depot, which is locked.
pub(super) struct Trade<'a, D> {
    /// Invariant: one for each class in order, with allocations from `depot` alone.
    bins: &'a [Bin],
    budget: &'a Budget,
    depot: &'a mut D,
}

impl<'a, D: Depot> Trade<'a, D> {
    /// # Safety
    /// The invariant on `bins` holds, and they are used with no other depot later.
    #[inline(always)]
    pub(super) unsafe fn new(bins: &'a [Bin], budget: &'a Budget, depot: &'a mut D) -> Self {
        Self {
            bins,
            budget,
            depot,
        }
    }

    /// Takes an allocation from the depot, and with it a batch for the bin.
    #[inline]
    pub(super) fn refill(&mut self, class: usize) -> Option<NonNull<u8>> {
        let bin = &self.bins[class];
        let bytes = bin.plan_refill();
        if bytes >= 2 * bin.size() && bin.bytes() == 0 {
            let count = (bytes / bin.size()).min(LARGEST_BATCH);
            if bin.room() < count {
                self.budget.recall(bin);
                let unlent = self.budget.gather(bytes, self.bins);
                self.budget.lend(bin, bytes.min(unlent / 4));
            }
            self.fetch(class, count);
        }
        let mut spare = [bin.pop()];
        if spare[0].is_none() {
            self.depot.take_spares(class, &mut spare);
        }
        spare[0].or_else(|| {
            // The class has to grow, and the others are about to return their empty blocks for that.
            self.empty_bins(Bin::is_draining);
            self.depot.take(class)
        })
    }

    /// Moves up to `most` free allocations into the bin, as far as it has room.
    fn fetch(&mut self, class: usize, most: usize) {
        let bin = &self.bins[class];
        let (count, size) = (most.min(bin.room()), bin.size());
        if count < FEWEST_IN_ROWS {
            return self.fetch_scattered::<FEWEST_IN_ROWS>(class, count);
        }
        let Some(row) = self.depot.take_row(class, count) else {
            return self.fetch_scattered::<LARGEST_BATCH>(class, count);
        };
        // SAFETY: they have just been taken for this class, and it has room.
        unsafe { bin.push(row, count) };
        if bin.is_streaming() {
            // The next batch most likely follows, and its links will be written.
            for offset in (count * size..2 * count * size).step_by(size.max(CACHE_LINE)) {
                prefetch(row.as_ptr().wrapping_add(offset));
            }
        }
    }

    /// Like `fetch`, one by one. Clearing a batch costs time, so it has just `N` places.
    fn fetch_scattered<const N: usize>(&mut self, class: usize, most: usize) {
        let bin = &self.bins[class];
        let batch = &mut [None; N][..most.min(bin.room())];
        self.depot.take_spares(class, batch);
        // Backwards, so that they leave the bin in the order they left the depot.
        for &start in batch.iter().rev().flatten() {
            // SAFETY: it has just been taken for this class, and the bin has room for the batch.
            unsafe { bin.push(start, 1) };
        }
    }

    /// Frees `start`, for which no room could be lent, and makes room for the next.
    ///
    /// # Safety
    /// It is an allocation of `class` from this depot, and is not used again.
    pub(super) unsafe fn overflow(&mut self, class: usize, start: NonNull<u8>) {
        let bin = &self.bins[class];
        if bin.is_at_limit() {
            self.give_back(class, bin.plan_overflow());
        } else {
            self.evict(bin.size());
        }
        if self.budget.widen(bin, self.bins) {
            // SAFETY: the caller's promise, and it has room.
            unsafe { bin.push(start, 1) }
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.depot.give(class, start) }
        }
    }

    /// Makes room for `size` bytes and more. Each allocation costs the same to give back, so the
    /// largest go first.
    fn evict(&mut self, size: usize) {
        let halve_all = self.budget.note_eviction() % EVICTIONS_A_HALVING == 0;
        for (class, bin) in self.bins.iter().enumerate().rev() {
            if !halve_all && self.budget.unlent() >= size + EVICTED_BYTES {
                break;
            }
            if bin.bytes() > 0 {
                self.give_back(class, bin.bytes() / 2);
            }
        }
    }

    pub(super) fn empty_bins(&mut self, chosen: impl Fn(&Bin) -> bool) {
        for (class, bin) in self.bins.iter().enumerate() {
            if chosen(bin) {
                self.give_back(class, bin.bytes());
            }
        }
    }

    /// Gives back from each bin whose next allocation starts `addresses`, and returns the depot. What
    /// lies just behind a run is most often the rest of the batch that it came in.
    #[inline]
    pub(super) fn vacate(&mut self, addresses: Range<usize>) -> &mut D {
        for (class, bin) in self.bins.iter().enumerate() {
            if bin
                .first()
                .is_some_and(|first| first.addr().get() == addresses.start)
            {
                self.give_back(class, addresses.len());
            }
        }
        self.depot
    }

    /// Gives at least `bytes` bytes of `class` to the depot, if the bin has them.
    fn give_back(&mut self, class: usize, bytes: usize) {
        let bin = &self.bins[class];
        if bytes == 0 {
            return;
        }
        let (count, mut rows) = (bytes.min(bin.bytes()).div_ceil(bin.size()), 0);
        let starts = from_fn(|| bin.pop()).take(count);
        if count >= FEWEST_IN_ROWS && bin.expects_rows() {
            for_each_row(starts, bin.size(), |first, count, stray| {
                rows += 1;
                match stray {
                    // SAFETY: the invariant on `bins`, and it has left its bin.
                    true => unsafe { self.depot.give(class, first) },
                    // SAFETY: as above.
                    false => unsafe { self.depot.give_row(class, first, count) },
                }
            });
        } else {
            // SAFETY: the invariant on `bins`, and they leave their bin.
            unsafe { self.depot.give_all(class, count, starts) };
        }
        if rows > count / 4 {
            bin.note_scattered();
        }
        self.budget.recall(bin);
    }
}

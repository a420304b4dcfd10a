//! A thread's own free lists, which spare it the lock.
//!
//! A cache is only ever touched by its thread. Its slow steps run under the depot's lock, where
//! nothing can call the allocator.

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;

use super::depot::Depot;
use crate::SimpleSegregatedStorage;
use crate::allocators::size_classes::size_of_class;
use crate::storage::{Links, shadow};

/// The most that a thread keeps over all classes, and of any one.
const CACHE_BYTES: isize = 128 << 10;
const BIN_BYTES: isize = 64 << 10;
/// What a refill fetches, within `BATCH` allocations.
const BATCH_BYTES: usize = 4 << 10;
const BATCH: usize = 128;
/// How far a bin shrinks, in allocations, while it only takes in scattered ones. Each of them would
/// keep a page and a block from going back.
const FEWEST_SCATTERED: isize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Nothing will empty the cache when the thread ends, so it must stay empty.
    Closed,
    Open,
    /// It has been closed for good, or is being opened.
    Barred,
}

/// The free allocations of one class.
pub(super) struct Bin {
    /// Invariant: has only allocations of this bin's class, which the depot counts as in use. It is
    /// borrowed only for one call of its own.
    free: UnsafeCell<SimpleSegregatedStorage>,
    /// The bytes that it may still take.
    room: Cell<isize>,
    /// Its room when it is empty.
    limit: Cell<isize>,
}

impl Bin {
    #[inline(always)]
    fn with_list<R>(&self, action: impl FnOnce(&mut SimpleSegregatedStorage) -> R) -> R {
        // SAFETY: the invariant on `free`.
        action(unsafe { &mut *self.free.get() })
    }

    fn bytes(&self) -> isize {
        self.limit.get() - self.room.get()
    }

    fn set_limit(&self, limit: isize) {
        self.room.set(limit - self.bytes());
        self.limit.set(limit);
    }
}

/// A bin for each class. Whoever passes it a depot passes the same one every time.
#[repr(C)]
pub(super) struct Cache<Bins: ?Sized = [Bin]> {
    /// The bytes that it may still take; 0 unless it is open.
    room: Cell<isize>,
    /// A bit for each bin that has overflowed since its last refill.
    draining: Cell<u64>,
    phase: Cell<Phase>,
    bins: Bins,
}

impl<const N: usize> Cache<[Bin; N]> {
    pub(super) const fn new() -> Self {
        const fn bin(class: usize) -> Bin {
            let list = SimpleSegregatedStorage::with_links(size_of_class(class), Links::Guarded);
            Bin {
                free: UnsafeCell::new(list),
                room: Cell::new(BIN_BYTES),
                limit: Cell::new(BIN_BYTES),
            }
        }
        let (mut bins, mut class) = ([const { bin(0) }; N], 0);
        while class < N {
            bins[class] = bin(class);
            class += 1;
        }
        Self {
            room: Cell::new(0),
            draining: Cell::new(0),
            phase: Cell::new(Phase::Closed),
            bins,
        }
    }
}

impl Cache {
    pub(super) fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// Moves an empty cache to `phase`.
    pub(super) fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        self.room
            .set(if phase == Phase::Open { CACHE_BYTES } else { 0 });
    }

    #[inline(always)]
    pub(super) fn pop(&self, class: usize) -> Option<NonNull<u8>> {
        let bin = self.bins.get(class)?;
        let (start, size) = bin.with_list(|list| Some((list.malloc()?, list.alloc_size())))?;
        bin.room.set(bin.room.get() + size as isize);
        self.room.set(self.room.get() + size as isize);
        shadow::reveal(start, size);
        Some(start)
    }

    /// Returns whether there was room.
    ///
    /// # Safety
    /// `first` starts `count` allocations of `class` in a row. If this succeeds they are not used
    /// again.
    #[inline(always)]
    pub(super) unsafe fn push(&self, class: usize, first: NonNull<u8>, count: usize) -> bool {
        let Some(bin) = self.bins.get(class) else {
            return false;
        };
        let bytes = count * bin.with_list(|list| list.alloc_size());
        let (in_bin, in_cache) = (
            bin.room.get() - bytes as isize,
            self.room.get() - bytes as isize,
        );
        if (in_bin | in_cache) < 0 {
            return false;
        }
        bin.room.set(in_bin);
        self.room.set(in_cache);
        shadow::hide(first, bytes);
        match count {
            // SAFETY: the caller's promise upholds the invariant on `free`.
            1 => bin.with_list(|list| unsafe { list.free(first) }),
            // SAFETY: as above.
            _ => bin.with_list(|list| unsafe { list.free_n(first, count) }),
        }
        true
    }

    /// Takes an allocation from the depot, and with it a batch for the bin.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn refill(&self, depot: &mut Depot, class: usize) -> Option<NonNull<u8>> {
        let first = depot.take_spare(class).or_else(|| {
            // SAFETY: the caller's promise.
            unsafe { self.empty_draining_bins(depot) };
            depot.take(class)
        })?;
        let (size, bin) = (size_of_class(class), &self.bins[class]);
        self.draining.set(self.draining.get() & !(1 << class));
        bin.set_limit(BIN_BYTES);
        let wanted = ((BATCH_BYTES - 1) / size).min(BATCH);
        if self.phase() != Phase::Open || wanted == 0 || bin.bytes() > 0 {
            return Some(first);
        }
        if self.room.get() < BATCH_BYTES as isize {
            // SAFETY: the caller's promise.
            unsafe { self.halve(depot) };
        }
        // Both the bin and the cache now have room for a batch.
        // SAFETY: it has just been taken.
        if let Some(row) = unsafe { depot.take_following(class, first, wanted) } {
            // SAFETY: so have these.
            unsafe { self.push(class, row, wanted) };
            return Some(first);
        }
        let mut batch = [None; BATCH];
        for place in &mut batch[..wanted] {
            *place = depot.take_spare(class);
            if place.is_none() {
                break;
            }
        }
        // Backwards, so that they leave the bin in the order they left the depot.
        for &start in batch[..wanted].iter().rev().flatten() {
            // SAFETY: it has just been taken for this class.
            unsafe { self.push(class, start, 1) };
        }
        Some(first)
    }

    /// Frees `start`, for which there was no room, and makes room for the next.
    ///
    /// # Safety
    /// `depot` is this cache's, and `start` an allocation of `class` that is not used again.
    pub(super) unsafe fn overflow(&self, depot: &mut Depot, class: usize, start: NonNull<u8>) {
        let (size, bin) = (size_of_class(class) as isize, &self.bins[class]);
        if bin.room.get() < size {
            let bytes = bin.bytes() / 2;
            // SAFETY: the caller's promise.
            let rows = unsafe { self.give_back(depot, class, bytes) } as isize;
            let again = self.draining.replace(self.draining.get() | 1 << class) & 1 << class != 0;
            let scattered = rows * size > bytes / 8 * 7;
            if again && scattered && bin.limit.get() / 2 >= FEWEST_SCATTERED * size {
                bin.set_limit(bin.limit.get() / 2);
            }
        } else if self.phase() == Phase::Open {
            // SAFETY: the caller's promise.
            unsafe { self.halve(depot) };
        }
        // SAFETY: the caller's promise.
        if !unsafe { self.push(class, start, 1) } {
            // SAFETY: the caller's promise.
            unsafe { depot.give(class, start, 1) };
        }
    }

    /// Gives at least `bytes` bytes of `class` back, if it has them. Returns in how many rows.
    ///
    /// # Safety
    /// `depot` is this cache's.
    unsafe fn give_back(&self, depot: &mut Depot, class: usize, bytes: isize) -> usize {
        let (size, bin) = (size_of_class(class), &self.bins[class]);
        let enough = bin.room.get().saturating_add(bytes);
        let next = || (bin.room.get() < enough).then(|| self.pop(class))?;
        let (mut rows, mut pending) = (0, next());
        while let Some(mut first) = pending {
            let mut count = 1;
            loop {
                pending = next();
                match pending {
                    Some(below) if below.addr().get() + size == first.addr().get() => first = below,
                    Some(above) if above.addr().get() == first.addr().get() + count * size => {}
                    _ => break,
                }
                count += 1;
            }
            // SAFETY: the caller's promise, and the invariant on `free`.
            unsafe { depot.give(class, first, count) };
            rows += 1;
        }
        rows
    }

    /// # Safety
    /// `depot` is this cache's.
    unsafe fn halve(&self, depot: &mut Depot) {
        for (class, bin) in self.bins.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.give_back(depot, class, bin.bytes() / 2) };
        }
    }

    /// Empties the bins that this thread only frees to, so that they hold no block back when
    /// another size wants memory.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn empty_draining_bins(&self, depot: &mut Depot) {
        let draining = self.draining.take();
        for class in (0..self.bins.len()).filter(|class| draining & 1 << class != 0) {
            // SAFETY: the caller's promise.
            unsafe { self.give_back(depot, class, isize::MAX) };
        }
    }

    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn empty(&self, depot: &mut Depot) {
        self.draining.set(u64::MAX);
        // SAFETY: the caller's promise.
        unsafe { self.empty_draining_bins(depot) };
    }

    /// Gives back what lies in a row from `address`, which a run wants to grow into, up to `limit`.
    /// That is most often the rest of the batch that the run came in.
    ///
    /// # Safety
    /// `depot` is this cache's.
    pub(super) unsafe fn vacate(&self, depot: &mut Depot, address: usize, limit: usize) {
        for (class, bin) in self.bins.iter().enumerate() {
            let first = bin.with_list(|list| list.first());
            if address < limit && first.is_some_and(|first| first.addr().get() == address) {
                let bytes = (limit - address).min(BATCH_BYTES) as isize;
                // SAFETY: the caller's promise.
                unsafe { self.give_back(depot, class, bytes) };
            }
        }
    }
}

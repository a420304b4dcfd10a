//! A plain run of a `SingletonPool` that frees itself.

use core::alloc::Layout;
use core::mem::{self, ManuallyDrop};
use core::ptr::{self, NonNull};

use super::{RunSource, SingletonRef};
use crate::OutOfMemory;
use crate::support::Room;

/// Where a run of no chunks starts. It is aligned enough for any likely pool, yet low enough that
/// system calls accept it as an empty buffer.
const NOWHERE: NonNull<u8> =
    NonNull::new(ptr::without_provenance_mut(1 << (usize::BITS / 2))).unwrap();

pub(super) struct OwnedRun<P: SingletonRef> {
    /// Invariant: unless `capacity` is 0, that many bytes at `start` are the end of a run of `pool` that is
    /// ours, with the provenance of its block. Less than a chunk of the run lies before them.
    start: NonNull<u8>,
    capacity: usize,
    pool: P,
}

// SAFETY: the chunks are plain memory, and any thread that may hold the `P` may free to the pool.
unsafe impl<P: SingletonRef + Send> Send for OwnedRun<P> {}
// SAFETY: through `&self` only the `P` can be used.
unsafe impl<P: SingletonRef + Sync> Sync for OwnedRun<P> {}

impl<P: SingletonRef> OwnedRun<P> {
    #[inline]
    pub(super) const fn empty(pool: P) -> Self {
        Self {
            start: NOWHERE,
            capacity: 0,
            pool,
        }
    }

    /// A run for `bytes`, which is empty for 0.
    #[inline(always)]
    pub(super) fn with_capacity(bytes: usize, pool: P) -> Result<Self, OutOfMemory> {
        let layout = Layout::array::<u8>(bytes).map_err(|_| OutOfMemory::POOL)?;
        let (start, capacity) = match bytes {
            0 => (NOWHERE, 0),
            _ => pool.runs().take(layout)?,
        };
        // SAFETY: a run holds what it was taken for. Knowing that spares the first write its check.
        unsafe { core::hint::assert_unchecked(capacity >= bytes) };
        Ok(Self {
            start,
            capacity,
            pool,
        })
    }

    #[inline]
    pub(super) fn into_parts(self) -> (NonNull<u8>, P) {
        let this: ManuallyDrop<Self> = ManuallyDrop::new(self);
        // SAFETY: `this` is not dropped, so the field is moved out once.
        (this.start, unsafe { ptr::read(&this.pool) })
    }

    pub(super) fn holder(&self) -> &P {
        &self.pool
    }

    /// How many bytes it takes to make `bytes` whole chunks. Most pools need no division for it.
    #[inline(always)]
    fn padding_of(&self, bytes: usize) -> usize {
        match self.pool.runs().stride() {
            stride if stride & (stride - 1) == 0 => bytes.wrapping_neg() & (stride - 1),
            stride => bytes.next_multiple_of(stride) - bytes,
        }
    }

    /// The run's first byte, and how far `start` is past that. The run ends where a chunk does, so the
    /// capacity tells.
    #[inline]
    fn first_and_skipped(&self) -> (NonNull<u8>, usize) {
        let skipped = self.padding_of(self.capacity);
        // SAFETY: the invariant on `start`. It is 0 for no capacity.
        (unsafe { self.start.sub(skipped) }, skipped)
    }

    /// Frees the chunks that the first `bytes` do not need, which is all of them for 0.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if bytes >= self.capacity {
            return;
        }
        let (runs, (first, skipped)) = (self.pool.runs(), self.first_and_skipped());
        let (held, kept) = (
            skipped + self.capacity,
            (skipped + bytes).next_multiple_of(runs.stride()),
        );
        if bytes == 0 {
            (self.start, self.capacity) = (NOWHERE, 0);
            // SAFETY: the invariant on `start`, which no longer covers them.
            unsafe { runs.give(first, held) };
        } else if kept < held {
            self.capacity = kept - skipped;
            // SAFETY: likewise.
            unsafe { runs.shorten(first, held, kept) };
        }
    }

    /// Moves the start on by `count` bytes, or to the end, and frees the chunks that it has passed.
    #[inline]
    pub(super) fn skip(&mut self, count: usize) {
        if count >= self.capacity {
            return self.shrink_to(0);
        }
        let (first, skipped) = self.first_and_skipped();
        // SAFETY: it stays inside the run.
        self.start = unsafe { self.start.add(count) };
        self.capacity -= count;
        let passed = skipped + count - self.first_and_skipped().1;
        if passed > 0 {
            // SAFETY: the invariant on `start`, which no longer covers them.
            unsafe { self.pool.runs().give_front(first, passed) };
        }
    }

    /// Gives the bytes from `at` on to a run of their own, if that is all of them or a chunk ends there.
    pub(super) fn split_off(&mut self, at: usize) -> Option<Self>
    where
        P: Clone,
    {
        let rest = self.capacity.checked_sub(at)?;
        if at > 0 && self.padding_of(rest) != 0 {
            return None;
        }
        let mut tail: Self = Self::empty(self.pool.clone());
        if at == 0 {
            mem::swap(self, &mut tail);
        } else if rest > 0 {
            // SAFETY: `at` is inside the run.
            tail.start = unsafe { self.start.add(at) };
            (self.capacity, tail.capacity) = (at, rest);
        }
        Some(tail)
    }
}

// SAFETY: the invariant on `start`; `realloc` keeps the contents, and the run if it fails. Growing keeps
// the skipped bytes, so it refuses an alignment that they would spoil.
unsafe impl<P: SingletonRef> Room for OwnedRun<P> {
    #[inline]
    fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }

    /// It has at least one chunk afterwards.
    #[inline]
    fn grow_to(&mut self, layout: Layout) -> Result<(), OutOfMemory> {
        let runs = self.pool.runs();
        if self.capacity == 0 {
            (self.start, self.capacity) = runs.take(layout)?;
            return Ok(());
        }
        let (first, skipped) = self.first_and_skipped();
        let whole =
            Layout::from_size_align(skipped + layout.size().max(self.capacity), layout.align());
        let whole =
            (whole.ok().filter(|_| skipped % layout.align() == 0)).ok_or(OutOfMemory::POOL)?;
        // SAFETY: the invariant on `start`, which is mended next.
        let (moved, bytes) = unsafe { runs.realloc(first, skipped + self.capacity, whole) }?;
        // SAFETY: the run is longer than the skipped bytes.
        (self.start, self.capacity) = (unsafe { moved.add(skipped) }, bytes - skipped);
        Ok(())
    }
}

impl<P: SingletonRef> Drop for OwnedRun<P> {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the invariant on `start`.
            unsafe { self.pool.runs().give_end(self.start, self.capacity) }
        }
    }
}

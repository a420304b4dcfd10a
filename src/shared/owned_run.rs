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
    /// Invariant: unless `capacity` is 0, the first of the chunks of `pool` that this many bytes take
    /// up, which are ours, with the provenance of their block.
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

    /// Frees the chunks that the first `bytes` do not need, which is all of them for 0.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if bytes >= self.capacity {
            return;
        }
        let (runs, start, held) = (self.pool.runs(), self.start, self.capacity);
        self.capacity = bytes.next_multiple_of(runs.stride());
        if self.capacity == 0 {
            self.start = NOWHERE;
            // SAFETY: the invariant on `start`, which no longer covers them.
            unsafe { runs.give(start, held) };
        } else if self.capacity < held {
            // SAFETY: likewise.
            unsafe { runs.shorten(start, held, self.capacity) };
        }
    }

    /// Gives the chunks from byte `at` on to a run of their own, if a chunk starts or ends there.
    pub(super) fn split_off(&mut self, at: usize) -> Option<Self>
    where
        P: Clone,
    {
        if at > self.capacity || (at > 0 && at % self.pool.runs().stride() != 0) {
            return None;
        }
        let mut tail: Self = Self::empty(self.pool.clone());
        if at == 0 {
            mem::swap(self, &mut tail);
        } else if at < self.capacity {
            // SAFETY: `at` is inside the run.
            tail.start = unsafe { self.start.add(at) };
            tail.capacity = mem::replace(&mut self.capacity, at) - at;
        }
        Some(tail)
    }
}

// SAFETY: the invariant on `start`; `realloc_run` keeps the contents, and the run if it fails.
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
        (self.start, self.capacity) = match self.capacity {
            0 => runs.take(layout)?,
            held => {
                let layout = Layout::from_size_align(layout.size().max(held), layout.align());
                // SAFETY: the invariant on `start`, which is mended next.
                unsafe { runs.realloc(self.start, held, layout.map_err(|_| OutOfMemory::POOL)?) }?
            }
        };
        Ok(())
    }
}

impl<P: SingletonRef> Drop for OwnedRun<P> {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the invariant on `start`.
            unsafe { self.pool.runs().give(self.start, self.capacity) }
        }
    }
}

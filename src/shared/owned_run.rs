//! A run of a pool or a budget that frees itself.

use core::alloc::Layout;
use core::mem::{self, ManuallyDrop};
use core::ptr::{self, NonNull};

use super::{Lent, RunSource, SingletonRef};
use crate::OutOfMemory;
use crate::support::Room;

/// Where a run of no chunks starts. It is aligned enough for any likely pool, yet low enough that
/// system calls accept it as an empty buffer.
const NOWHERE: NonNull<u8> =
    NonNull::new(ptr::without_provenance_mut(1 << (usize::BITS / 2))).unwrap();

pub(super) struct OwnedRun<P: SingletonRef> {
    /// Invariant: unless `capacity` is 0, `lent()` is a run of `pool` that is ours, with the provenance of its
    /// block. It ends with `capacity` bytes at `start`.
    start: NonNull<u8>,
    capacity: usize,
    /// The bytes of the run that lie before `start`, and in the lowest 16 bits its `place`. The rest is
    /// enough for bytes that were once written.
    behind: u64,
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
            behind: 0,
            pool,
        }
    }

    /// A run for `bytes`, which is empty for 0.
    #[inline(always)]
    pub(super) fn with_capacity(bytes: usize, pool: P) -> Result<Self, OutOfMemory> {
        let layout = Layout::array::<u8>(bytes).map_err(|_| OutOfMemory::POOL)?;
        let mut run: Self = Self::empty(pool);
        if bytes > 0 {
            let lent: Lent = run.pool.runs().take(layout)?;
            // SAFETY: it has just been taken.
            unsafe { run.hold(lent, 0) };
        }
        // SAFETY: a run holds what it was taken for. Knowing that spares the first write its check.
        unsafe { core::hint::assert_unchecked(run.capacity >= bytes) };
        Ok(run)
    }

    /// Holds `run` from now on, and starts after the bytes that it has `passed`.
    ///
    /// # Safety
    /// It is a run of `pool` that is ours, and is longer than that.
    #[inline(always)]
    unsafe fn hold(&mut self, run: Lent, passed: usize) {
        // SAFETY: it stays inside the run.
        self.start = unsafe { run.first.add(passed) };
        self.capacity = run.bytes - passed;
        self.behind = (passed as u64) << 16 | u64::from(run.place);
    }

    /// The bytes that are held before the start.
    #[inline(always)]
    pub(super) fn passed(&self) -> usize {
        (self.behind >> 16) as usize
    }

    #[inline(always)]
    fn lent(&self) -> Lent {
        Lent {
            // SAFETY: the invariant on `start`. With no capacity, nothing has been passed.
            first: unsafe { self.start.sub(self.passed()) },
            bytes: self.passed() + self.capacity,
            place: self.behind as u16,
        }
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

    /// Frees the chunks that the first `bytes` do not need, which is all of them for 0. Those bytes may move.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if self.capacity == 0 {
            return;
        }
        let (runs, run, passed) = (self.pool.runs(), self.lent(), self.passed());
        if bytes == 0 {
            (self.start, self.capacity, self.behind) = (NOWHERE, 0, 0);
            // SAFETY: the invariant on `start`, which no longer covers it.
            return unsafe { runs.give(run) };
        }
        let end: usize = passed + bytes.min(self.capacity);
        let kept = passed - passed % runs.stride()..end + self.padding_of(end);
        if kept.len() < run.bytes {
            // SAFETY: the invariant on `start`, which is mended next.
            let shorter: Lent = unsafe { runs.keep(run, kept.clone()) };
            // SAFETY: it has the bytes from `start` on.
            unsafe { self.hold(shorter, passed - kept.start) };
        }
    }

    /// Cuts a run that has only grown down to that of a value of `layout`, as which it is aligned.
    pub(super) fn fit(&mut self, layout: Layout) {
        if layout.size() < self.capacity {
            // SAFETY: the invariant on `start`, which is mended next.
            let fitted = unsafe { self.pool.runs().realloc(self.lent(), layout) };
            // SAFETY: the result is ours.
            unsafe { self.hold(fitted.expect("shrinking cannot fail"), 0) };
        }
    }

    /// Moves the start on by `count` bytes. If that is the end, the run is freed.
    #[inline]
    pub(super) fn skip(&mut self, count: usize) {
        if count >= self.capacity {
            return self.shrink_to(0);
        }
        // SAFETY: it is the same run.
        unsafe { self.hold(self.lent(), self.passed() + count) };
    }

    /// Moves the start back to the run's first byte, and the first `bytes` with it.
    pub(super) fn rewind(&mut self, bytes: usize) {
        if self.passed() > 0 {
            let run: Lent = self.lent();
            // SAFETY: the invariant on `start`; both places lie in the run.
            unsafe { run.first.copy_from(self.start, bytes.min(self.capacity)) };
            // SAFETY: it is the same run.
            unsafe { self.hold(run, 0) };
        }
    }

    /// Gives the bytes from `at` on to a run of their own, if that is all of them, or if a chunk ends there
    /// and `RunSource::split` can.
    #[inline]
    pub(super) fn split_off(&mut self, at: usize, may_copy: bool) -> Option<Self>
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
            let passed: usize = self.passed();
            // SAFETY: the invariant on `start`, which is mended next. A chunk ends there.
            let [front, back] =
                unsafe { self.pool.runs().split(self.lent(), passed + at, may_copy) }?;
            // SAFETY: it is ours, and ends after `start`.
            unsafe { self.hold(front, passed) };
            // SAFETY: it is ours, and a clone leads to the same pool.
            unsafe { tail.hold(back, 0) };
        }
        Some(tail)
    }
}

// SAFETY: the invariant on `start`; `realloc` keeps the contents, and the run if it fails. Growing keeps
// the passed bytes, so it refuses an alignment that they would spoil.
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
        let (runs, passed) = (self.pool.runs(), self.passed());
        let grown: Lent = if self.capacity == 0 {
            runs.take(layout)?
        } else {
            let bytes: usize = passed.saturating_add(layout.size().max(self.capacity));
            let whole = Layout::from_size_align(bytes, layout.align()).ok();
            let whole = whole.filter(|_| passed % layout.align() == 0);
            // SAFETY: the invariant on `start`, which is mended next.
            unsafe { runs.realloc(self.lent(), whole.ok_or(OutOfMemory::POOL)?) }?
        };
        // SAFETY: it is ours, and no shorter than before.
        unsafe { self.hold(grown, passed) };
        Ok(())
    }
}

impl<P: SingletonRef> Drop for OwnedRun<P> {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the invariant on `start`.
            unsafe { self.pool.runs().give(self.lent()) }
        }
    }
}

//! A run of a pool or a budget that frees itself.

use core::alloc::Layout;
use core::mem::{self, ManuallyDrop};
use core::ptr::{self, NonNull};

use super::{Lent, RunSource, SingletonRef, padding_for};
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
    /// Invariant: the run has so many bytes, and from its first they are initialised. It lets reads zero their room only once.
    initialised: usize,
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
            initialised: 0,
            pool,
        }
    }

    /// A run for `bytes`, which is empty for 0.
    #[inline(always)]
    pub(super) fn with_capacity(bytes: usize, pool: P) -> Result<Self, OutOfMemory> {
        let mut run: Self = Self::empty(pool);
        if bytes > 0 {
            run.take(bytes)?;
        }
        // SAFETY: a run holds what it was taken for. Knowing that spares the first write its check.
        unsafe { core::hint::assert_unchecked(run.capacity >= bytes) };
        Ok(run)
    }

    /// Gives an empty buffer a run for `bytes`. It never holds a value.
    #[inline(always)]
    pub(super) fn take(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let layout = Layout::array::<u8>(bytes).map_err(|_| OutOfMemory::POOL)?;
        let lent: Lent = self.pool.runs().take_for_buffer(layout)?;
        self.initialised = 0;
        // SAFETY: it has just been taken.
        unsafe { self.hold(lent, 0) };
        Ok(())
    }

    /// # Safety
    /// It is a run of `pool` that is the caller's, and is not used again.
    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    #[inline]
    pub(super) unsafe fn holding(run: Lent, pool: P) -> Self {
        let mut owned: Self = Self::empty(pool);
        // SAFETY: the caller's promise.
        unsafe { owned.hold(run, 0) };
        owned
    }

    /// The same run, in the hands of `pool`. This one is left empty.
    ///
    /// # Safety
    /// `pool` can take the run back.
    #[cfg(any(feature = "bytes", all(feature = "std", target_has_atomic = "ptr")))]
    #[inline]
    pub(super) unsafe fn hand_over<Q: SingletonRef>(&mut self, pool: Q) -> OwnedRun<Q> {
        let heir: OwnedRun<Q> = OwnedRun {
            start: self.start,
            capacity: self.capacity,
            behind: self.behind,
            initialised: self.initialised,
            pool,
        };
        self.let_go();
        heir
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

    /// Forgets the run without freeing it.
    #[inline(always)]
    fn let_go(&mut self) {
        (self.start, self.capacity, self.behind, self.initialised) = (NOWHERE, 0, 0, 0);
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

    /// The `count` bytes that lie `from` bytes after the start. Those that may never have been written are zeroed.
    ///
    /// # Safety
    /// They are within the capacity, and all the run's bytes before them are initialised.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) unsafe fn initialised(&mut self, from: usize, count: usize) -> &mut [u8] {
        let first: *mut u8 = self.start.as_ptr().wrapping_add(from);
        let known: usize = self.initialised.saturating_sub(self.passed() + from);
        if known < count {
            // SAFETY: the caller's promise.
            unsafe { first.wrapping_add(known).write_bytes(0, count - known) };
            self.initialised = self.passed() + from + count;
        }
        // SAFETY: they are ours, and by the invariant on `initialised` they are so.
        unsafe { core::slice::from_raw_parts_mut(first, count) }
    }

    /// The start, for somebody who may leave bytes uninitialised.
    #[inline]
    pub(super) fn expose(&mut self) -> *mut u8 {
        self.initialised = 0;
        self.start.as_ptr()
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

    #[inline(always)]
    fn padding_of(&self, bytes: usize) -> usize {
        padding_for(bytes, self.pool.runs().stride())
    }

    /// Frees the chunks that the first `bytes` do not need, which is all of them for 0. Those bytes may move.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if self.capacity == 0 {
            return;
        }
        let (run, passed) = (self.lent(), self.passed());
        if bytes == 0 {
            self.let_go();
            // SAFETY: the invariant on `start`, which no longer covers it.
            return unsafe { self.pool.runs().give(run) };
        }
        let runs = self.pool.runs();
        let end: usize = passed + bytes.min(self.capacity);
        let kept = passed - passed % runs.stride()..end + self.padding_of(end);
        if kept.len() < run.bytes {
            // SAFETY: the invariant on `start`, which is mended next.
            let shorter: Lent = unsafe { runs.keep(run, kept.clone()) };
            // SAFETY: it has the bytes from `start` on.
            unsafe { self.hold(shorter, passed - kept.start) };
            self.initialised = self.initialised.min(kept.end).saturating_sub(kept.start);
        }
    }

    /// Cuts a run that has only grown down to that of a value of `layout`, as which it is aligned.
    pub(super) fn fit(&mut self, layout: Layout) {
        if layout.size() < self.capacity {
            // SAFETY: the invariant on `start`, which is mended next.
            let fitted = unsafe { self.pool.runs().realloc(self.lent(), layout) };
            // SAFETY: the result is ours.
            unsafe { self.hold(fitted.expect("shrinking cannot fail"), 0) };
            self.initialised = 0;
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

    /// Whether `at`, which is within the capacity, is the start or the end of a chunk.
    #[inline(always)]
    pub(super) fn ends_chunk(&self, at: usize) -> bool {
        at == 0 || self.padding_of(self.capacity - at) == 0
    }

    /// Gives the bytes from `at` on to a run of their own, if that is all of them, or if a chunk ends there
    /// and `RunSource::split` can.
    #[inline]
    pub(super) fn split_off(&mut self, at: usize, may_copy: bool) -> Option<Self> {
        let rest = self.capacity.checked_sub(at)?;
        if !self.ends_chunk(at) {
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
            tail.initialised = self.initialised.saturating_sub(front.bytes);
            self.initialised -= tail.initialised;
        }
        Some(tail)
    }

    /// Gives the last chunks to a run of their own, if the `spare` bytes at the end have whole chunks for `bytes`.
    pub(super) fn split_spare(&mut self, spare: usize, bytes: usize) -> Option<Self> {
        let room: usize = bytes + self.padding_of(bytes);
        (room <= spare).then(|| self.split_off(self.capacity.checked_sub(room)?, true))?
    }

    /// Whether it has the very source of `other`, so that each could hold the other's run.
    pub(super) fn is_beside(&self, other: &Self) -> bool {
        ptr::eq(self.pool.runs(), other.pool.runs())
    }

    /// Takes over the run of `tail`, if all of that lies just after this one's and the source can join them.
    pub(super) fn join(&mut self, tail: &mut Self) -> Option<()> {
        let (front, back) = (self.lent(), tail.lent());
        let touches: bool =
            self.capacity > 0 && tail.capacity > 0 && front.at(front.bytes) == tail.start;
        let may_join: bool = touches && tail.passed() == 0 && self.is_beside(tail);
        let joined: Lent = may_join.then(|| self.pool.runs().join(front, back))??;
        // SAFETY: both were ours, and `tail` gives its own up next.
        unsafe { self.hold(joined, self.passed()) };
        tail.let_go();
        Some(())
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

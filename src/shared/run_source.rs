//! What a handle takes its memory from.

use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;

use crate::OutOfMemory;

/// Whole chunks that a source has lent. It is `pub` only so that a sealed trait can name it.
#[derive(Clone, Copy, Debug)]
pub struct Lent {
    pub(crate) first: NonNull<u8>,
    pub(crate) bytes: usize,
    /// What else the source needs to know when it gets them back.
    pub(crate) place: u16,
}

impl Lent {
    /// The address `bytes` on from the first.
    #[inline(always)]
    pub(crate) fn at(self, bytes: usize) -> NonNull<u8> {
        self.first.map_addr(|address| address.saturating_add(bytes))
    }
}

/// The chunks of `size` that `bytes` take up, which is one for 0.
#[inline(always)]
pub(crate) fn chunks_for(bytes: usize, size: usize) -> usize {
    let last = bytes.saturating_sub(1);
    // A division takes longer than the rest of a call, and most pools can do without.
    if size & size.wrapping_sub(1) == 0 {
        (last >> size.trailing_zeros()) + 1
    } else if last < size {
        1
    } else {
        last / size + 1
    }
}

/// How many bytes it takes to make `bytes` whole chunks of `size`. Most pools need no division for it.
#[inline(always)]
pub(crate) fn padding_for(bytes: usize, size: usize) -> usize {
    match size & (size - 1) {
        0 => bytes.wrapping_neg() & (size - 1),
        _ => (size - bytes % size) % size,
    }
}

/// Runs of equal chunks, measured in bytes. A run's `bytes` are the fewest chunks that hold what was
/// asked for, and at least one. It is `pub` only so that a sealed trait can name it.
///
/// A run that has only been through `take` and `realloc` holds a *value*, and is known by its address and size.
///
/// # Safety
/// A run is aligned as asked, derives from its block, and is its taker's alone until it is given back or
/// the source is dropped. One that moves keeps its contents. A call that fails changes nothing.
pub unsafe trait RunSource {
    /// The size of a chunk.
    fn stride(&self) -> usize;

    fn take(&self, layout: Layout) -> Result<Lent, OutOfMemory>;

    /// Like `take`, for what mostly fits one chunk.
    #[inline(always)]
    fn take_value(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        self.take(layout).map(|run| run.first)
    }

    /// Like `take`, for a buffer. That keeps the run's `place`, so the source has more runs to choose from.
    #[inline(always)]
    fn take_for_buffer(&self, layout: Layout) -> Result<Lent, OutOfMemory> {
        self.take(layout)
    }

    /// The run of the value of `bytes` at `first`.
    fn run_of(&self, first: NonNull<u8>, bytes: usize) -> Lent;

    /// Frees a run without waiting for the pool's lock, unless a budget then has waiters to serve or pages to give back.
    ///
    /// # Safety
    /// This source lent it, and it is not used again.
    unsafe fn give(&self, run: Lent);

    /// Like `give`, for the run of a value. It is quickest for one chunk.
    ///
    /// # Safety
    /// As for `give`.
    #[inline(always)]
    unsafe fn give_value(&self, first: NonNull<u8>, bytes: usize) {
        // SAFETY: the same contract.
        unsafe { self.give(self.run_of(first, bytes)) }
    }

    /// Makes it a run for `new`, with as much of its contents as fits. That cannot fail if it is long enough
    /// and so aligned.
    ///
    /// # Safety
    /// As for `give`, if it succeeds.
    unsafe fn realloc(&self, run: Lent, new: Layout) -> Result<Lent, OutOfMemory>;

    /// Frees all but the bytes that are `kept`, which may move.
    ///
    /// # Safety
    /// As for `give`. They are whole chunks of the run, at least one.
    unsafe fn keep(&self, run: Lent, kept: Range<usize>) -> Lent;

    /// Makes two runs of one, whatever limit there is. `None` if that takes a copy, and either it `may_copy`
    /// not or there is no memory.
    ///
    /// # Safety
    /// As for `give`, if it succeeds. There are whole chunks, at least one, on both sides of `at`.
    unsafe fn split(&self, run: Lent, at: usize, may_copy: bool) -> Option<[Lent; 2]>;

    /// Two runs of this source as one, if it can take them back so. `back` begins where `front` ends.
    fn join(&self, front: Lent, back: Lent) -> Option<Lent>;

    /// `chunk` with the provenance of its block, unless the lock is busy.
    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>>;

    /// How many bytes a buffer of `capacity` should add when it is full.
    #[inline]
    fn growth_step(&self, capacity: usize) -> usize {
        capacity
    }
}

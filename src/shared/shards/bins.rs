//! The runs in a shard: a list for each length, and how many there may be in all.
//!
//! A thread may keep as many runs as it has had to fetch from the pool. So one that takes and frees
//! soon has room for all that it needs, and one that only frees passes them on in small batches.

use core::ptr::NonNull;

use super::consumed::Consumed;
use super::handover::Handover;
use crate::storage::{Link, Links, shadow};
use crate::{Pool, UserAllocator};

/// The longest run that has a bin.
pub(super) const LONGEST: usize = 64;

/// The bounds on the runs that a shard may hold. The upper one bounds the pause of emptying it.
const LEAST_ALLOWED: u32 = 128;
const MOST_ALLOWED: u32 = 4096;

/// A refill stops at this many chunks.
const REFILL_CHUNKS: usize = 256;

/// One request served, in `Bins::tally`.
const SERVED: u64 = 1 << 32;

/// All zeros is empty.
pub(super) struct Bins {
    /// The requests served, times `SERVED`, plus the runs that there is still room for. One counter is
    /// one store.
    tally: u64,
    /// The runs that are here, and those that there is room for.
    allowed: u32,
    /// The size of the last refill of single chunks, since the bins were emptied.
    singles: usize,
    /// Whether the source may have written to chunks, for Valgrind.
    pub(super) filled: bool,
    pub(super) consumed: Consumed,
    /// Invariant: each leads by guarded links through runs that are ours alone, and one chunk longer
    /// than its index.
    heads: [Link; LONGEST],
}

impl Bins {
    #[inline(always)]
    fn room(&self) -> u32 {
        self.tally as u32
    }

    /// Takes the run of `length` that was given last, if it starts at a multiple of `align`.
    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        length: usize,
        stride: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let head = self.heads.get_mut(length.wrapping_sub(1))?;
        let aligned = |first: &NonNull<u8>| {
            align <= align_of::<Link>() || first.addr().get() & (align - 1) == 0
        };
        let first = head.filter(aligned)?;
        // SAFETY: the invariant on `heads`.
        *head = unsafe { Links::Guarded.read(first) };
        self.tally = self.tally.wrapping_add(SERVED + 1);
        if cfg!(feature = "valgrind") && !self.filled {
            shadow::reveal_unwritten(first, length * stride);
        } else {
            shadow::reveal(first, length * stride);
        }
        Some(first)
    }

    /// `None` if the run has no bin, or there is no room.
    ///
    /// # Safety
    /// It is `length` chunks, `stride` apart, that are ours alone if this succeeds.
    #[inline(always)]
    pub(super) unsafe fn push(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        stride: usize,
    ) -> Option<()> {
        let room = self.room();
        let head = self
            .heads
            .get_mut(length.wrapping_sub(1))
            .filter(|_| room > 0)?;
        self.tally -= 1;
        shadow::hide(first, length * stride);
        // SAFETY: a chunk is aligned for a link, and this one is ours.
        unsafe { Links::Guarded.write(first, head.replace(first)) };
        Some(())
    }

    fn allow(&mut self, more: u32) {
        let more = more.min(MOST_ALLOWED - self.allowed);
        self.allowed += more;
        self.tally += u64::from(more);
    }

    /// Takes what other threads have freed, as far as there is room.
    pub(super) fn take_over(&mut self, handover: &mut Handover, stride: usize) {
        while self.room() > 0 {
            let Some((first, length)) = handover.pop() else {
                break;
            };
            // SAFETY: the run is ours now, and it came from a bin, so it has one.
            unsafe { self.push(first, length, stride) };
            self.allow(1);
        }
    }

    /// Follows a request for `length` that the pool had to serve. Takes more such runs, if it has them ready.
    pub(super) fn refill(&mut self, length: usize, pool: &mut Pool<impl UserAllocator>) {
        self.allow(1);
        let mut batch = REFILL_CHUNKS / length;
        if length == 1 {
            // These are cut afresh, so a thread gets many only once it has used up a few.
            self.singles = (self.singles * 2).clamp(4, batch);
            batch = self.singles;
        }
        for _ in 0..batch {
            let Some(first) = (self.room() > 0).then(|| pool.take_ready(length)).flatten() else {
                break;
            };
            // SAFETY: it has just been taken, and there is room.
            unsafe { self.push(first, length, pool.alloc_size()) };
            self.allow(1);
        }
    }

    /// Follows a free that the pool had to take. If that was for want of room, `give` gets all the runs.
    pub(super) fn spill(&mut self, stride: usize, give: impl FnMut(NonNull<u8>, usize)) {
        if self.room() == 0 {
            self.empty(stride, give);
            self.allowed = (self.allowed / 2).max(LEAST_ALLOWED);
            self.tally = self.tally & !(SERVED - 1) | u64::from(self.allowed);
        }
    }

    /// Passes every run, with its length, to `give`.
    pub(super) fn empty(&mut self, stride: usize, mut give: impl FnMut(NonNull<u8>, usize)) {
        let count = self.allowed - self.room();
        self.singles = 0;
        for length in 1..=LONGEST {
            while let Some(first) = self.pop(length, stride, 1) {
                give(first, length);
            }
        }
        self.tally = self.tally.wrapping_sub(u64::from(count) * SERVED);
    }

    /// The requests served since the last call. It wraps, which costs no more than a wrong guess.
    pub(super) fn take_served(&mut self) -> u32 {
        let served = (self.tally / SERVED) as u32;
        self.tally %= SERVED;
        served
    }
}

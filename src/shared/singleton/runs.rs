//! The runs of the handles and of collections, which are measured in bytes.

use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;

use super::SingletonPool;
use crate::pool::Relocation;
use crate::shared::{Lent, RunSource, chunks_for};
use crate::{Lock, OutOfMemory, Pool, UserAllocator};

#[inline(always)]
fn lent(first: NonNull<u8>, bytes: usize) -> Lent {
    Lent {
        first,
        bytes,
        place: 0,
    }
}

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    /// A buffer's `Drop` is small enough to be inlined if this is not, so the buffer can stay in registers.
    ///
    /// # Safety
    /// It is a run of this pool for `bytes`, and is not used again.
    #[inline(never)]
    unsafe fn give_bytes(&self, first: NonNull<u8>, bytes: usize) {
        // SAFETY: the same contract. A pool that has chunks is built, and knows its stride.
        unsafe { (self.ladder).give(0, first, chunks_for(bytes, self.ladder.stride(0))) }
    }

    #[inline(never)]
    fn take_large_value(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.take(layout).ok().map(|run| run.first)
    }
}

// SAFETY: the pool's runs are so, each whole-chunk part of one is a run too, and the pool has no safe call that
// takes back chunks in use.
unsafe impl<A: UserAllocator, L: Lock> RunSource for SingletonPool<A, L> {
    #[inline(always)]
    fn stride(&self) -> usize {
        self.alloc_size()
    }

    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>> {
        self.ladder.own_pointer(chunk)
    }

    #[inline(always)]
    fn take(&self, layout: Layout) -> Result<Lent, OutOfMemory> {
        let stride: usize = self.alloc_size();
        let length: usize = chunks_for(layout.size(), stride);
        let first = self.ladder.take(0, length, layout.align());
        Ok(lent(first.ok_or(OutOfMemory::POOL)?, length * stride))
    }

    #[inline(always)]
    fn take_value(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        let first = match layout.size() <= self.ladder.stride(0) {
            true => self.ladder.take(0, 1, layout.align()),
            false => self.take_large_value(layout),
        };
        first.ok_or(OutOfMemory::POOL)
    }

    #[inline]
    fn run_of(&self, first: NonNull<u8>, bytes: usize) -> Lent {
        let stride: usize = self.alloc_size();
        lent(first, chunks_for(bytes, stride) * stride)
    }

    #[inline(always)]
    unsafe fn give(&self, run: Lent) {
        // SAFETY: the caller's promise.
        unsafe { self.give_bytes(run.first, run.bytes) }
    }

    #[inline(always)]
    unsafe fn give_value(&self, first: NonNull<u8>, bytes: usize) {
        match bytes <= self.ladder.stride(0) {
            // SAFETY: the caller's promise.
            true => unsafe { self.ladder.give(0, first, 1) },
            // SAFETY: the caller's promise.
            false => unsafe { self.give_bytes(first, bytes) },
        }
    }

    unsafe fn realloc(&self, run: Lent, new: Layout) -> Result<Lent, OutOfMemory> {
        let (Lent { first, bytes, .. }, stride) = (run, self.alloc_size());
        let (length, new_length) = (chunks_for(bytes, stride), chunks_for(new.size(), stride));
        // SAFETY: the caller's promise.
        if let Some(moved) = unsafe {
            self.ladder
                .move_cached(0, first, length, new_length, new.align())
        } {
            return Ok(lent(moved, new_length * stride));
        }
        let plan = |pool: &mut Pool<A>, may_grow: bool| {
            // SAFETY: the caller's promise.
            let moved = unsafe { pool.move_short_run(first, length, new_length, new.align()) };
            // SAFETY: the caller's promise; that has changed nothing if it failed.
            let plan =
                || unsafe { pool.plan_realloc(first, length, new_length, new.align(), may_grow) };
            moved.map(Relocation::in_place).or_else(plan)
        };
        // SAFETY: the plan is our pool's, for the caller's run.
        let moved = unsafe { (self.ladder).realloc_with(0, |rungs| Self::search(rungs, plan)) };
        Ok(lent(moved.ok_or(OutOfMemory::POOL)?, new_length * stride))
    }

    unsafe fn keep(&self, run: Lent, kept: Range<usize>) -> Lent {
        for freed in [0..kept.start, kept.end..run.bytes] {
            let length: usize = freed.len() / self.alloc_size();
            // SAFETY: the caller's promise.
            unsafe { self.ladder.give_in_order(0, run.at(freed.start), length) };
        }
        lent(run.at(kept.start), kept.len())
    }

    #[inline]
    unsafe fn split(&self, run: Lent, at: usize, _: bool) -> Option<[Lent; 2]> {
        Some([lent(run.first, at), lent(run.at(at), run.bytes - at)])
    }

    /// Each block ends in its trailer, so runs that touch are of one block.
    fn join(&self, front: Lent, back: Lent) -> Option<Lent> {
        Some(lent(front.first, front.bytes + back.bytes))
    }
}

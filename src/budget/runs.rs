//! An account as a source of runs: each call charges it first, and then asks the pool.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::accounts::Account;
use super::memory::{Memory, SMALLEST_BLOCK};
use crate::shared::{Granted, RunSource};
use crate::{OutOfMemory, Pool};

/// A run that grows to this many bytes is best in a block of its own, which grows without a copy.
const LARGE: usize = 256 << 10;

impl Account<Memory> {
    /// The bytes of the chunks that `bytes` take up, which is one for 0.
    #[inline(always)]
    fn cost_of(&self, bytes: usize) -> usize {
        self.memory().pool.length_for(bytes) * self.stride()
    }

    /// Charges `cost`, and keeps that charge only if `take` succeeds.
    #[inline(always)]
    fn paying<R>(
        &self,
        cost: usize,
        take: impl FnOnce() -> Result<R, OutOfMemory>,
    ) -> Result<R, OutOfMemory> {
        self.charge(cost)?;
        let taken = take().inspect_err(|_| self.release(cost))?;
        self.keep_residency(0);
        Ok(taken)
    }

    /// Follows a call that has freed chunks worth `cost`.
    #[inline(always)]
    fn refund(&self, cost: usize) {
        self.release(cost);
        self.keep_residency(cost);
    }

    /// Follows the shortening of a run from `bytes` to `kept`. If every such run held on to a large block,
    /// the blocks' bookkeeping alone would in time pass the limit.
    fn note_cut(&self, bytes: usize, kept: usize) {
        let pool = &self.memory().pool;
        if bytes >= SMALLEST_BLOCK && kept <= bytes / 2 && !pool.is_held_here() {
            pool.with(Pool::expect_cuts);
        }
    }

    #[inline(always)]
    pub(super) fn keep_residency(&self, freed: usize) {
        #[cold]
        #[inline(never)]
        fn follow(account: &Account<Memory>, freed: usize) {
            let memory = account.memory();
            if memory.follow(freed, account.topmost().used()) && !memory.pool.is_held_here() {
                memory.sweep();
            }
        }
        if self.memory().holds_too_much() {
            follow(self, freed);
        }
    }
}

// SAFETY: the runs are the pool's, which lives as long as any account of its tree.
unsafe impl RunSource for Account<Memory> {
    #[inline(always)]
    fn stride(&self) -> usize {
        self.memory().pool.stride()
    }

    #[cfg(segpool_allocator)]
    fn own_pointer(&self, chunk: NonNull<u8>) -> Option<NonNull<u8>> {
        self.memory().pool.own_pointer(chunk)
    }

    #[inline(always)]
    fn take(&self, layout: Layout) -> Granted {
        let pool = &self.memory().pool;
        let (length, stride) = pool.length_and_stride(layout.size());
        let take = || {
            pool.take_chunks(length, stride, layout.align())
                .ok_or(OutOfMemory::POOL)
        };
        Ok((self.paying(length * stride, take)?, length * stride))
    }

    #[inline]
    fn take_value(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        self.take(layout).map(|(first, _)| first)
    }

    #[inline(never)]
    unsafe fn give(&self, first: NonNull<u8>, bytes: usize) {
        // SAFETY: the same contract.
        unsafe { self.memory().pool.give(first, bytes) };
        self.refund(self.cost_of(bytes));
    }

    #[inline(never)]
    unsafe fn give_end(&self, start: NonNull<u8>, bytes: usize) {
        let pool = &self.memory().pool;
        let (length, stride) = pool.length_and_stride(bytes);
        // SAFETY: the run begins there.
        let first = unsafe { start.sub(length * stride - bytes) };
        // SAFETY: the caller's promise.
        unsafe { pool.give_chunks(first, length, stride) };
        self.refund(length * stride);
    }

    #[inline]
    unsafe fn give_front(&self, first: NonNull<u8>, bytes: usize) {
        // SAFETY: the same contract.
        unsafe { self.memory().pool.give_front(first, bytes) };
        self.refund(bytes);
    }

    unsafe fn shorten(&self, first: NonNull<u8>, bytes: usize, kept: usize) {
        // SAFETY: the same contract.
        unsafe { self.memory().pool.shorten(first, bytes, kept) };
        self.note_cut(bytes, kept);
        self.refund(bytes - kept);
    }

    unsafe fn realloc(&self, first: NonNull<u8>, bytes: usize, new: Layout) -> Granted {
        let (pool, old, cost) = (
            &self.memory().pool,
            self.cost_of(bytes),
            self.cost_of(new.size()),
        );
        let added = cost.saturating_sub(old);
        let (moved, capacity) = self.paying(added, || match added > 0 && cost >= LARGE {
            // SAFETY: the same contract. The source is ours, and does not unwind.
            true => unsafe { pool.grow_in_own_block(first, bytes, new) },
            // SAFETY: the same contract.
            false => unsafe { pool.realloc(first, bytes, new) },
        })?;
        let dropped = old.saturating_sub(cost);
        self.keep_residency(if moved == first { dropped } else { old });
        if dropped > 0 {
            self.note_cut(old, cost);
            self.release(dropped);
        }
        Ok((moved, capacity))
    }

    /// Near the limit it is smaller, so that several growing buffers fill a budget between them. It always
    /// fits, as a refused step would leave each append to grow the buffer by itself.
    fn growth_step(&self, capacity: usize) -> usize {
        let available = self.available();
        (available / 16)
            .clamp(capacity / 8, capacity)
            .min(available / 2)
    }
}

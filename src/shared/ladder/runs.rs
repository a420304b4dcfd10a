//! Taking and giving runs: by way of this thread's shard, and else under the lock.

use core::ptr::NonNull;

use super::{Ladder, Rungs};
use crate::pool::{Relocation, is_quick_to_move};
#[cfg(segpool_shards)]
use crate::shared::shards::are_for;
use crate::{Lock, UserAllocator};

/// The most bytes that are copied under the lock. More would keep other threads waiting for longer than
/// it takes to lock again.
const COPIED_UNDER_LOCK: usize = 4096;

impl<A: UserAllocator, L: Lock, const RUNGS: usize> Ladder<A, L, RUNGS> {
    /// Takes `length` chunks at a multiple of `align`, a power of two, if this thread has them ready.
    #[inline(always)]
    #[cfg_attr(not(segpool_shards), expect(unused_variables))]
    pub(crate) fn take_cached(
        &self,
        rung: usize,
        length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        #[cfg(segpool_shards)]
        if are_for::<L>() {
            return self.outside.shards.take(rung, length, align);
        }
        None
    }

    /// Takes `length` chunks at a multiple of `align`, a power of two.
    #[inline(always)]
    pub(crate) fn take(&self, rung: usize, length: usize, align: usize) -> Option<NonNull<u8>> {
        (self.take_cached(rung, length, align)).or_else(|| self.take_locked(rung, length, align))
    }

    #[inline(never)]
    fn take_locked(&self, rung: usize, length: usize, align: usize) -> Option<NonNull<u8>> {
        self.unless_held_here(|rungs| {
            (rungs.take(rung, length, align)).inspect(|_| rungs.tend_shard(rung, length, true))
        })?
    }

    /// Frees `length` chunks, at least one, to wait for the next run of that length.
    ///
    /// # Safety
    /// They are chunks of that rung that are in use, and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn give(&self, rung: usize, first: NonNull<u8>, length: usize) {
        // SAFETY: the same contract.
        if !unsafe { self.give_cached(rung, first, length) } {
            // SAFETY: the same contract.
            unsafe { self.give_locked(rung, first, length) }
        }
    }

    /// Like `give`, if this thread's shard has room. Says whether it had.
    ///
    /// # Safety
    /// As for `give`, if it succeeds.
    #[inline(always)]
    #[cfg_attr(not(segpool_shards), expect(unused_variables))]
    pub(crate) unsafe fn give_cached(
        &self,
        rung: usize,
        first: NonNull<u8>,
        length: usize,
    ) -> bool {
        #[cfg(segpool_shards)]
        if are_for::<L>() {
            // SAFETY: the same contract.
            return unsafe { self.outside.shards.give(rung, first, length) };
        }
        false
    }

    /// # Safety
    /// As for `give`.
    #[inline(never)]
    unsafe fn give_locked(&self, rung: usize, first: NonNull<u8>, length: usize) {
        let give = |rungs: &mut Rungs<'_, A, L, RUNGS>| {
            // SAFETY: the caller's promise.
            unsafe { rungs.pools()[rung].give_chunks(first, length) };
            rungs.tend_shard(rung, length, false);
        };
        // SAFETY: the caller's promise.
        unsafe { self.free_or_defer(rung, first, || length, give) }
    }

    /// Frees `length` chunks, perhaps none, where they join their neighbours.
    ///
    /// # Safety
    /// As for `give`.
    pub(crate) unsafe fn give_in_order(&self, rung: usize, first: NonNull<u8>, length: usize) {
        // SAFETY: the caller's promise.
        let give = |rungs: &mut Rungs<'_, A, L, RUNGS>| unsafe {
            rungs.pools()[rung].insert_run(first, length)
        };
        if length > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.free_or_defer(rung, first, || length, give) }
        }
    }

    /// Grows a run by copying it to one that this thread has ready, if that is quicker than the lock.
    ///
    /// # Safety
    /// As for `give`, if it succeeds.
    #[inline]
    pub(crate) unsafe fn move_cached(
        &self,
        rung: usize,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let bytes: usize = length * self.stride(rung);
        let moved: NonNull<u8> = is_quick_to_move(bytes, length, new_length)
            .then(|| self.take_cached(rung, new_length, align))??;
        // SAFETY: both runs are in use, so they are apart, and the new one is longer.
        unsafe { moved.copy_from_nonoverlapping(first, bytes) };
        // SAFETY: the caller goes on with `moved`.
        unsafe { self.give(rung, first, length) };
        Some(moved)
    }

    /// Has `plan` find a run's new place under the lock, and makes a long copy outside it.
    ///
    /// # Safety
    /// The plan is new, and that of the pool of `rung`. The run is the caller's.
    pub(crate) unsafe fn realloc_with(
        &self,
        rung: usize,
        plan: impl FnOnce(&mut Rungs<'_, A, L, RUNGS>) -> Option<Relocation>,
    ) -> Option<NonNull<u8>> {
        let outcome = self.unless_held_here(|rungs| {
            let relocation = plan(rungs)?;
            Some(match relocation.bytes() {
                // SAFETY: the caller's promise.
                ..=COPIED_UNDER_LOCK => Ok(unsafe { rungs.pools()[rung].relocate(relocation) }),
                _ => Err(relocation),
            })
        })??;
        Some(outcome.unwrap_or_else(|relocation| {
            // SAFETY: the run is the caller's, and a reset would break its own contract.
            let (moved, (vacated, length)) = unsafe { relocation.copy() };
            // SAFETY: nobody needs those chunks now.
            unsafe { self.give_in_order(rung, vacated, length) };
            moved
        }))
    }
}

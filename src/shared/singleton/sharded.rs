//! Where a pool's calls meet its shards. Builds with no shards have `unsharded` in its place.

use core::ptr::NonNull;

use super::SingletonPool;
use crate::shared::shards::{Shards, are_for, enrol_this_thread};
use crate::{Lock, Pool, UserAllocator};

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    #[inline(always)]
    fn shards(&self) -> Option<&Shards> {
        are_for::<L>().then_some(&self.shards)
    }

    #[inline(always)]
    pub(super) fn take_from_shard(
        &self,
        length: usize,
        stride: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        self.shards()?.take(length, stride, align)
    }

    /// # Safety
    /// It is `length` chunks of this pool that are in use, and if this succeeds are not used again.
    #[inline(always)]
    pub(super) unsafe fn give_to_shard(
        &self,
        first: NonNull<u8>,
        length: usize,
        stride: usize,
    ) -> bool {
        // SAFETY: the same contract.
        self.shards()
            .is_some_and(|shards| unsafe { shards.give(first, length, stride) })
    }

    /// # Safety
    /// As for `give_to_shard`, for a run of `bytes`.
    #[inline(always)]
    pub(super) unsafe fn give_front_to_shard(&self, first: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the same contract.
        self.shards()
            .is_some_and(|shards| unsafe { shards.give_front(first, bytes) })
    }

    /// Gives `pool` what this thread has consumed of stream buffers.
    ///
    /// # Safety
    /// It is this one's.
    #[inline(always)]
    pub(super) unsafe fn return_consumed(&self, pool: &mut Pool<A>) {
        if let Some(shards) = self.shards() {
            // SAFETY: the caller's promise.
            unsafe { shards.return_consumed(pool) };
        }
    }

    /// Gives `pool` every free chunk.
    ///
    /// # Safety
    /// It is this one's.
    #[inline(always)]
    pub(super) unsafe fn close_shards(&self, pool: &mut Pool<A>) {
        if let Some(shards) = self.shards() {
            // SAFETY: the caller's promise.
            unsafe { shards.close(pool) };
            // Until then, other threads could free one run and take another.
            // SAFETY: likewise.
            unsafe { self.deferred.free_to(pool) };
        }
    }

    /// Makes `attempt`, whose second argument says whether it may add a block or fail for good. That is
    /// so only once the pool has every free chunk, and the shards are closed only if it comes to that.
    /// A call that `adds_blocks` may also add one as room to spare.
    ///
    /// # Safety
    /// `pool` is this one's.
    #[inline(always)]
    pub(super) unsafe fn search<R>(
        &self,
        pool: &mut Pool<A>,
        adds_blocks: bool,
        attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>,
    ) -> Option<R> {
        match self.shards().filter(|shards| !shards.are_closed()) {
            None => attempt(pool, true),
            // SAFETY: the same contract.
            Some(shards) => unsafe { self.search_beside(shards, pool, adds_blocks, attempt) },
        }
    }

    /// # Safety
    /// As for `search`, and the shards are this one's.
    #[inline(never)]
    unsafe fn search_beside<R>(
        &self,
        shards: &Shards,
        pool: &mut Pool<A>,
        adds_blocks: bool,
        attempt: impl Fn(&mut Pool<A>, bool) -> Option<R>,
    ) -> Option<R> {
        let mut found = attempt(pool, false);
        if found.is_some() {
            return found;
        }
        // SAFETY: the caller's promise.
        if unsafe { shards.empty_own(pool) } {
            found = attempt(pool, false);
        }
        if found.is_none() {
            // SAFETY: the caller's promise.
            unsafe { self.close_shards(pool) };
            found = attempt(pool, false);
        }
        if found.is_none() {
            return attempt(pool, true);
        }
        // SAFETY: the caller's promise.
        unsafe { shards.note_shortage(pool, adds_blocks) };
        found
    }

    /// Follows a locked call that was `taking` or giving a plain run of `length`. Returns what to pass to
    /// `enrol_if` once the lock is released.
    ///
    /// # Safety
    /// `pool` is this one's.
    #[inline(always)]
    pub(super) unsafe fn tend_shard(
        &self,
        pool: &mut Pool<A>,
        length: usize,
        taking: bool,
    ) -> bool {
        // SAFETY: the caller's promise.
        self.shards()
            .is_some_and(|shards| unsafe { shards.tend(pool, length, taking) })
    }

    #[inline(always)]
    pub(super) fn enrol_if(wanted: bool) {
        if wanted {
            enrol_this_thread();
        }
    }
}

//! Runs that were freed while someone kept the pool's lock.
//!
//! A source runs under its pool's lock, and it or an out-of-memory handler behind it may free to
//! another pool. If that free waited, two threads could each wait for the other's lock. So a free that
//! finds the lock taken leaves its run here, and whoever takes the lock next frees it.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, fence};

use crate::storage::{Links, shadow};
use crate::{Pool, UserAllocator};

/// Set in a link to a run of several chunks. Only the first word of a free chunk may be written, so
/// such a run keeps its length in its second chunk.
const SEVERAL: usize = 1;

/// A stack that any thread may push on, and that is only ever emptied whole.
pub(super) struct DeferredFrees(
    /// Invariant: leads by guarded links through runs that are ours, and that the pool counts as in use.
    AtomicPtr<u8>,
);

impl DeferredFrees {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// # Safety
    /// `first` is `length` chunks of the pool, `stride` apart, that are in use and are not used again.
    #[cold]
    pub(super) unsafe fn push(&self, first: NonNull<u8>, length: usize, stride: usize) {
        if length == 0 {
            return;
        }
        shadow::hide(first, length * stride);
        let mut link = first.as_ptr();
        if length > 1 {
            link = link.map_addr(|address| address | SEVERAL);
            let second = first.map_addr(|address| address.saturating_add(stride));
            // SAFETY: the second chunk is ours too.
            unsafe {
                Links::Guarded.write(second, NonNull::new(ptr::without_provenance_mut(length)))
            };
        }
        let _ = self.0.fetch_update(Release, Relaxed, |next| {
            // SAFETY: the chunk is ours until the exchange succeeds.
            unsafe { Links::Guarded.write(first, NonNull::new(next)) };
            Some(link)
        });
        // It pairs with the one in `Rungs::free_latecomers`.
        fence(SeqCst);
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// Frees the runs, if there are any.
    ///
    /// # Safety
    /// They are `pool`'s.
    #[inline(always)]
    pub(super) unsafe fn free_to(&self, pool: &mut Pool<impl UserAllocator>) {
        if !self.is_empty() {
            // SAFETY: the same contract.
            unsafe { self.free_all_to(pool) }
        }
    }

    /// # Safety
    /// As for `free_to`.
    #[cold]
    #[inline(never)]
    unsafe fn free_all_to(&self, pool: &mut Pool<impl UserAllocator>) {
        let mut link = self.0.swap(ptr::null_mut(), Acquire);
        while let Some(first) = NonNull::new(link.map_addr(|address| address & !SEVERAL)) {
            let several = link.addr() & SEVERAL != 0;
            // A double free is reported before its link is followed.
            pool.chunk_pool()
                .expect_in_use(first, 1 + usize::from(several));
            let read = |chunk| {
                // SAFETY: the invariant on the stack.
                unsafe { Links::Guarded.read(chunk) }.map_or(ptr::null_mut(), NonNull::as_ptr)
            };
            link = read(first);
            let second = first.map_addr(|address| address.saturating_add(pool.alloc_size()));
            let length = if several { read(second).addr() } else { 1 };
            // SAFETY: likewise, and the stack no longer has it.
            unsafe { pool.give_chunks(first, length) };
        }
    }
}

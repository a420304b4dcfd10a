//! The runs of the handles and of collections, which are measured in bytes.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::SingletonPool;
use crate::{Lock, Pool, UserAllocator};

/// The most bytes that are copied under the lock. More would keep other threads waiting for longer than
/// it takes to lock again.
const COPIED_UNDER_LOCK: usize = 4096;

/// The chunks of `size` that `bytes` take up, which is one for 0.
#[inline(always)]
fn chunks_for(bytes: usize, size: usize) -> usize {
    let last = bytes.saturating_sub(1);
    // A division takes longer than the rest of a call, and most pools can do without.
    if size & (size - 1) == 0 {
        (last >> size.trailing_zeros()) + 1
    } else if last < size {
        1
    } else {
        last / size + 1
    }
}

impl<A: UserAllocator, L: Lock> SingletonPool<A, L> {
    /// The chunks that `bytes` take up, which is one for 0.
    #[inline(always)]
    pub(crate) fn length_for(&self, bytes: usize) -> usize {
        chunks_for(bytes, self.alloc_size())
    }

    /// Takes a run, and says how many bytes it has.
    #[inline(always)]
    pub(crate) fn take_bytes(&self, layout: Layout) -> Option<(NonNull<u8>, usize)> {
        let length = self.length_for(layout.size());
        let first = self.with(|pool| pool.take_aligned_chunks(length, layout.align()))?;
        Some((first, length * self.alloc_size()))
    }

    /// Frees a run without waiting. If this thread holds the lock, the run stays in use instead.
    ///
    /// # Safety
    /// It is the chunks of this pool that `bytes` take up, which are in use and are not used again.
    #[inline(always)]
    pub(crate) unsafe fn give_bytes(&self, first: NonNull<u8>, bytes: usize) {
        if !self.state.is_held_here() {
            let length = self.length_for(bytes);
            // SAFETY: the caller's promise.
            let give = |pool: &mut Pool<A>| unsafe { pool.give_chunks(first, length) };
            // SAFETY: likewise.
            unsafe { self.free_or_defer(first, || length, give) }
        }
    }

    /// Frees the chunks of a run that its first `kept` bytes, at least one, do not take up, and says
    /// how many bytes it has left.
    ///
    /// # Safety
    /// As for `give_bytes`, for those chunks.
    pub(crate) unsafe fn shrink_bytes(
        &self,
        first: NonNull<u8>,
        bytes: usize,
        kept: usize,
    ) -> usize {
        let (length, new_length) = (self.length_for(bytes), self.length_for(kept));
        // SAFETY: the caller's promise. Shrinking always succeeds.
        self.with(|pool| unsafe { pool.resize_chunks(first, length, new_length) });
        new_length * self.alloc_size()
    }

    /// Gives a run the size and alignment of `new`, and says how many bytes it then has. `None` leaves it
    /// as it was.
    ///
    /// # Safety
    /// As for `give_bytes`, if it succeeds.
    pub(crate) unsafe fn realloc_bytes(
        &self,
        first: NonNull<u8>,
        bytes: usize,
        new: Layout,
    ) -> Option<(NonNull<u8>, usize)> {
        let (length, new_length) = (self.length_for(bytes), self.length_for(new.size()));
        // SAFETY: the caller's promise.
        let moved = unsafe { self.realloc_chunks(first, length, new_length, new.align(), true) }?;
        Some((moved, new_length * self.alloc_size()))
    }

    /// `Pool::realloc_chunks`, with a long copy made outside the lock. A `collection` may move where
    /// it could have stayed.
    ///
    /// # Safety
    /// As for that call.
    pub(super) unsafe fn realloc_chunks(
        &self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
        align: usize,
        collection: bool,
    ) -> Option<NonNull<u8>> {
        let outcome = self.with(|pool| {
            // SAFETY: the caller's promise.
            let moved = collection
                .then(|| unsafe { pool.move_short_run(first, length, new_length, align) });
            if let Some(moved) = moved.flatten() {
                return Some(Ok(moved));
            }
            // SAFETY: the caller's promise.
            let relocation = unsafe { pool.plan_realloc(first, length, new_length, align, true) }?;
            Some(match relocation.bytes() {
                // SAFETY: it has just been planned.
                ..=COPIED_UNDER_LOCK => Ok(unsafe { pool.relocate(relocation) }),
                _ => Err(relocation),
            })
        })?;
        Some(outcome.unwrap_or_else(|relocation| {
            // SAFETY: the run is the caller's, and a reset would break its own contract.
            let (moved, (vacated, length)) = unsafe { relocation.copy() };
            // SAFETY: nobody needs those chunks now.
            self.with(|pool| unsafe { pool.insert_run(vacated, length) });
            moved
        }))
    }
}

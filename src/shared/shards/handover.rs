//! Runs on their way from a thread that frees to one that allocates.
//!
//! They could go by way of the pool's lists. But their links would be in the other core's cache, and
//! reading each would have to wait for the one before. Here their addresses lie side by side.

use core::ptr::NonNull;

use crate::storage::shadow;

const MOST: usize = 1024;

/// A stack of free runs, each of at most 255 chunks. All zeros is empty.
pub(super) struct Handover {
    count: usize,
    /// Invariant: the first `count` are runs of these `lengths` that are ours alone.
    firsts: [Option<NonNull<u8>>; MOST],
    lengths: [u8; MOST],
}

impl Handover {
    /// Says whether there was room.
    ///
    /// # Safety
    /// It is `length` chunks, `stride` apart, that are ours alone if this succeeds.
    pub(super) unsafe fn push(&mut self, first: NonNull<u8>, length: u8, stride: usize) -> bool {
        let has_room = self.count < MOST;
        if has_room {
            shadow::hide(first, usize::from(length) * stride);
            (self.firsts[self.count], self.lengths[self.count]) = (Some(first), length);
            self.count += 1;
        }
        has_room
    }

    /// The last run and its length. To a sanitizer it is still free.
    pub(super) fn pop(&mut self) -> Option<(NonNull<u8>, usize)> {
        self.count = self.count.checked_sub(1)?;
        Some((self.firsts[self.count]?, self.lengths[self.count].into()))
    }
}

//! The chunks that a thread has consumed from the front of a stream buffer.
//!
//! They come a few at a time, each lot next to the last. In the bins, short buffers would take them, and any
//! that is kept would split the room that the next read needs. Here they join up again, and go back whole.

use core::ptr::NonNull;

use crate::storage::shadow;
use crate::{Pool, UserAllocator};

/// All zeros is empty.
pub(super) struct Consumed {
    /// Invariant: a run of `bytes` that is ours alone.
    first: Option<NonNull<u8>>,
    bytes: usize,
}

impl Consumed {
    /// `None` if there is a run here already, and this one does not follow it. Runs of two blocks never do,
    /// since a block ends with its bookkeeping.
    ///
    /// # Safety
    /// It is a run of `bytes` that derives from its block, and is ours alone if this succeeds.
    #[inline(always)]
    pub(super) unsafe fn join(&mut self, first: NonNull<u8>, bytes: usize) -> Option<()> {
        let end = self.first.get_or_insert(first).addr().get() + self.bytes;
        (end == first.addr().get()).then(|| {
            shadow::hide(first, bytes);
            self.bytes += bytes;
        })
    }

    /// # Safety
    /// The run is `pool`'s.
    pub(super) unsafe fn return_to(&mut self, pool: &mut Pool<impl UserAllocator>) {
        if let Some(first) = self.first.take() {
            let length = core::mem::take(&mut self.bytes) / pool.alloc_size();
            // SAFETY: the invariant on `first`, and the caller's promise.
            unsafe { pool.insert_run(first, length) };
        }
    }
}

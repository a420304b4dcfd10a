//! A large run that grows in a block of its own, for a source that can resize a block without a copy.

use core::ptr::NonNull;

use super::{Pool, Relocation};
use crate::UserAllocator;

impl<A: UserAllocator> Pool<A> {
    /// Like `plan_realloc` for a longer run with the pool's own alignment. If the run is alone in its block,
    /// the block grows. If it has to move and nothing fits, it gets a block to itself for next time.
    ///
    /// # Safety
    /// As for `realloc_chunks`. The source does not unwind, and the pool has no limit.
    pub(crate) unsafe fn plan_growth_in_own_block(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        new_length: usize,
    ) -> Option<Relocation> {
        self.chunks.expect_ends_in_use(first, length);
        let from = self.chunks.own_pointer(first);
        // SAFETY: the same contract.
        if unsafe { self.resize_chunks(from, length, new_length) } {
            return Some(Relocation::in_place(from));
        }
        let block = self
            .chunks
            .block_above(from.addr().get() - 1)
            .filter(|block| block.begin() == from);
        let whole = block.map_or(0, |block| block.chunk_count());
        // SAFETY: likewise. If this succeeds the run is the whole block.
        let take_rest = |pool: &mut Self| unsafe { pool.resize_chunks(from, length, whole) };
        if (length..new_length).contains(&whole) && take_rest(self) {
            // SAFETY: likewise.
            let grown = unsafe { self.with_source().grow_full_block(from, whole, new_length) };
            if grown.is_none() {
                // SAFETY: the run is as it was, and what it has just taken is not needed.
                unsafe { self.resize_chunks(from, whole, length) };
            }
            return grown.map(Relocation::in_place);
        }
        let to = self.take_free_chunks(new_length, 1).or_else(|| {
            self.release_empty_blocks(0);
            self.with_source().add_exact_block(new_length, new_length)
        })?;
        Some(Relocation {
            from,
            to,
            bytes: length * self.alloc_size(),
            vacated: (from, length),
        })
    }
}

//! A large run that grows with its block, for a source that can resize a block without a copy.

use core::ptr::NonNull;

use super::{Pool, Relocation};
use crate::UserAllocator;
use crate::pool::growth::Request;

/// The chunks of a block for a run of `length`. If such runs are cut short and kept, the eighth more lets the
/// next one follow in the same block. Each would otherwise hold on to a block of its own.
fn with_room(length: usize) -> usize {
    length.saturating_add(length / 8)
}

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
        if let Some(whole) = self
            .block_at(from)
            .filter(|whole| (length..new_length).contains(whole))
        {
            // SAFETY: the same contract, and `block_at` has found that the run starts the block.
            if let Some(grown) = unsafe { self.grow_own_block(from, length, whole, new_length) } {
                return Some(Relocation::in_place(grown));
            }
        }
        if new_length < with_room(length) && self.block_at(from).is_some() {
            // Others have taken the room in its block, and would take that of the next after a few more steps.
            // SAFETY: the same contract.
            return unsafe { self.plan_realloc(from, length, new_length, 1, true) };
        }
        let to = self.take_free_chunks(new_length, 1).or_else(|| {
            self.with_source().release_empty_blocks(0);
            self.with_source().grow_by(
                Request::up_to(with_room(new_length), new_length),
                new_length,
            )
        })?;
        Some(Relocation {
            from,
            to,
            bytes: length * self.alloc_size(),
            vacated: (from, length),
        })
    }

    /// The number of chunks in the block that starts at `first`.
    fn block_at(&self, first: NonNull<u8>) -> Option<usize> {
        let block = self.chunks.block_above(first.addr().get() - 1)?;
        (block.begin() == first).then(|| block.chunk_count())
    }

    /// Grows the run at `first` to `new_length` together with its block, if the block's other chunks are free.
    ///
    /// # Safety
    /// As for `plan_growth_in_own_block`, and the run starts a block of `whole` chunks.
    unsafe fn grow_own_block(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        whole: usize,
        new_length: usize,
    ) -> Option<NonNull<u8>> {
        // SAFETY: the same contract.
        unsafe { self.resize_chunks(first, length, whole) }.then_some(())?;
        let resized = [with_room(new_length), new_length]
            .into_iter()
            // SAFETY: the run is now the whole block, and a refusal leaves it so.
            .find_map(|chunks| unsafe {
                self.with_source()
                    .grow_full_block(first, whole, new_length, chunks)
            });
        if resized.is_none() {
            // SAFETY: the run is as it was, and what it has just taken is not needed.
            unsafe { self.resize_chunks(first, whole, length) };
        }
        resized
    }
}

//! How the plain family grows a pool, and makes room first.

use core::ptr::NonNull;

use super::RunPool;
use crate::UserAllocator;
use crate::pool::growth::{Holding, Request};

impl<A: UserAllocator> RunPool<A> {
    /// Takes `length` chunks aligned to `align` from a new block with room for `wanted`, after the
    /// quick searches have failed. Empty blocks that are too small go back first.
    #[cold]
    pub(super) fn grow(
        &mut self,
        length: usize,
        wanted: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        if length == 0 {
            return None;
        }
        // Without slack, the quick search would not find the run again once it is free.
        let roomy = self.raw.with_slack(length, align);
        let grown = self
            .make_room(roomy, length)
            .then(|| self.add_block(length, wanted, roomy, align));
        if align <= self.growth().align() {
            return grown?;
        }
        (grown.flatten())
            .or_else(|| self.settled().take_any_aligned_run(length, align))
            .or_else(|| {
                self.make_room(length, usize::MAX)
                    .then(|| self.add_block(length, wanted, length, align))?
            })
    }

    /// Takes `length` chunks from a new block. One long run gets just its own length, but if they keep
    /// coming they share blocks, which at most double the pool.
    fn add_block(
        &mut self,
        length: usize,
        mut wanted: usize,
        least: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let long = length > self.growth().next_size();
        if long {
            let most = self.raw.capacity().min(self.growth().doubling_cap());
            wanted = wanted.max(length.saturating_mul(self.long_blocks).min(most));
        }
        let first = self.supplied().grow_by(
            Request {
                wanted,
                least,
                align,
            },
            length,
        )?;
        self.long_blocks += usize::from(long);
        Some(first)
    }

    /// Returns the empty blocks of under `too_small` chunks, unless the limits would forbid a block
    /// of `chunks` even with no empty one left. Says whether they allow it.
    fn make_room(&mut self, chunks: usize, too_small: usize) -> bool {
        let held = self.raw.holding();
        let allowed = |pool: &Self, spare| pool.growth().allows(chunks, held.less(spare));
        if !allowed(self, held) {
            return false;
        }
        if !allowed(self, Holding::NONE) {
            self.spare = self.spare.map(|spare| spare.and(self.empty_blocks(true)));
            if self.spare.is_none_or(|spare| allowed(self, spare)) {
                self.spare = Some(self.empty_blocks(false));
            }
            if self.spare.is_some_and(|spare| !allowed(self, spare)) {
                return false;
            }
        }
        self.spare = None;
        self.supplied()
            .release_if(|block| block.chunk_count() < too_small);
        true
    }

    /// What the empty blocks hold, or `only_new` ones.
    fn empty_blocks(&mut self, only_new: bool) -> Holding {
        let index = self.settled().sort();
        let next = |from| index.empty_block_from(from, only_new);
        let blocks = core::iter::successors(next(0), |block| next(block.begin().addr().get() + 1));
        blocks.fold(Holding::NONE, |total, block| {
            total.and(Holding {
                chunks: block.chunk_count(),
                bytes: block.total_size(),
            })
        })
    }
}

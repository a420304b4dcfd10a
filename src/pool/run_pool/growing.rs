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
        let mut request = Request {
            wanted: wanted.max(self.share_of_long_runs(length)),
            least: roomy,
            align,
        };
        let grown = self
            .make_room(roomy, length)
            .then(|| self.supplied().grow_by(request, length));
        if align <= self.growth().align() {
            return grown?;
        }
        request.least = length;
        (grown.flatten())
            .or_else(|| self.settled().take_any_aligned_run(length, align))
            .or_else(|| {
                self.make_room(length, usize::MAX)
                    .then(|| self.supplied().grow_by(request, length))?
            })
    }

    /// The block that a run of `length` deserves. One long run gets just its own length, but if they
    /// keep coming they share blocks, which at most double the pool.
    fn share_of_long_runs(&self, length: usize) -> usize {
        if length <= self.growth().next_size() {
            return length;
        }
        let share = length.saturating_mul(self.raw.block_count());
        share
            .min(self.raw.capacity())
            .min(self.growth().doubling_cap())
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

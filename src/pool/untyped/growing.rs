//! How the plain family grows a pool, and makes room first.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;
use crate::pool::growth::{Holding, Request};

/// An alignment, and a size in KiB, that a source may well have once the empty blocks are back.
const PLAUSIBLE_ALIGN: usize = 1 << 16;
const PLAUSIBLE_KIB: usize = 4 << 20;
/// So many squeezes show that a pool is busy with long runs, and not just passing through a peak.
const MOST_SQUEEZES: u16 = 2048;

impl<A: UserAllocator> Pool<A> {
    /// Takes `length` chunks from a block that the pool could do without, if it keeps breaking up listed
    /// runs. Lists for many lengths serve few requests unless they have memory to hold runs in.
    #[inline(always)]
    pub(super) fn grow_if_squeezed(&mut self, length: usize) -> Option<NonNull<u8>> {
        (self.squeezes >= MOST_SQUEEZES).then(|| self.grow_for_lists(length))?
    }

    #[cold]
    fn grow_for_lists(&mut self, length: usize) -> Option<NonNull<u8>> {
        (self.squeezes, self.crowded) = (0, true);
        let in_use = self.stats().in_use;
        let missing = (in_use + in_use / 8 * 3).saturating_sub(self.chunks.capacity());
        let chunks = missing.min(self.growth().doubling_cap());
        // A block of up to `next_size` is the pool's ordinary growth, which waits until it is needed.
        let worthwhile = missing > in_use / 16 && chunks > self.growth().next_size();
        (worthwhile && (1..=chunks).contains(&length) && self.can_spare(chunks))
            .then(|| self.with_source().add_exact_block(chunks, length))?
    }

    /// The chunks for the block of a long run; see `expect_cuts`.
    pub(super) fn with_room_for_cuts(&self, length: usize) -> usize {
        length.saturating_add(usize::from(self.expects_cuts) * (length / 8))
    }

    /// Ends what earlier long runs have taught the pool about how to grow.
    pub(super) fn forget_long_runs(&mut self) {
        (self.long_blocks, self.squeezes, self.crowded) = (0, 0, false);
    }

    /// Whether to add a block of `chunks` that is not needed. A quarter of each limit stays for requests
    /// that need it, and a source of the user's own may pin or count its blocks, so is asked only in need.
    fn can_spare(&self, chunks: usize) -> bool {
        let held = self.chunks.holding();
        let margin = (held.chunks + chunks) / 3;
        !self.source.may_fill_chunks() && self.growth().allows(chunks + margin, held)
    }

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
        self.squeezes = 0;
        // Without slack, the quick search would not find the run again once it is free.
        let roomy = self.chunks.with_slack(length, align);
        let grown = self.replace_empty_blocks(length, wanted, roomy, align);
        if grown.is_some() || align <= self.growth().align() {
            return grown;
        }
        (self.with_source().take_any_aligned_run(length, align))
            .or_else(|| self.replace_empty_blocks(length, wanted, length, align))
    }

    /// Adds what the source allows as room to spare, beyond the `spare` chunks that earlier calls added, and
    /// says how many chunks that was. The ordinary growth of a pool is left as it is.
    #[cfg(segpool_shards)]
    pub(crate) fn add_room_to_spare(&mut self, spare: usize) -> usize {
        let (held, stride) = (self.chunks.holding(), self.alloc_size());
        let needed = held.chunks.saturating_sub(spare) * stride;
        let used = self.stats().bytes_in_use;
        if spare > 0 && used > needed / 16 * 15 && self.growth().allows(2 * self.next_size(), held)
        {
            // Only the room to spare has kept the pool from growing, and it is now too full for its shards.
            let _ = self.try_reserve((held.chunks - used / stride).saturating_add(1));
            return 0;
        }
        let room = self.source.room_to_spare(needed, used);
        let chunks = (room / stride).saturating_sub(spare);
        let worthwhile = chunks > held.chunks / 32 && self.can_spare(chunks);
        let added = worthwhile && self.with_source().add_exact_block(chunks, 0).is_some();
        if added { chunks } else { 0 }
    }

    /// Returns the empty blocks and takes the run from a new one of at least `least` chunks, unless
    /// the limits would forbid that. It stops at an empty block that has the run after all.
    fn replace_empty_blocks(
        &mut self,
        length: usize,
        wanted: usize,
        least: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        if !self.could_make_room(least) {
            return None;
        }
        if self.is_far_fetched(least, align) {
            return self.add_block(length, wanted, least, align);
        }
        self.spare = None;
        while let Some(empty) = self.settled().sort().empty_block_from(0, false) {
            if let Some(first) = self.chunks.take_from(empty.begin(), length, align) {
                return Some(first);
            }
            self.with_source().release_block(empty);
        }
        self.add_block(length, wanted, least, align)
    }

    /// Whether a block is so far beyond all that the pool holds, in alignment or in size, that giving
    /// that back would not help the source. A refusal is then likely, and must not cost a reservation.
    fn is_far_fetched(&self, chunks: usize, align: usize) -> bool {
        let held = self.chunks.holding();
        let bytes = chunks.saturating_mul(self.chunks.alloc_size());
        align > held.bytes.max(PLAUSIBLE_ALIGN)
            || bytes / 1024 > held.bytes.max(PLAUSIBLE_KIB) && self.growth().allows(chunks, held)
    }

    /// Takes `length` chunks from a new block. One long run gets just the `least` that it needs, but if
    /// they keep coming they share blocks, which at most double the pool.
    fn add_block(
        &mut self,
        length: usize,
        mut wanted: usize,
        least: usize,
        align: usize,
    ) -> Option<NonNull<u8>> {
        let long = least > self.growth().next_size();
        if long {
            wanted = wanted.max(self.with_room_for_cuts(length));
            let most = self.chunks.capacity().min(self.growth().doubling_cap());
            // A block that is mostly slack is mostly never touched, so those may grow more quickly.
            let runs = match least / 2 >= length {
                true => 2usize.saturating_pow(self.long_blocks as u32),
                false => self.long_blocks,
            };
            wanted = wanted.max(least.saturating_mul(runs).min(most));
        }
        let first = self.with_source().grow_by(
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

    /// Whether the limits would allow a block of `chunks` if the empty ones went back.
    fn could_make_room(&mut self, chunks: usize) -> bool {
        let held = self.chunks.holding();
        let allowed = |pool: &Self, spare| pool.growth().allows(chunks, held.less(spare));
        if allowed(self, Holding::NONE) {
            return true;
        }
        if !allowed(self, held) {
            return false;
        }
        // Counting the empty blocks may take long, so two upper bounds come first.
        let in_use = held.chunks - self.settled().sort().len();
        let unused = held.less(Holding {
            chunks: in_use,
            bytes: in_use * self.chunks.alloc_size(),
        });
        if !allowed(self, unused) {
            return false;
        }
        let bound = self.spare.map(|spare| spare.and(self.empty_blocks(true)));
        let spare = (bound.filter(|&bound| !allowed(self, bound)))
            .unwrap_or_else(|| self.empty_blocks(false));
        self.spare = Some(spare);
        allowed(self, spare)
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

//! Where a plain run is looked for, from the cheapest place to the dearest:
//!
//! 1. the list for its length;
//! 2. the *stretch*, a long run that was taken from the index at once in order to be cut up;
//! 3. for a long run, the place where one like it was cut short, or a listed run that is barely longer;
//! 4. the index, by first fit, but *sparing* the empty blocks of much longer runs;
//! 5. the lists of longer runs;
//! 6. the index again, as listed runs are settled into it and join their neighbours;
//! 7. the spared blocks.

use core::ptr::NonNull;

use super::Pool;
use crate::UserAllocator;
use crate::fault::CHECKED;

/// The most chunks that are taken from the index at once, to cut short runs from.
const STRETCH: usize = 1024;
/// The longest run for which a stretch is taken. Longer ones would waste too much of its end.
const LONGEST_CUT: usize = 64;
/// A run is barely longer than another if by at most this part of it.
const SLIVER: usize = 64;
/// With fewer runs on the lists, a pool is not busy enough for them to matter.
const MANY_LISTED: usize = 256;

impl<A: UserAllocator> Pool<A> {
    #[inline(always)]
    pub(super) fn take_listed(&mut self, length: usize) -> Option<NonNull<u8>> {
        if CHECKED {
            let (first, link) = self.lists.peek(length)?;
            self.chunks.expect_sound_link(first, link);
        }
        let first = self.lists.pop(length)?;
        // SAFETY: the invariant on `lists`, which no longer has it.
        Some(unsafe { self.chunks.take_aside(first, length) })
    }

    #[inline(always)]
    pub(super) fn take_unlisted(&mut self, length: usize) -> Option<NonNull<u8>> {
        self.cut(length).or_else(|| self.search(length))
    }

    /// Takes `length` chunks off the stretch; `None` for 0.
    #[inline(always)]
    pub(super) fn cut(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (first, left) = self.lists.stretch;
        (length.wrapping_sub(1) < left).then(|| {
            self.lists.stretch = (self.chunks.step(first, length), left - length);
            // SAFETY: the invariant on `lists`, which no longer has them.
            unsafe { self.chunks.take_aside(first, length) }
        })
    }

    /// Takes `length` chunks when neither their list nor the stretch has them.
    #[inline(never)]
    pub(super) fn search(&mut self, length: usize) -> Option<NonNull<u8>> {
        if !self.chunks.could_hold(length) {
            return None;
        }
        // Scattered chunks would each need a search for a stretch, where the cursor reads off 64 at
        // a time. But it would not spare the blocks of long runs.
        if length == 1 && self.long_blocks == 0 {
            return self.malloc_within_capacity();
        }
        if length > self.lists.longest() && self.source.fixed_room().is_none() {
            self.lists.note_long_request(length);
        }
        // A short run in the block of a long one would make the next long one need another.
        let spared = self.growth().next_size().max(length.saturating_mul(2));
        if let Some(first) = self
            .take_at_cut(length)
            .or_else(|| self.split_alike(length))
            .or_else(|| self.search_index(length, spared))
            .or_else(|| self.split_any(length))
            .or_else(|| self.merge_shorter(length, spared))
        {
            return Some(first);
        }
        // Settling costs the lists their hits, so it comes before a spared block only if they are large.
        let mut found = None;
        if self.lists.chunks() < self.chunks.capacity() / 4 {
            found = self.search_index(length, usize::MAX);
        }
        found.or_else(|| {
            self.settled();
            (self.search_index(length, spared)).or_else(|| self.search_index(length, usize::MAX))
        })
    }

    /// Takes a long run where the last one was cut short, or else from an empty block. An encoder that
    /// takes room for the worst case and keeps a little then packs what it keeps. First fit would
    /// scatter that over the blocks, until none had room for the worst case.
    fn take_at_cut(&mut self, length: usize) -> Option<NonNull<u8>> {
        let alike = |&mut (_, whole): &mut (_, usize)| length > LONGEST_CUT && length >= whole / 2;
        let (address, _) = self.cut_off.take_if(alike)?;
        let from = NonNull::<u8>::dangling().with_addr(address);
        // A few listed runs could keep a block from being empty.
        if self.lists.chunks() < length {
            self.settled();
        }
        // An empty block that is found here would no longer be new to the next count.
        self.spare = None;
        let chunks = self.searchable();
        chunks.take_from(from, length, 1).or_else(|| {
            let empty = chunks.sort().empty_block_from(0, false)?;
            // A much larger block is for a much longer run.
            (empty.chunk_count() / 4 <= length)
                .then(|| chunks.take_from(empty.begin(), length, 1))?
        })
    }

    /// In a crowded pool, splits a listed run that is barely longer. Long runs have so many lengths that
    /// the list for one is often empty, and this spares a search at the price of a sliver.
    #[inline(always)]
    fn split_alike(&mut self, length: usize) -> Option<NonNull<u8>> {
        (self.crowded && length > LONGEST_CUT)
            .then(|| self.split_longer(length, length / SLIVER))?
    }

    /// Splits any listed run that is longer. Doing this before the index has failed would fragment the pool.
    fn split_any(&mut self, length: usize) -> Option<NonNull<u8>> {
        let listed = self.lists.count();
        let mostly_long = listed >= MANY_LISTED && self.lists.chunks() / LONGEST_CUT >= listed;
        if mostly_long && (LONGEST_CUT + 1..=self.lists.longest()).contains(&length) {
            self.squeezes = self.squeezes.saturating_add(1);
        }
        self.split_longer(length, usize::MAX)
    }

    /// Takes `length` chunks of the shortest listed run that is longer, by at most `most_over`.
    fn split_longer(&mut self, length: usize, most_over: usize) -> Option<NonNull<u8>> {
        let longer = self.lists.length_above(length, most_over)?;
        let first = self.take_listed(longer)?;
        // SAFETY: the run has just been taken, and its end is not handed on.
        unsafe { self.insert_run(self.chunks.step(first, length), longer - length) };
        Some(first)
    }

    /// Settles long listed runs, longest first, only until one joins its neighbours to make `length`.
    fn merge_shorter(&mut self, length: usize, spared: usize) -> Option<NonNull<u8>> {
        let shorter = (length <= self.lists.longest() && self.lists.count() > 0)
            .then_some(LONGEST_CUT..length)?;
        for listed in shorter.rev() {
            while let Some(first) = self.lists.pop(listed) {
                // SAFETY: the invariant on `lists`, which no longer has it.
                unsafe { self.chunks.restore::<true>(first, listed) };
                if let Some(found) = self.search_index(length, spared) {
                    return Some(found);
                }
            }
        }
        None
    }

    /// First fit. For a short run it takes a whole new stretch, and lists what is left of the old one.
    fn search_index(&mut self, length: usize, spared: usize) -> Option<NonNull<u8>> {
        let most = if length > LONGEST_CUT {
            length
        } else {
            STRETCH
        };
        // SAFETY: it is taken or goes to `lists` below, which `searchable` settles in checked builds.
        let stretch = unsafe { self.searchable().set_aside_stretch(length, most, spared) }?;
        if stretch.1 == length {
            // SAFETY: it has just been set aside.
            return Some(unsafe { self.chunks.take_aside(stretch.0, length) });
        }
        let (first, left) = core::mem::replace(&mut self.lists.stretch, stretch);
        if self.lists.has_room_for(left) {
            // SAFETY: the invariant on `lists`; the run only changes places there.
            unsafe { self.lists.push(first, left) };
        } else if left > 0 {
            // SAFETY: the invariant on `lists`, which no longer has it.
            unsafe { self.chunks.restore::<false>(first, left) };
        }
        self.cut(length)
    }

    /// Takes `length` chunks at a multiple of `align`, which is more than the pool's own.
    pub(super) fn take_overaligned(&mut self, length: usize, align: usize) -> Option<NonNull<u8>> {
        let listed = self.lists.peek(length);
        if listed.is_some_and(|(first, _)| first.addr().get() & (align - 1) == 0) {
            return self.take_listed(length);
        }
        (self.searchable().take_aligned_run(length, align))
            .or_else(|| self.settled_for(length)?.take_aligned_run(length, align))
    }
}

//! Reading a free list, and the checks of a checked build.

use core::ptr::NonNull;

use super::FreeList;
use crate::block::AddressIndex;
use crate::fault::{CHECKED, Fault};
use crate::{Occupancy, PodPtr};

/// The first chunk of a run, and its length.
type Run = (NonNull<u8>, usize);

/// How many chunks at either end of a run are checked when it is resized.
const CHECKED_END: usize = 512;

impl FreeList {
    #[inline(always)]
    pub(crate) fn alloc_size(&self) -> usize {
        self.head.alloc_size()
    }

    /// The address `chunks` chunks after `first`.
    #[inline(always)]
    pub(in crate::pool) fn step(&self, first: NonNull<u8>, chunks: usize) -> NonNull<u8> {
        first.map_addr(|address| address.saturating_add(chunks * self.alloc_size()))
    }

    /// The number of chunks, free or not.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.tail.capacity()
    }

    /// Whether a run could have `length` chunks without a new block.
    #[inline]
    pub(in crate::pool) fn could_hold(&self, length: usize) -> bool {
        (1..=self.capacity()).contains(&length)
    }

    pub(in crate::pool) fn is_sorted(&self) -> bool {
        self.head.is_empty()
    }

    /// The number of free chunks, counting those set aside only in checked builds. It may stop
    /// counting at `enough`.
    pub(crate) fn count_up_to(&self, enough: usize) -> usize {
        let wanted = enough.saturating_sub(self.tail.len());
        self.tail.len()
            + if CHECKED {
                0
            } else {
                self.head.free_chunks().take(wanted).count()
            }
    }

    pub(in crate::pool) fn with_slack(&self, length: usize, align: usize) -> usize {
        self.tail.with_slack(length, align)
    }

    pub(in crate::pool) fn block_count(&self) -> usize {
        self.tail.block_count()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = PodPtr> {
        self.tail.blocks()
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn block_above(&self, address: usize) -> Option<PodPtr> {
        self.tail.block_above(address)
    }

    pub(crate) fn is_from(&self, ptr: *const u8) -> bool {
        self.tail.block_start(ptr.addr()).is_some()
    }

    /// `ptr` with the provenance of its block, since the caller's may cover less.
    #[inline]
    pub(crate) fn own_pointer(&self, ptr: NonNull<u8>) -> NonNull<u8> {
        let start = self.tail.block_start(ptr.addr().get());
        start.map_or(ptr, |start| start.with_addr(ptr.addr()))
    }

    /// Whether `ptr` is inside a retired chunk.
    pub(crate) fn is_retired(&self, ptr: NonNull<u8>) -> bool {
        self.tail.is_retired(ptr.addr().get())
    }

    /// In checked builds, reports a fault unless these chunks, at least one, are in use.
    #[inline(always)]
    pub(crate) fn expect_in_use(&self, first: NonNull<u8>, length: usize) {
        if CHECKED {
            if let Some((fault, address)) = self.tail.fault_in_freeing(first.addr().get(), length) {
                fault.report(address);
            }
        }
    }

    /// Like `expect_in_use`, but passes over the middle of a long run, which would otherwise be
    /// scanned each time that it is resized by a chunk.
    #[inline(always)]
    pub(in crate::pool) fn expect_ends_in_use(&self, first: NonNull<u8>, length: usize) {
        let in_use = |skipped| {
            let address = self.step(first, skipped).addr().get();
            self.tail.fault_in_freeing(address, CHECKED_END).is_none()
        };
        let long = CHECKED && length > 2 * CHECKED_END && self.tail.is_in_one_block(first, length);
        if !(long && in_use(0) && in_use(length - CHECKED_END)) {
            self.expect_in_use(first, length);
        }
    }

    /// Whether `link` is the end of a list, or a chunk that is in the head or set aside.
    pub(in crate::pool) fn is_sound(&self, link: Option<NonNull<u8>>) -> bool {
        link.is_none_or(|next| self.tail.is_set(next.addr().get()) == Some(CHECKED))
    }

    /// In checked builds, reports a fault unless the `link` that `chunk` holds is sound.
    #[inline(always)]
    pub(in crate::pool) fn expect_sound_link(&self, chunk: NonNull<u8>, link: Option<NonNull<u8>>) {
        if CHECKED && !self.is_sound(link) {
            Fault::LinkOverwritten.report(chunk.addr().get());
        }
    }

    /// The first chunk of the head whose link is not sound. A list longer than the pool has a loop.
    pub(in crate::pool) fn broken_link(&self) -> Option<NonNull<u8>> {
        let mut entries = self.head.entries().enumerate();
        entries.find_map(|(position, (chunk, link))| {
            (position >= self.capacity() || !self.is_sound(link)).then_some(chunk)
        })
    }

    /// In checked builds, reports a fault in the head's links. A call that is going to sort the list
    /// makes this one first, before it changes anything.
    #[inline(always)]
    pub(in crate::pool) fn expect_sound_head(&self) {
        if CHECKED {
            report_if_broken(self.broken_link());
        }
    }

    /// Pictures `lists` together, without changing their order.
    pub(crate) fn occupancy_of<'a>(lists: impl Iterator<Item = &'a Self> + Clone) -> Occupancy {
        let mark_heads = |set| {
            for list in lists.clone().filter(|_| !CHECKED) {
                list.mark_head(set);
            }
        };
        mark_heads(true);
        let map = AddressIndex::occupancy(lists.clone().map(|list| &list.tail));
        mark_heads(false);
        map
    }

    pub(crate) fn occupancy(&self) -> Occupancy {
        Self::occupancy_of([self].into_iter())
    }

    /// Panics unless every invariant holds. Nothing may be marked as set aside.
    pub(in crate::pool) fn validate(&self) {
        report_if_broken(self.broken_link());
        assert!(
            self.is_sound(self.head.first()),
            "the bit of the first chunk"
        );
        if CHECKED {
            self.mark_head(false);
        }
        self.tail.validate();
        if CHECKED {
            self.mark_head(true);
        }
    }

    pub(super) fn mark_head(&self, set: bool) {
        self.head
            .free_chunks()
            .for_each(|chunk| self.tail.mark(chunk, 1, set));
    }

    /// Runs `action` while `runs` are, or are not, marked in the bitmaps.
    ///
    /// # Safety
    /// They are set aside.
    pub(in crate::pool) unsafe fn with_marked<R, I: Iterator<Item = Run>>(
        &self,
        marked: bool,
        runs: impl Fn() -> I,
        action: impl FnOnce() -> R,
    ) -> R {
        let mark_all = |set| {
            if marked != CHECKED {
                runs().for_each(|(first, length)| self.tail.mark(first, length, set));
            }
        };
        mark_all(marked);
        let result = action();
        mark_all(!marked);
        result
    }
}

pub(in crate::pool) fn report_if_broken(chunk: Option<NonNull<u8>>) {
    if let Some(chunk) = chunk {
        Fault::LinkOverwritten.report(chunk.addr().get());
    }
}

//! Where freed plain runs wait: a list for each length. A pool has one such cache, and so has each thread of a
//! shared pool.
//!
//! ```text
//!  length   lists
//!     1      ●──▶ ▢ ──▶ ▢                 A run is linked through its first word. The index
//!     2      /                            is not told, so a free and the next request of that
//!     3      ●──▶ ▢▢▢ ──▶ ▢▢▢             length cost a few stores each.
//! ```
//!
//! A list knows its last run and how many it has, so it passes from one cache to another in O(1). The price
//! is that listed neighbours do not join. *Settling* moves the runs to the index, where they do.

use core::ptr::NonNull;

use super::free_list::{FreeList, Run, report_if_broken};
use crate::fault::CHECKED;
use crate::storage::{Link, Links, prefetch};
use crate::support::{SideTable, rarely};

/// The longest run that has a list in a cache with a table. Small targets never spend memory on one.
const LONG: usize = if usize::BITS >= 64 { 1024 } else { 0 };
/// How many requests for runs without a list earn a cache its table.
const REQUESTS_FOR_TABLE: u8 = 64;

/// The most runs in any cache, which bounds the pause when they are settled.
const MOST_LISTED: usize = if LONG > 0 { 32_768 } else { 1024 };
/// More than the chunks that can be listed.
const ONE_RUN: usize = MOST_LISTED * if LONG > 0 { 2 * LONG } else { 128 };

/// The most runs that pass between caches as one list.
#[cfg(segpool_shards)]
pub(crate) const LARGEST_BATCH: usize = 16_384;

/// The cache of a pool itself. Its size is in every pool, however short its life.
pub(super) type PoolCache = RunCache<32>;

/// All zeros is empty. Only builds with shards pass lists on.
#[derive(Clone, Copy, Default)]
struct List {
    /// The first run, and the last. Invariant: the last is right unless there is no first.
    ends: [Link; ENDS],
    #[cfg(segpool_shards)]
    count: usize,
}

const ENDS: usize = if cfg!(segpool_shards) { 2 } else { 1 };

/// Free runs that the index does not know of. Those of up to `SHORT` chunks, at most 64, always have a list.
pub(crate) struct RunCache<const SHORT: usize> {
    /// The number of listed runs, times `ONE_RUN`, plus the chunks in them. One counter is one store.
    tally: usize,
    /// The most runs that there may be, times `ONE_RUN`.
    bound: usize,
    /// The lists for the lengths above `SHORT`.
    table: Option<SideTable<[List; LONG]>>,
    long_requests: u8,
    /// Invariant, also for `table`: each listed run is ours alone, is listed once, under its length,
    /// and starts with a guarded link to the next.
    lists: [List; SHORT],
}

// SAFETY: by the invariant on `lists` no one else uses the listed runs, on any thread.
unsafe impl<const SHORT: usize> Send for RunCache<SHORT> {}

impl<const SHORT: usize> RunCache<SHORT> {
    /// A cache with all the room that one can have.
    #[inline(always)]
    pub(crate) fn full_sized() -> Self {
        Self {
            tally: 0,
            bound: MOST_LISTED * ONE_RUN,
            table: None,
            long_requests: 0,
            lists: [List::default(); SHORT],
        }
    }

    /// Sets how many runs there may be.
    pub(crate) fn allow(&mut self, runs: usize) {
        self.bound = runs.min(MOST_LISTED) * ONE_RUN;
    }

    /// Notes a request for a run that has no list. After enough of them there are lists for more lengths.
    pub(super) fn note_long_request(&mut self, length: usize) {
        if length <= LONG && self.table.is_none() {
            self.long_requests = (self.long_requests + 1) % REQUESTS_FOR_TABLE;
            if self.long_requests == 0 {
                // SAFETY: a zeroed `List` is an empty one.
                self.table = unsafe { SideTable::zeroed() };
            }
        }
    }

    #[inline(always)]
    fn list(&self, length: usize) -> Option<&List> {
        let index: usize = length.wrapping_sub(1);
        self.lists.get(index).or_else(|| {
            rarely();
            self.table.as_ref()?.get(index)
        })
    }

    #[inline(always)]
    fn list_mut(&mut self, length: usize) -> Option<&mut List> {
        let index: usize = length.wrapping_sub(1);
        self.lists.get_mut(index).or_else(|| {
            rarely();
            self.table.as_mut()?.get_mut(index)
        })
    }

    /// The longest run that has a list.
    #[inline(always)]
    pub(super) fn longest(&self) -> usize {
        if self.table.is_some() { LONG } else { SHORT }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.tally == 0
    }

    /// The number of listed runs.
    pub(crate) fn count(&self) -> usize {
        self.tally / ONE_RUN
    }

    /// The chunks in the listed runs.
    pub(super) fn chunks(&self) -> usize {
        self.tally % ONE_RUN
    }

    /// How many more runs there may be.
    fn room(&self) -> usize {
        (self.bound / ONE_RUN).saturating_sub(self.count())
    }

    /// How many more runs of `length` `push` would take.
    pub(super) fn room_for(&self, length: usize) -> usize {
        self.list(length).map_or(0, |_| self.room())
    }

    /// Whether `push` would take a run of `length`.
    #[inline(always)]
    pub(crate) fn has_room_for(&self, length: usize) -> bool {
        self.list(length).is_some() && self.tally < self.bound
    }

    /// # Safety
    /// There is room for it, and the run is ours alone from now on.
    #[inline(always)]
    pub(crate) unsafe fn push(&mut self, first: NonNull<u8>, length: usize) {
        prefetch(first.as_ptr());
        // SAFETY: the same contract.
        unsafe { self.splice([first, first], length, 1) }
    }

    /// Like `push` for `count` runs, at least one, that lie `bytes` apart. They go out lowest first.
    ///
    /// # Safety
    /// As for `push`, for each of them.
    #[inline]
    pub(super) unsafe fn push_row(
        &mut self,
        first: NonNull<u8>,
        length: usize,
        count: usize,
        bytes: usize,
    ) {
        let mut last: NonNull<u8> = first;
        for _ in 1..count {
            // SAFETY: it is the next of the runs.
            let next: NonNull<u8> = unsafe { last.add(bytes) };
            // SAFETY: a chunk is aligned for a link, and this one is ours.
            unsafe { Links::Guarded.write(last, Some(next)) };
            last = next;
        }
        // SAFETY: the caller's promise, and they are linked.
        unsafe { self.splice([first, last], length, count) }
    }

    /// Puts `count` runs at the front of the list for `length`.
    ///
    /// # Safety
    /// As for `push`, for each of them. Links lead through them all from `first` to `last`.
    #[inline(always)]
    unsafe fn splice(&mut self, [first, last]: [NonNull<u8>; 2], length: usize, count: usize) {
        self.tally += count * (ONE_RUN + length);
        if let Some(list) = self.list_mut(length) {
            let next: Link = list.ends[0];
            #[cfg(segpool_shards)]
            {
                if next.is_none() {
                    rarely();
                    list.ends[1] = Some(last);
                }
                list.count += count;
            }
            list.ends[0] = Some(first);
            // SAFETY: a chunk is aligned for a link, and this one is ours.
            unsafe { Links::Guarded.write(last, next) };
        }
    }

    /// Whether `pop` would take a run that starts at a multiple of `align`, a power of two.
    #[inline(always)]
    pub(crate) fn starts_aligned(&self, length: usize, align: usize) -> bool {
        let first: Link = self.list(length).and_then(|list| list.ends[0]);
        first.is_some_and(|first| first.addr().get() & (align - 1) == 0)
    }

    /// The run that `pop` would take, and its link.
    #[inline(always)]
    pub(super) fn peek(&self, length: usize) -> Option<(NonNull<u8>, Link)> {
        let first = self.list(length)?.ends[0]?;
        // SAFETY: the invariant on `lists`.
        Some((first, unsafe { Links::Guarded.read(first) }))
    }

    /// Takes the run of `length` that was listed last.
    #[inline(always)]
    pub(crate) fn pop(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (first, next) = self.peek(length)?;
        let list: &mut List = self.list_mut(length)?;
        list.ends[0] = next;
        #[cfg(segpool_shards)]
        {
            list.count -= 1;
        }
        self.tally -= ONE_RUN + length;
        Some(first)
    }

    /// Moves every run to `index`.
    ///
    /// # Safety
    /// They are runs that it has set aside, and in checked builds all of those.
    #[cold]
    pub(super) unsafe fn settle(&mut self, index: &mut FreeList) {
        if CHECKED {
            self.expect_sound_links(index);
            index.expect_sound_head();
        }
        let mut length: usize = 0;
        while !self.is_empty() && length < self.longest() {
            length += 1;
            // SAFETY: the same contract.
            unsafe { self.settle_list(length, index) };
        }
    }

    /// Runs that were made together are often freed together, so neighbours on the list go as one. Runs of two
    /// blocks never touch, since a block ends with its bookkeeping.
    ///
    /// # Safety
    /// As for `settle`.
    #[inline]
    unsafe fn settle_list(&mut self, length: usize, index: &mut FreeList) {
        let mut next: Link = (self.list_mut(length)).and_then(|list| core::mem::take(list).ends[0]);
        let bytes: usize = length * index.alloc_size();
        while let Some(mut run) = next {
            let (mut first, mut end, mut count) = (run, run.addr().get() + bytes, 1);
            loop {
                // SAFETY: the invariant on `lists`, which had the run until now.
                next = unsafe { Links::Guarded.read(run) };
                run = match next {
                    Some(below) if below.addr().get() + bytes == first.addr().get() => {
                        first = below;
                        below
                    }
                    Some(above) if above.addr().get() == end => {
                        end += bytes;
                        above
                    }
                    _ => break,
                };
                count += 1;
            }
            self.tally -= count * (ONE_RUN + length);
            // SAFETY: the caller's promise, and they are no longer listed.
            unsafe { index.restore(first, count * length) };
        }
    }

    /// Drops every run, for a pool that is about to count all its chunks as free.
    pub(super) fn forget(&mut self) {
        if core::mem::take(&mut self.tally) > 0 {
            self.lists.fill(List::default());
            (self.table.iter_mut()).for_each(|table| table.fill(List::default()));
        }
    }

    /// Each listed run with its link, which is not followed until the next step.
    fn entries(&self) -> impl Iterator<Item = (Run, Link)> {
        (1..=self.longest()).flat_map(|length| {
            let mut next: Link = self.list(length).and_then(|list| list.ends[0]);
            core::iter::from_fn(move || {
                let first = next?;
                // SAFETY: every run reached is listed, and the borrow keeps it so.
                next = unsafe { Links::Guarded.read(first) };
                Some(((first, length), next))
            })
        })
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        self.entries().take(self.count()).map(|(run, _)| run)
    }

    /// Reports a link that leads to no free chunk of `index`. A list longer than all of them has a loop.
    fn expect_sound_links(&self, index: &FreeList) {
        let mut entries = self.entries().enumerate();
        report_if_broken(entries.find_map(|(position, ((first, _), link))| {
            (position >= self.count() || !index.is_sound(link)).then_some(first)
        }));
    }

    /// Panics unless the links and the count are right.
    pub(super) fn validate(&self, index: &FreeList) {
        self.expect_sound_links(index);
        let listed: usize = self.runs().map(|(_, length)| length).sum();
        assert_eq!(listed, self.chunks(), "chunks on the run lists");
    }
}

#[cfg(segpool_shards)]
impl<const SHORT: usize> RunCache<SHORT> {
    pub(super) fn has_room_for_all<const N: usize>(&self, other: &RunCache<N>) -> bool {
        other.count() <= self.room()
    }

    /// Moves the list for `length` to the front of that in `other`, in O(1). If there is no room, or the two would be
    /// too many to pass on, it is settled.
    ///
    /// # Safety
    /// The runs of both are ones that `index` has set aside, and the build is not checked.
    #[inline]
    pub(super) unsafe fn pass_list<const N: usize>(
        &mut self,
        length: usize,
        other: &mut RunCache<N>,
        index: &mut FreeList,
    ) {
        let Some(&List {
            ends: [Some(first), Some(last)],
            count,
        }) = self.list(length)
        else {
            return;
        };
        let there: usize = other.list(length).map_or(0, |list| list.count);
        if count > other.room_for(length) || there + count > LARGEST_BATCH {
            // SAFETY: the same contract.
            return unsafe { self.settle_list(length, index) };
        }
        self.list_mut(length).map(core::mem::take);
        self.tally -= count * (ONE_RUN + length);
        // SAFETY: the invariants on `ends` and `lists`, which no longer has them, and there is room.
        unsafe { other.splice([first, last], length, count) }
    }
}

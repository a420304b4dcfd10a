//! Where freed plain runs wait: a list for each length, and one stretch to cut from.
//!
//! ```text
//!  length   heads
//!     1      ●──▶ ▢ ──▶ ▢                 A run is linked through its first word. The index
//!     2      /                            is not told, so a free and the next request of that
//!     3      ●──▶ ▢▢▢ ──▶ ▢▢▢             length cost a few stores each.
//!     ⋮
//!  stretch   ▢▢▢▢▢▢▢▢▢▢▢▢▢▢▢▢             Requests that find their list empty cut from the
//!            ▲                            low end.
//! ```
//!
//! The price is that listed neighbours do not join. *Settling* moves all the runs to the index, where
//! they do.

use core::ptr::NonNull;

use super::free_list::{FreeList, report_if_broken};
use crate::fault::CHECKED;
use crate::storage::{Link, Links, prefetch};
use crate::support::{SideTable, rarely};

/// The longest run that has a list in every pool.
const SHORT: usize = 32;
/// The longest in a pool that has a table for the heads. Small targets never spend memory on one.
const LONG: usize = if usize::BITS >= 64 { 1024 } else { SHORT };
/// How many requests between the two lengths earn a pool its table.
const REQUESTS_FOR_TABLE: u8 = 64;

/// The most runs on all the lists together, which bounds the pause when they are settled.
const MOST_LISTED: usize = 32 * LONG;
/// More than the chunks that can be listed.
const ONE_RUN: usize = 2 * MOST_LISTED * LONG;

/// The first chunk of a run, and its length.
pub(crate) type Run = (NonNull<u8>, usize);

/// Free runs that the index does not know of.
pub(super) struct RunLists {
    /// The number of listed runs, times `ONE_RUN`, plus the chunks in them. One counter is one store.
    tally: usize,
    /// A run of any length, 0 included, that serves requests from its low end.
    pub(super) stretch: Run,
    /// The heads for the lengths above those of `short_heads`.
    table: Option<SideTable<[Link; LONG - SHORT]>>,
    long_requests: u8,
    /// Invariant, also for `table`: each listed run is ours alone, is listed once, under its length,
    /// and starts with a guarded link to the next.
    short_heads: [Link; SHORT],
}

// SAFETY: by the invariant on `short_heads` no one else uses the listed runs, on any thread.
unsafe impl Send for RunLists {}

impl RunLists {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            tally: 0,
            stretch: (NonNull::dangling(), 0),
            table: None,
            long_requests: 0,
            short_heads: [None; SHORT],
        }
    }

    /// Notes a request for a run that has no list. After enough of them there are lists for more lengths.
    pub(super) fn note_long_request(&mut self, length: usize) {
        if length <= LONG && self.table.is_none() {
            self.long_requests = (self.long_requests + 1) % REQUESTS_FOR_TABLE;
            if self.long_requests == 0 {
                self.make_table();
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn make_table(&mut self) {
        // SAFETY: a zeroed link is `None`.
        self.table = unsafe { SideTable::zeroed() };
    }

    fn heads(&self) -> impl Iterator<Item = &Link> {
        self.short_heads.iter().chain(self.long_heads())
    }

    #[inline(always)]
    fn long_heads(&self) -> &[Link] {
        self.table.as_ref().map_or(&[], |table| &table[..])
    }

    /// The head of the list for `length`, if it has one.
    #[inline(always)]
    fn head(&self, length: usize) -> Option<&Link> {
        self.short_heads.get(length.wrapping_sub(1)).or_else(|| {
            rarely();
            self.table.as_ref()?.get(length.wrapping_sub(SHORT + 1))
        })
    }

    #[inline(always)]
    fn head_mut(&mut self, length: usize) -> Option<&mut Link> {
        self.short_heads
            .get_mut(length.wrapping_sub(1))
            .or_else(|| {
                rarely();
                self.table.as_mut()?.get_mut(length.wrapping_sub(SHORT + 1))
            })
    }

    /// The longest run that has a list.
    #[inline(always)]
    pub(super) fn longest(&self) -> usize {
        SHORT + self.long_heads().len()
    }

    /// Whether there is no listed run and no stretch.
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.tally | self.stretch.1 == 0
    }

    /// The number of listed runs.
    pub(super) fn count(&self) -> usize {
        self.tally / ONE_RUN
    }

    /// The chunks in the listed runs and the stretch.
    pub(super) fn chunks(&self) -> usize {
        self.tally % ONE_RUN + self.stretch.1
    }

    /// Whether `push` would take a run of `length`.
    #[inline(always)]
    pub(super) fn has_room_for(&self, length: usize) -> bool {
        self.head(length).is_some() && self.tally < MOST_LISTED * ONE_RUN
    }

    /// # Safety
    /// There is room for it, and the run is ours alone from now on.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, first: NonNull<u8>, length: usize) {
        prefetch(first.as_ptr());
        self.tally += ONE_RUN + length;
        if let Some(head) = self.head_mut(length) {
            let next = head.replace(first);
            // SAFETY: a chunk is aligned for a link, and this one is ours.
            unsafe { Links::Guarded.write(first, next) };
        }
    }

    /// The run that `pop` would take, and its link.
    #[inline(always)]
    pub(super) fn peek(&self, length: usize) -> Option<(NonNull<u8>, Link)> {
        let first = (*self.head(length)?)?;
        // SAFETY: the invariant on `short_heads`.
        Some((first, unsafe { Links::Guarded.read(first) }))
    }

    /// Takes the run of `length` that was listed last.
    #[inline(always)]
    pub(super) fn pop(&mut self, length: usize) -> Option<NonNull<u8>> {
        let (first, next) = self.peek(length)?;
        *self.head_mut(length)? = next;
        self.tally -= ONE_RUN + length;
        Some(first)
    }

    /// The shortest length above `length`, by at most `most_over`, that is listed.
    pub(super) fn length_above(&self, length: usize, most_over: usize) -> Option<usize> {
        let short = self.short_heads.get(length..).unwrap_or_default();
        let long = self.long_heads().get(length.saturating_sub(SHORT)..)?;
        Some(
            length
                + 1
                + short
                    .iter()
                    .chain(long)
                    .take(most_over)
                    .position(Option::is_some)?,
        )
    }

    /// Moves every run to `list`.
    ///
    /// # Safety
    /// They are the runs that `list` has set aside.
    #[cold]
    pub(super) unsafe fn settle(&mut self, list: &mut FreeList) {
        if CHECKED {
            self.expect_sound_links(list);
            list.expect_sound_head();
        }
        let (first, left) = core::mem::replace(&mut self.stretch, (NonNull::dangling(), 0));
        if left > 0 {
            // SAFETY: the caller's promise, and it is no longer ours.
            unsafe { list.restore::<false>(first, left) };
        }
        let mut length = 0;
        while self.count() > 0 && length < self.longest() {
            length += 1;
            while let Some(first) = self.pop(length) {
                // SAFETY: likewise.
                unsafe { list.restore::<true>(first, length) };
            }
        }
    }

    /// Drops every run, for a pool that is about to count all its chunks as free.
    pub(super) fn forget(&mut self) {
        if self.count() > 0 {
            self.short_heads.fill(None);
            self.table.iter_mut().for_each(|table| table.fill(None));
        }
        (self.tally, self.stretch.1) = (0, 0);
    }

    /// Each listed run with its link, which is not followed until the next step.
    fn entries(&self) -> impl Iterator<Item = (Run, Link)> {
        self.heads().zip(1..).flat_map(|(&head, length)| {
            let mut next = head;
            core::iter::from_fn(move || {
                let first = next?;
                // SAFETY: every run reached is listed, and the borrow keeps it so.
                next = unsafe { Links::Guarded.read(first) };
                Some(((first, length), next))
            })
        })
    }

    /// The listed runs and the stretch.
    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        let listed = self.entries().take(self.count()).map(|(run, _)| run);
        listed.chain(Some(self.stretch).filter(|stretch| stretch.1 > 0))
    }

    /// Reports a link that leads to no free chunk of `list`. A list longer than all of them has a loop.
    fn expect_sound_links(&self, list: &FreeList) {
        let mut entries = self.entries().enumerate();
        report_if_broken(entries.find_map(|(position, ((first, _), link))| {
            (position >= self.count() || !list.is_sound(link)).then_some(first)
        }));
    }

    /// Panics unless the links and the count are right.
    pub(super) fn validate(&self, list: &FreeList) {
        self.expect_sound_links(list);
        let listed: usize = self.runs().map(|(_, length)| length).sum();
        assert_eq!(listed, self.chunks(), "chunks on the run lists");
    }
}

//! Where the plain family keeps free runs: a list for each length, and one stretch to cut from.

use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::slice;

use crate::storage::{Link, Links, prefetch};

/// The longest run that has a list. Small targets have less memory to spend on the heads.
pub(super) const LONGEST: usize = if usize::BITS >= 64 { 1024 } else { 32 };

/// The most runs on all the lists together, which bounds the pause when they are emptied.
const MOST_LISTED: usize = 32 * LONGEST;

/// More than the chunks that can be listed.
const ONE_RUN: usize = 2 * MOST_LISTED * LONGEST;

/// The first chunk of a run, and its length.
pub(super) type Run = (NonNull<u8>, usize);

/// Free runs that the index does not know of. The lists are *closed* while there are none, and cost
/// nothing until they are first opened.
pub(super) struct RunLists {
    /// `LONGEST` while the lists are open and otherwise 0, so that one comparison checks a length
    /// and that. Invariant: no more than `ready`.
    open: usize,
    /// The number of listed runs, times `ONE_RUN`, plus the chunks in them. One counter is one store.
    tally: usize,
    /// A run of any length, 0 included, that serves requests from its low end.
    pub(super) stretch: Run,
    /// Invariant: this many of `heads` are initialised.
    ready: usize,
    /// Invariant: each listed run is ours alone, is listed once, under its length less 1, and starts
    /// with a guarded link to the next.
    heads: Unwritten,
}

/// Heads between two bytes that are not 0. Without those, the compiler saves instructions by zeroing
/// all the heads of a new pool together with the fields next to them.
#[repr(C)]
struct Unwritten(u8, MaybeUninit<[Link; LONGEST]>, u8);

// SAFETY: by the invariant on `heads` no one else uses the listed runs, on any thread.
unsafe impl Send for RunLists {}

impl RunLists {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            open: 0,
            tally: 0,
            stretch: (NonNull::dangling(), 0),
            ready: 0,
            heads: Unwritten(1, MaybeUninit::uninit(), 1),
        }
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.open != 0
    }

    #[inline]
    pub(super) fn open(&mut self) {
        if !self.is_open() {
            if self.ready == 0 {
                self.heads.1.write([None; LONGEST]);
            }
            (self.ready, self.open) = (LONGEST, LONGEST);
        }
    }

    /// Closes the lists, and forgets any runs that they still have.
    pub(super) fn close(&mut self) {
        if self.len() > 0 {
            self.ready = 0;
        }
        (self.open, self.tally, self.stretch.1) = (0, 0, 0);
    }

    /// The number of listed runs.
    pub(super) fn len(&self) -> usize {
        self.tally / ONE_RUN
    }

    /// The chunks in the listed runs and the stretch.
    pub(super) fn chunks(&self) -> usize {
        self.tally % ONE_RUN + self.stretch.1
    }

    #[inline(always)]
    fn heads(&self) -> &[Link] {
        // SAFETY: the invariants on `open` and `ready`.
        unsafe { slice::from_raw_parts(self.heads.1.as_ptr().cast(), self.open) }
    }

    #[inline(always)]
    fn head_mut(&mut self, length: usize) -> Option<&mut Link> {
        // SAFETY: the invariants on `open` and `ready`.
        let heads =
            unsafe { slice::from_raw_parts_mut(self.heads.1.as_mut_ptr().cast(), self.open) };
        heads.get_mut(length.wrapping_sub(1))
    }

    /// Whether `push` would take a run of `length`.
    #[inline(always)]
    pub(super) fn has_room_for(&self, length: usize) -> bool {
        length.wrapping_sub(1) < self.open && self.tally < MOST_LISTED * ONE_RUN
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
        let first = (*self.heads().get(length.wrapping_sub(1))?)?;
        // SAFETY: the invariant on `heads`.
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

    /// The shortest length above `length` that is listed.
    pub(super) fn length_above(&self, length: usize) -> Option<usize> {
        let longer = self.heads().get(length..)?;
        Some(length + 1 + longer.iter().position(Option::is_some)?)
    }

    /// Each listed run with its link, which is not followed until the next step.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Run, Link)> {
        self.heads().iter().zip(1..).flat_map(|(&head, length)| {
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
        let listed = self.entries().take(self.len()).map(|(run, _)| run);
        listed.chain(Some(self.stretch).filter(|stretch| stretch.1 > 0))
    }
}

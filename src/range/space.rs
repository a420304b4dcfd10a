//! An index that owns its storage.

use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::Range;

use super::aligned::{AlignedSearch, room};
use super::table::{filled, lend};
use crate::index::lanes::{Bound, LANES};
use crate::index::{Bitmap, Extent, Index, Occupancy, Shape, Summary, Word};

/// The free runs among `capacity` units. Ranges passed in are not empty and lie among those.
#[derive(Clone)]
pub(super) struct Space {
    storage: Storage,
    aligned: AlignedSearch,
    free: usize,
}

#[derive(Clone)]
struct Storage {
    capacity: usize,
    /// The units that the tables are laid out for. None from `capacity` on is free.
    reserved: usize,
    words: Vec<Word>,
    groups: Vec<[Bound; LANES]>,
    shape: Shape,
    bound: Bound,
}

/// `Storage`, as the index borrows it. Keeping the cells out of the owner leaves that `Sync`.
struct Lent<'a> {
    units: usize,
    bitmap: Bitmap<'a>,
    summary: Summary<'a>,
    bound: &'a Cell<Bound>,
}

impl Storage {
    #[inline]
    fn lend(&mut self) -> Lent<'_> {
        Lent {
            units: self.capacity,
            bitmap: Bitmap::new(lend(&mut self.words), self.reserved),
            summary: Summary::new(lend(&mut self.groups), self.shape),
            bound: Cell::from_mut(&mut self.bound),
        }
    }
}

impl Index for &Lent<'_> {
    #[inline]
    fn units(self) -> usize {
        self.units
    }

    #[inline]
    fn bitmap(&self) -> Bitmap<'_> {
        self.bitmap
    }

    #[inline]
    fn summary(&self) -> Summary<'_> {
        self.summary
    }

    #[inline]
    fn bound(&self) -> &Cell<Bound> {
        self.bound
    }
}

impl Space {
    /// A space of no units, which can be extended to `reserved`.
    pub(super) fn new(reserved: usize) -> Option<Self> {
        let extent = Extent::of(reserved);
        Some(Self {
            storage: Storage {
                capacity: 0,
                reserved,
                words: filled(0, extent.words)?,
                groups: filled([0; LANES], extent.groups)?,
                shape: extent.shape,
                bound: 0,
            },
            aligned: AlignedSearch::new(reserved)?,
            free: 0,
        })
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.storage.capacity
    }

    pub(super) fn reserved(&self) -> usize {
        self.storage.reserved
    }

    #[inline]
    pub(super) fn free_units(&self) -> usize {
        self.free
    }

    /// Gives a new space the capacity and the runs of a smaller one.
    pub(super) fn copy_from(&mut self, smaller: &mut Self) {
        self.storage.capacity = smaller.capacity();
        let runs = &smaller.storage.lend();
        runs.free_runs().for_each(|run| self.insert(run));
    }

    /// Adds free units up to `capacity`, if there are fewer. They must have been reserved.
    pub(super) fn extend_to(&mut self, capacity: usize) {
        let added = self.capacity()..capacity;
        if !added.is_empty() {
            self.storage.capacity = capacity;
            self.insert(added);
        }
    }

    /// Makes every unit free.
    pub(super) fn reset(&mut self) {
        let capacity = core::mem::take(&mut self.storage.capacity);
        self.storage.words.fill(0);
        self.storage.groups.fill([0; LANES]);
        (self.storage.bound, self.free) = (0, 0);
        self.aligned.forget();
        self.extend_to(capacity);
    }

    /// Makes `range` free. None of it is.
    pub(super) fn insert(&mut self, range: Range<usize>) {
        self.free += range.len();
        self.aligned.note_run_at(range.start);
        let index = &self.storage.lend();
        index.insert_measured(range.clone());
        index.bitmap.note_full(range);
    }

    /// Takes `range`, all of which is free.
    pub(super) fn remove(&mut self, range: Range<usize>) {
        self.free -= range.len();
        self.aligned.note_run_at(range.start.saturating_sub(1));
        self.aligned.note_run_at(range.end);
        self.storage.lend().remove(range);
    }

    /// Takes the lowest `len` free units in a row, and returns the first.
    pub(super) fn take_lowest(&mut self, len: usize) -> Option<usize> {
        let index = &self.storage.lend();
        let fit = index.first_fit(len)?;
        let start = fit.start;
        index.remove_fit(fit, len);
        self.free -= len;
        self.aligned.note_run_at(start + len);
        Some(start)
    }

    /// Like `take_lowest`, but from the shortest of the first `choices` runs that are long enough.
    pub(super) fn take_tightest(&mut self, len: usize, choices: usize) -> Option<usize> {
        if choices == 1 {
            return self.take_lowest(len);
        }
        let mut tightest = None;
        for run in self.storage.lend().fits(len).take(choices) {
            let spare = run.len() - len;
            if tightest.is_none_or(|(least, _)| spare < least) {
                tightest = Some((spare, run.start));
            }
            if spare == 0 {
                break;
            }
        }
        let (_, start) = tightest?;
        self.remove(start..start + len);
        Some(start)
    }

    /// An aligned start for `len` units in the first run that is long enough, or else in the first
    /// that is so long that it must have one. It may miss a fit.
    pub(super) fn guess_aligned(&mut self, len: usize, align: usize) -> Option<usize> {
        let index = &self.storage.lend();
        let first = room(index.measure(&mut index.first_fit(len)?), align);
        if first.len() >= len {
            return Some(first.start);
        }
        let roomy = index.first_fit(len.checked_add(align - 1)?)?;
        Some(roomy.start.next_multiple_of(align))
    }

    /// The lowest aligned start for `len` units.
    pub(super) fn find_aligned(&mut self, len: usize, align: usize) -> Option<usize> {
        let index = &self.storage.lend();
        index.first_fit(len)?;
        self.aligned.find(index, len, align)
    }

    /// The first unit of `range` that is not free.
    pub(super) fn first_in_use(&mut self, range: Range<usize>) -> Option<usize> {
        let unit = self.storage.lend().first_in_use(range.start);
        unit.filter(|&unit| unit < range.end)
    }

    /// The free units from the first at or above `from` to the end of its run.
    pub(super) fn run_from(&mut self, from: usize) -> Option<Range<usize>> {
        let index = &self.storage.lend();
        let start = match index.bitmap.is_set(from) {
            true => from,
            false => index.first_fit_from(from, 1)?.start,
        };
        Some(start..index.bitmap.stretch_end(start))
    }

    pub(super) fn longest_run(&mut self) -> Option<Range<usize>> {
        self.storage.lend().longest_run()
    }

    pub(super) fn occupancy(&mut self) -> Occupancy {
        Occupancy::of_units(&self.storage.lend())
    }

    /// Panics unless the index and the aligned search are sound and `free` is right.
    pub(super) fn validate(&mut self) {
        let index = &self.storage.lend();
        index.validate();
        assert_eq!(index.bitmap.count(), self.free, "free units");
        self.aligned.validate(index);
    }
}

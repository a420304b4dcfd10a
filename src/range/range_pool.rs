//! The public calls: their checks, and which of a pool's three parts serves each.

use core::fmt;
use core::ops::Range;

use super::range_error::RangeError;
use super::recent::{self, Recent};
use super::space::Space;
use super::table::heap_grants;
use super::taken::Taken;
use crate::error::or_panic;
use crate::index::Occupancy;

/// Leaves room to add two positions, or to round one up.
const MAX_CAPACITY: usize = isize::MAX as usize;

/// Growth reserves one unit more for this many. The tables take up to 2.76 bits for each unit
/// reserved, so they stay within 3 for each unit of capacity.
const SPARE_ONE_IN: usize = 16;

/// A pool is crowded when less than one unit in this many is free.
const CROWDED_ONE_IN: usize = 11;

/// The fits that a crowded pool compares for a length that has no list.
const CHOICES: usize = 8;

/// Up to this many units, reading their bits is quicker than asking the index.
const LONGEST_SCAN: usize = 1 << 14;

/// Hands out ranges of the numbers `0..capacity`: offsets into a GPU buffer, a file or a table.
///
/// It never refuses a request that fits. Any part of what is taken may be freed, with no handle
/// beside the range, and a wrong free is an error that changes nothing.
///
/// ```
/// use segpool::RangePool;
///
/// let mut pool = RangePool::new(1000);
/// let mesh = pool.allocate(300).unwrap();
/// let rest = pool.allocate(700).unwrap();
/// assert_eq!(pool.allocate(1), None);
///
/// pool.free(mesh.clone())?;
/// assert!(pool.free(mesh).is_err());
/// pool.free(rest.start..rest.start + 100)?;
/// assert_eq!(pool.allocate(400), Some(0..400));
/// # Ok::<(), segpool::RangeError>(())
/// ```
///
/// # Choosing a unit
///
/// Memory and time go with the number of units, not of ranges. The bookkeeping is at most 3 bits a
/// unit plus 16 KiB, and only creating, growing and cloning a pool allocate. A call that takes or
/// frees `len` units may also write a word for every 64 of them, which the costs below leave out.
///
/// So let a unit be the coarsest step that you can use: a page of a file, or 256 bytes of a GPU
/// buffer. A buffer of 1 GiB then costs 1.3 MiB, where units of one byte would cost 340 MiB.
/// Ranges of up to 1,024 units are the quickest.
///
/// The `offset-allocator` crate pays by the range instead. It is the better choice when most ranges
/// have thousands of units, or when every single call must take constant time, provided that you
/// can bear its refusing some requests that fit, and free each range whole and once.
#[derive(Clone)]
pub struct RangePool {
    taken: Taken,
    recent: Recent,
    space: Space,
}

static_assertions::assert_impl_all!(RangePool: Send, Sync, core::panic::RefUnwindSafe);

impl RangePool {
    /// A pool in which all of `0..capacity` is free. O(`capacity` / 64).
    ///
    /// # Panics
    /// If [`try_new`](Self::try_new) would fail.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        or_panic(Self::try_new(capacity))
    }

    /// Like [`new`](Self::new), but returns the failure.
    ///
    /// # Errors
    /// [`RangeError::CapacityTooLarge`], in O(1).
    pub fn try_new(capacity: usize) -> Result<Self, RangeError> {
        let mut pool =
            Self::reserving(capacity).ok_or(RangeError::CapacityTooLarge { capacity })?;
        pool.space.extend_to(capacity);
        Ok(pool)
    }

    /// A pool of no units, with tables for `units`.
    fn reserving(units: usize) -> Option<Self> {
        // The tables take about a third of a byte for each unit.
        if units > MAX_CAPACITY || !heap_grants(units / 3) {
            return None;
        }
        Some(Self {
            taken: Taken::new(units)?,
            recent: Recent::new(units)?,
            space: Space::new(units)?,
        })
    }

    /// The number of units, free or taken. O(1).
    #[inline]
    pub fn capacity(&self) -> usize {
        self.space.capacity()
    }

    /// The number of free units, adjacent or not. O(1).
    #[inline]
    pub fn available(&self) -> usize {
        self.space.free_units() + self.recent.units()
    }

    /// Takes any `len` free units in a row. `None` if there are none, or if `len` is 0.
    ///
    /// O(1) if a range of that length was freed lately, else amortised O(log capacity). A pool that
    /// is over nine tenths full looks for closer fits. That wastes less, but takes a few times as
    /// long, so for speed grow the pool before then.
    #[inline]
    #[must_use = "the range stays taken until it is freed"]
    pub fn allocate(&mut self, len: usize) -> Option<Range<usize>> {
        let listed = self.recent.pop_if(len, |_| true);
        let start = listed.or_else(|| self.take_unlisted(len))?;
        Some(self.hand_out(start, len))
    }

    /// Finds `len` units when no listed range has just that many.
    fn take_unlisted(&mut self, len: usize) -> Option<usize> {
        self.could_hold(len)?;
        if self.is_crowded() {
            return self.take_close_fit(len);
        }
        if let Some(longer) = self.recent.pop_longer(len) {
            self.space.insert(longer.start + len..longer.end);
            return Some(longer.start);
        }
        self.space.take_lowest(len).or_else(|| {
            self.settle();
            self.space.take_lowest(len)
        })
    }

    /// Like `take_unlisted`, for a crowded pool: it looks for the range that leaves least over.
    #[inline(never)]
    fn take_close_fit(&mut self, len: usize) -> Option<usize> {
        if let Some(longer) = self.recent.pop_nearest(len) {
            self.put_back(longer.start + len..longer.end);
            return Some(longer.start);
        }
        // For a length that has a list, a close fit would have been listed, so the first will do.
        let choices = if self.recent.covers(len) { 1 } else { CHOICES };
        self.space.take_tightest(len, choices).or_else(|| {
            self.settle();
            self.space.take_tightest(len, CHOICES)
        })
    }

    /// Takes the lowest `len` free units in a row, which keeps the end of the space clear. `None`
    /// if there are none, or if `len` is 0. Amortised O(log capacity).
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(100);
    /// pool.claim(4..10)?;
    /// assert_eq!(pool.allocate_lowest(5), Some(10..15));
    /// assert_eq!(pool.allocate_lowest(4), Some(0..4));
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    #[must_use = "the range stays taken until it is freed"]
    pub fn allocate_lowest(&mut self, len: usize) -> Option<Range<usize>> {
        self.could_hold(len)?;
        self.settle();
        let start = self.space.take_lowest(len)?;
        Some(self.hand_out(start, len))
    }

    /// Takes any `len` free units in a row that start at a multiple of `align`, which need not be a
    /// power of two. `None` if there are none, or if `len` or `align` is 0.
    ///
    /// Amortised O(log capacity). When no free range has `len + align - 1` units, the first request
    /// with that `align` may read every free range. The pool remembers what it learns for eight
    /// alignments, so later requests of any length read only the parts that have changed.
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(20);
    /// pool.claim(0..1)?;
    /// assert_eq!(pool.allocate_aligned(8, 12), Some(12..20));
    /// assert_eq!(pool.allocate_aligned(8, 12), None);
    /// assert_eq!(pool.available(), 11);
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    #[must_use = "the range stays taken until it is freed"]
    pub fn allocate_aligned(&mut self, len: usize, align: usize) -> Option<Range<usize>> {
        match align {
            0 => return None,
            1 => return self.allocate(len),
            _ => self.could_hold(len)?,
        }
        let listed = self.recent.pop_if(len, |start| start % align == 0);
        let start = listed.or_else(|| self.take_unlisted_aligned(len, align))?;
        Some(self.hand_out(start, len))
    }

    fn take_unlisted_aligned(&mut self, len: usize, align: usize) -> Option<usize> {
        let start = self.space.guess_aligned(len, align).or_else(|| {
            self.settle();
            let guess = self.space.guess_aligned(len, align);
            guess.or_else(|| self.space.find_aligned(len, align))
        })?;
        self.space.remove(start..start + len);
        Some(start)
    }

    /// Takes this very range. An empty one does nothing, wherever it lies. Amortised
    /// O(log capacity).
    ///
    /// # Errors
    /// If the range is reversed or out of bounds, or any of it is taken.
    pub fn claim(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        if !self.has_units(&range)? {
            return Ok(());
        }
        if self.space.first_in_use(range.clone()).is_some() {
            self.settle();
            if let Some(unit) = self.space.first_in_use(range.clone()) {
                return Err(RangeError::AlreadyTaken { unit });
            }
        }
        self.taken.insert(range.start, range.len());
        self.space.remove(range);
        Ok(())
    }

    /// Frees any taken units: a range, a part of one, or several neighbours together. An empty
    /// range does nothing, wherever it lies.
    ///
    /// O(1) for most ranges of up to 1,024 units, else amortised O(log capacity).
    ///
    /// # Errors
    /// If the range is reversed or out of bounds, or any of it is free.
    #[inline]
    pub fn free(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        if !self.has_units(&range)? {
            return Ok(());
        }
        let (start, len) = (range.start, range.end - range.start);
        if !self.taken.remove_as_inserted(start, len) {
            self.remove_reshaped(range.clone())?;
        }
        if self.is_crowded() {
            self.put_back_merged(range);
        } else {
            self.put_back(range);
        }
        Ok(())
    }

    /// Records as free some units that are in none of the three parts.
    #[inline(always)]
    fn put_back(&mut self, range: Range<usize>) {
        if !self.recent.push(range.start, range.end - range.start) {
            self.space.insert(range);
        }
    }

    /// Like `put_back`, but first joins the free units on each side, where `withdraw` can get them.
    #[inline(never)]
    fn put_back_merged(&mut self, mut range: Range<usize>) {
        if self.recent.covers(range.len()) {
            let gap = self.taken.gap_around(range.clone(), recent::LONGEST);
            let end = gap.end.min(self.capacity());
            if self.withdraw(gap.start..range.start) {
                range.start = gap.start;
            }
            if self.withdraw(range.end..end) {
                range.end = end;
            }
        }
        self.put_back(range);
    }

    /// Takes the free `range` out of `recent` or `space`, and says whether it could. It cannot if the
    /// range is spread over several listed ones, or over both parts.
    fn withdraw(&mut self, range: Range<usize>) -> bool {
        if range.is_empty() || self.recent.remove(range.clone()) {
            return true;
        }
        let in_space = self.space.first_in_use(range.clone()).is_none();
        if in_space {
            self.space.remove(range);
        }
        in_space
    }

    /// Removes from `taken` a range that was not handed out in this shape, such as a part of one.
    #[cold]
    fn remove_reshaped(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        self.check_taken(range.clone())?;
        self.taken.remove(range);
        Ok(())
    }

    /// Moves the end of a taken range so that it has `new_len` units, and returns the result. A
    /// `new_len` of 0 frees it all. Amortised O(log capacity).
    ///
    /// ```
    /// use segpool::{RangeError, RangePool};
    ///
    /// let mut pool = RangePool::new(100);
    /// pool.claim(0..10)?;
    /// pool.claim(30..40)?;
    /// assert_eq!(pool.resize_in_place(0..10, 25), Ok(0..25));
    /// assert_eq!(pool.resize_in_place(0..25, 35), Err(RangeError::AlreadyTaken { unit: 30 }));
    /// # Ok::<(), RangeError>(())
    /// ```
    ///
    /// # Errors
    /// If `range` could not be freed, or the units to be added could not be claimed.
    pub fn resize_in_place(
        &mut self,
        range: Range<usize>,
        new_len: usize,
    ) -> Result<Range<usize>, RangeError> {
        if self.has_units(&range)? {
            self.check_taken(range.clone())?;
        }
        let end = (range.start.checked_add(new_len)).ok_or(self.out_of_bounds(usize::MAX))?;
        if end < range.end {
            self.free(end..range.end)?;
        } else {
            self.claim(range.end..end)?;
        }
        Ok(range.start..end)
    }

    /// Adds free units at the end, so that there are `capacity` in all. Every range stays as it is.
    /// It does nothing if the pool has that many already.
    ///
    /// Amortised O(log capacity) for each unit added, however small the steps. A call that outgrows
    /// the bookkeeping holds the old beside the new until it returns.
    ///
    /// # Panics
    /// If [`try_grow`](Self::try_grow) would fail.
    #[track_caller]
    pub fn grow(&mut self, capacity: usize) {
        or_panic(self.try_grow(capacity));
    }

    /// Like [`grow`](Self::grow), but returns the failure.
    ///
    /// # Errors
    /// [`RangeError::CapacityTooLarge`], in O(1).
    pub fn try_grow(&mut self, capacity: usize) -> Result<(), RangeError> {
        let reserved = self.space.reserved();
        if capacity > reserved {
            let ample = (reserved + reserved / SPARE_ONE_IN).next_multiple_of(512);
            let mut larger = (ample > capacity)
                .then(|| Self::reserving(ample))
                .flatten()
                .or_else(|| Self::reserving(capacity))
                .ok_or(RangeError::CapacityTooLarge { capacity })?;
            self.settle();
            larger.taken.copy_from(&self.taken);
            larger.space.copy_from(&mut self.space);
            *self = larger;
        }
        self.space.extend_to(capacity);
        Ok(())
    }

    /// Frees everything, and keeps the capacity. O(capacity / 64).
    pub fn reset(&mut self) {
        self.taken.clear();
        self.recent.drain(drop);
        self.space.reset();
    }

    /// The free ranges, lowest first, each as long as it can be. Amortised O(log capacity) for each.
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(100);
    /// pool.claim(20..30)?;
    /// assert!(pool.free_ranges().eq([0..20, 30..100]));
    /// assert_eq!(pool.longest_free_range(), Some(30..100));
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    pub fn free_ranges(&mut self) -> impl Iterator<Item = Range<usize>> {
        self.settle();
        let mut from = 0;
        core::iter::from_fn(move || self.space.run_from(from).inspect(|run| from = run.end))
    }

    /// The longest free range, and of several the lowest. `None` if the pool is full. Amortised
    /// O(log capacity).
    pub fn longest_free_range(&mut self) -> Option<Range<usize>> {
        self.settle();
        self.space.longest_run()
    }

    /// A snapshot that prints as a map of the space. O(capacity / 64 + free ranges).
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(12);
    /// pool.claim(2..5)?;
    /// assert!(pool.occupancy().to_string().contains("..###......."));
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    pub fn occupancy(&mut self) -> Occupancy {
        self.settle();
        self.space.occupancy()
    }

    /// Panics unless the bookkeeping is consistent. It is for tests, and works on a copy so as to
    /// disturb nothing. O(capacity / 64 + free ranges × log capacity).
    #[doc(hidden)]
    pub fn validate(&self) {
        let mut copy = self.clone();
        copy.space.validate();
        copy.settle();
        copy.space.validate();
        assert_eq!(copy.space.free_units(), self.available(), "listed units");
        assert_eq!(
            self.taken.count() + self.available(),
            self.capacity(),
            "taken units"
        );
        let mut from = 0;
        for free in copy
            .free_ranges()
            .chain(Some(self.capacity()..self.capacity()))
        {
            if from < free.start {
                assert_eq!(
                    self.taken.first_missing(from..free.start),
                    None,
                    "a lost unit"
                );
            }
            from = free.end;
        }
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        self.available() < self.capacity() / CROWDED_ONE_IN
    }

    /// Lets `space` see every free unit.
    fn settle(&mut self) {
        self.recent.drain(|range| self.space.insert(range));
    }

    #[inline(always)]
    fn hand_out(&mut self, start: usize, len: usize) -> Range<usize> {
        self.taken.insert(start, len);
        start..start + len
    }

    /// `None` if a request for `len` units needs no search to be refused.
    fn could_hold(&self, len: usize) -> Option<()> {
        (1..=self.available()).contains(&len).then_some(())
    }

    /// False for an empty range; an error for one that is reversed or out of bounds.
    #[inline]
    fn has_units(&self, &Range { start, end }: &Range<usize>) -> Result<bool, RangeError> {
        if start < end && end <= self.capacity() {
            Ok(true)
        } else if start == end {
            Ok(false)
        } else if start > end {
            Err(RangeError::Reversed { start, end })
        } else {
            Err(self.out_of_bounds(end))
        }
    }

    #[inline]
    fn out_of_bounds(&self, end: usize) -> RangeError {
        let capacity = self.capacity();
        RangeError::OutOfBounds { end, capacity }
    }

    /// An error unless all of `range`, which has units, is taken.
    fn check_taken(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        let first_free = if range.len() <= LONGEST_SCAN {
            self.taken.first_missing(range)
        } else {
            self.settle();
            let run = self.space.run_from(range.start);
            run.map(|run| run.start).filter(|&unit| unit < range.end)
        };
        first_free.map_or(Ok(()), |unit| Err(RangeError::AlreadyFree { unit }))
    }
}

impl fmt::Debug for RangePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangePool")
            .field("capacity", &self.capacity())
            .field("available", &self.available())
            .finish_non_exhaustive()
    }
}

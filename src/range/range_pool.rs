//! The public calls: their checks, and their translation from offsets to units and back.

use core::fmt;
use core::ops::Range;

use super::range_error::RangeError;
use super::scale::Scale;
use super::units::Units;
use crate::error::or_panic;
use crate::index::Occupancy;

/// Hands out ranges of offsets: into a GPU buffer, a file, an address space or a table.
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
/// A pool deals in whole *units*, whose length [`over`](Self::over) sets. Every offset, length and
/// capacity that goes in or comes out is in your own terms, such as bytes.
///
/// The bookkeeping asks the heap for at most 3 bits a unit plus 16 KiB, and only creating, cloning,
/// growing and shrinking a pool allocate. It asks for zeroed memory and writes only near the ends of
/// ranges, so where the system supplies pages as they are written, the unused parts of a space cost
/// nothing. A call that takes or frees a range also writes a word for every 1,024 of its units, or
/// for every 32 if it frees many short ranges as one. The costs below leave that out.
///
/// So let a unit be the coarsest step that you can use: a page of a file, or 256 bytes of a GPU
/// buffer. A full buffer of 1 GiB then costs 1.3 MiB, where units of one byte could cost 340 MiB.
/// Ranges of up to 1,024 units are the quickest, because a few thousand of them can wait on *lists*
/// for the next request of their length.
///
/// The `offset-allocator` crate pays by the range instead. It is the better choice when most ranges
/// have thousands of units, or when every single call must take constant time, provided that you
/// can bear its refusing some requests that fit, and free each range whole and once.
pub struct RangePool {
    units: Units,
    /// Invariant: the offset of the end of `units` fits a `usize`.
    scale: Scale,
}

static_assertions::assert_impl_all!(RangePool: Send, Sync, core::panic::RefUnwindSafe);

impl RangePool {
    /// A pool in which all of `0..capacity` is free, in units of 1. It costs what
    /// [`over`](Self::over) does.
    ///
    /// # Panics
    /// If [`try_new`](Self::try_new) would fail.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        Self::over(0..capacity, 1)
    }

    /// Like [`new`](Self::new), but returns the failure.
    ///
    /// # Errors
    /// [`RangeError::CapacityTooLarge`], in O(1).
    pub fn try_new(capacity: usize) -> Result<Self, RangeError> {
        Self::try_over(0..capacity, 1)
    }

    /// A pool in which all of `range` is free, cut from its start into units of `unit` offsets. A
    /// part of a unit at the end is left out. O(log capacity), beside the heap's zeroing of the
    /// bookkeeping.
    ///
    /// Lengths round up to whole units, and a range that is passed in must start and end on their
    /// boundaries, as every range that the pool returns does.
    ///
    /// ```
    /// let mut pages = segpool::RangePool::over(0x1000..0x9000, 0x1000);
    /// assert_eq!(pages.allocate(5000), Some(0x1000..0x3000));
    /// assert_eq!(pages.allocate_aligned(1, 0x4000), Some(0x4000..0x5000));
    /// assert_eq!((pages.capacity(), pages.available()), (0x8000, 0x5000));
    /// assert!(pages.free(0x1000..0x1800).is_err());
    /// ```
    ///
    /// # Panics
    /// If [`try_over`](Self::try_over) would fail.
    #[track_caller]
    pub fn over(range: Range<usize>, unit: usize) -> Self {
        or_panic(Self::try_over(range, unit))
    }

    /// Like [`over`](Self::over), but returns the failure.
    ///
    /// # Errors
    /// If the range is reversed, `unit` is 0, or the capacity is too large. O(1).
    pub fn try_over(range: Range<usize>, unit: usize) -> Result<Self, RangeError> {
        let Range { start, end } = range;
        let capacity = (end.checked_sub(start)).ok_or(RangeError::Reversed { start, end })?;
        let scale = Scale::new(start, unit).ok_or(RangeError::ZeroUnit)?;
        Ok(Self {
            units: Units::new(capacity / unit).ok_or(RangeError::CapacityTooLarge { capacity })?,
            scale,
        })
    }

    /// The whole space, free or taken. O(1).
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.scale.offsets(0..self.units.capacity())
    }

    /// The length of a unit. O(1).
    #[inline]
    pub fn unit(&self) -> usize {
        self.scale.unit()
    }

    /// The length of the whole space, free or taken. O(1).
    #[inline]
    pub fn capacity(&self) -> usize {
        self.units.capacity() * self.unit()
    }

    /// The length of all the free ranges together. O(1).
    #[inline]
    pub fn available(&self) -> usize {
        self.units.available() * self.unit()
    }

    /// Takes any free range of `len`, rounded up to whole units. `None` if there is none, or if
    /// `len` is 0.
    ///
    /// O(1) if a range of that length was freed lately, else amortised O(log capacity). In a pool
    /// that is over nine tenths full, freed ranges must often be merged before one fits. That takes a
    /// few times as long, so for speed grow the pool before then.
    #[inline(always)]
    #[must_use = "the range stays taken until it is freed"]
    pub fn allocate(&mut self, len: usize) -> Option<Range<usize>> {
        let units = self.units.allocate(self.scale.units_for(len))?;
        Some(self.scale.offsets(units))
    }

    /// Like [`allocate`](Self::allocate), but takes the lowest such range, which keeps the end of
    /// the space clear. Amortised O(log capacity).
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
        let units = self.units.allocate_lowest(self.scale.units_for(len))?;
        Some(self.scale.offsets(units))
    }

    /// Like [`allocate`](Self::allocate), but the range starts at a multiple of `align`, counted
    /// from offset 0 and not from the start of the space. It need not be a power of two. `None` also
    /// if `align` is 0, or if no unit starts at such an offset.
    ///
    /// Amortised O(log capacity), as long as some free range is so long that it must have such a
    /// start, as one with `align` units to spare is. Otherwise the call may read every free range of `len`
    /// or more, at O(log capacity) each. A refusal then reads them all, each time that it is repeated.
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
        let (len, grid) = (self.scale.units_for(len), self.scale.grid(align)?);
        Some(self.scale.offsets(self.units.allocate_aligned(len, grid)?))
    }

    /// Takes this very range. An empty one does nothing, wherever it lies. Amortised
    /// O(log capacity).
    ///
    /// # Errors
    /// If the range is reversed, out of bounds or off a unit's boundary, or any of it is taken.
    pub fn claim(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        let Some(units) = self.units_of(range)? else {
            return Ok(());
        };
        (self.units.claim(units)).map_err(|unit| self.already_taken(unit))
    }

    /// Frees any taken units: a range, a part of one, or several neighbours together. An empty
    /// range does nothing, wherever it lies.
    ///
    /// O(1) for most ranges of up to 1,024 units, else amortised O(log capacity).
    ///
    /// # Errors
    /// If the range is reversed, out of bounds or off a unit's boundary, or any of it is free.
    #[inline(always)]
    pub fn free(&mut self, range: Range<usize>) -> Result<(), RangeError> {
        let Some(units) = self.units_of(range)? else {
            return Ok(());
        };
        (self.units.free(units)).map_err(|unit| self.already_free(unit))
    }

    /// Moves the end of a taken range so that it has `new_len`, rounded up to whole units, and
    /// returns the result. A `new_len` of 0 frees it all. Amortised O(log capacity).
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
        if let Some(units) = self.units_of(range.clone())? {
            (self.units.check_taken(units)).map_err(|unit| self.already_free(unit))?;
        }
        let end = (new_len.checked_next_multiple_of(self.unit()))
            .and_then(|len| range.start.checked_add(len))
            .ok_or(self.out_of_bounds(usize::MAX))?;
        if end < range.end {
            self.free(end..range.end)?;
        } else {
            self.claim(range.end..end)?;
        }
        Ok(range.start..end)
    }

    /// Adds free units at the end, as many as fit in a space of length `capacity`. Every range stays
    /// as it is. It does nothing if the pool has that many already.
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
        (self.scale.base().checked_add(capacity))
            .and_then(|_| self.units.grow(capacity / self.unit()))
            .ok_or(RangeError::CapacityTooLarge { capacity })
    }

    /// Gives up the units at the end that do not fit in a space of length `capacity`. It does
    /// nothing if they all fit.
    ///
    /// Amortised O(log capacity) for each unit given up. The bookkeeping shrinks too, unless the
    /// heap refuses the smaller copy.
    ///
    /// ```
    /// use segpool::{RangeError, RangePool};
    ///
    /// let mut file = RangePool::over(512..8192, 512);
    /// file.claim(2048..3072)?;
    /// assert_eq!(file.shrink_to(1024), Err(RangeError::AlreadyTaken { unit: 2048 }));
    /// file.shrink_to(2560)?;
    /// assert_eq!(file.span(), 512..3072);
    /// # Ok::<(), RangeError>(())
    /// ```
    ///
    /// # Errors
    /// [`RangeError::AlreadyTaken`], with the lowest offset that is in the way.
    pub fn shrink_to(&mut self, capacity: usize) -> Result<(), RangeError> {
        let units = capacity / self.unit();
        (self.units.shrink_to(units)).map_err(|unit| self.already_taken(unit))
    }

    /// Frees everything, and keeps the capacity. It costs a [`free`](Self::free) of each of
    /// [`taken_ranges`](Self::taken_ranges).
    pub fn reset(&mut self) {
        self.units.reset();
    }

    /// The free ranges, lowest first, each as long as it can be. O(log capacity) for each and for
    /// each listed range in it, and a pass over the lists to cross 16,384 or more taken units.
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(100);
    /// pool.claim(20..30)?;
    /// assert!(pool.free_ranges().eq([0..20, 30..100]));
    /// assert!(pool.taken_ranges().eq([20..30]));
    /// assert_eq!(pool.longest_free_range(), Some(30..100));
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    pub fn free_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (self.units.survey().gaps(0)).map(|gap| self.scale.offsets(gap))
    }

    /// What lies between the [`free_ranges`](Self::free_ranges), in the same order and at the same
    /// cost. Neighbours come as one range, because the pool does not record where they meet.
    /// `last` walks them all, so to compact a space keep your own map of what is where.
    pub fn taken_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (self.units.survey().stretches()).map(|stretch| self.scale.offsets(stretch))
    }

    /// The longest free range, and of several the lowest. `None` if the pool is full.
    /// O(log capacity), and as much again for each range on the lists.
    pub fn longest_free_range(&self) -> Option<Range<usize>> {
        Some(self.scale.offsets(self.units.survey().longest_gap()?))
    }

    /// A snapshot that prints as a map of the space. It reads the
    /// [`free_ranges`](Self::free_ranges) twice.
    ///
    /// ```
    /// let mut pool = segpool::RangePool::new(12);
    /// pool.claim(2..5)?;
    /// assert!(pool.occupancy().to_string().contains("..###......."));
    /// # Ok::<(), segpool::RangeError>(())
    /// ```
    pub fn occupancy(&self) -> Occupancy {
        let (scale, survey) = ((self.scale.base(), self.unit()), self.units.survey());
        Occupancy::of_units(scale, survey.capacity, |from| survey.gaps(from))
    }

    /// Panics unless the bookkeeping is consistent. It is for tests.
    /// O(capacity / 64 + free ranges × log capacity).
    #[doc(hidden)]
    pub fn validate(&self) {
        self.units.validate();
    }

    /// `None` for an empty range, and an error unless it is whole units of the space.
    #[inline(always)]
    fn units_of(&self, range: Range<usize>) -> Result<Option<Range<usize>>, RangeError> {
        let (start, end) = (
            self.scale.unit_at(range.start),
            self.scale.unit_at(range.end),
        );
        if start < end && end <= self.units.capacity() {
            return Ok(Some(start..end));
        }
        self.fault_of(range).map_or(Ok(None), Err)
    }

    /// What is wrong with a range that has no whole units, unless it is just empty.
    #[cold]
    fn fault_of(&self, Range { start, end }: Range<usize>) -> Option<RangeError> {
        let (base, unit) = (self.scale.base(), self.unit());
        (start != end).then(|| {
            if start > end {
                RangeError::Reversed { start, end }
            } else if end > self.span().end {
                self.out_of_bounds(end)
            } else if start < base {
                RangeError::BelowBase { start, base }
            } else {
                let offset = if (start - base) % unit == 0 {
                    end
                } else {
                    start
                };
                RangeError::OffBoundary { offset, unit }
            }
        })
    }

    fn out_of_bounds(&self, end: usize) -> RangeError {
        let capacity = self.capacity();
        RangeError::OutOfBounds { end, capacity }
    }

    #[inline]
    fn already_free(&self, unit: usize) -> RangeError {
        let unit = self.scale.offset(unit);
        RangeError::AlreadyFree { unit }
    }

    fn already_taken(&self, unit: usize) -> RangeError {
        let unit = self.scale.offset(unit);
        RangeError::AlreadyTaken { unit }
    }
}

/// It costs what [`taken_ranges`](RangePool::taken_ranges) does and a word for every 1,024 taken
/// units, and panics if the heap refuses the bookkeeping.
impl Clone for RangePool {
    fn clone(&self) -> Self {
        let capacity = self.capacity();
        Self {
            units: or_panic(
                (self.units.try_clone()).ok_or(RangeError::CapacityTooLarge { capacity }),
            ),
            scale: self.scale,
        }
    }
}

impl fmt::Debug for RangePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("RangePool");
        if (self.scale.base(), self.unit()) != (0, 1) {
            fields
                .field("base", &self.scale.base())
                .field("unit", &self.unit());
        }
        fields
            .field("capacity", &self.capacity())
            .field("available", &self.available())
            .finish_non_exhaustive()
    }
}

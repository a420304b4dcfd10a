//! Freed ranges that wait for a request of their length, or of nearly that.

use alloc::boxed::Box;
use core::iter::successors;
use core::num::NonZero;
use core::ops::Range;

use crate::support::zeroed;

/// The longest range that has a list.
pub(super) const LONGEST: usize = 1024;

/// A range has a list only if the pool could hold this many of it, so a small pool has few lists.
const FEWEST_IN_POOL: usize = 64;

/// The lists that one step of a scan passes over, if they are empty.
const BATCH: usize = 32;

/// While freed ranges are not merged, one serves a shorter request only if it has at most one spare
/// unit for this many. Splitting more freely fragments the space.
const SLIVER_ONE_IN: usize = 64;

/// The most spare units of a close fit. Beyond that the space is likely to have a better one.
const NEAR: usize = 64;

/// From this capacity on, a pool can spare the units that deeper lists hold.
const LARGE: usize = 1 << 22;

/// The list for `len` has the slots from `bounds[len - 1]` up to `bounds[len]`.
type Bounds = [u16; LONGEST + 1];

static SHALLOW: Bounds = bounds(2);
static DEEP: Bounds = bounds(4);

/// Under random churn, one request in `depth + 1` misses a list on which `depth` ranges may wait.
const fn bounds(least_depth: u16) -> Bounds {
    let mut bounds = [0; LONGEST + 1];
    let mut len = 1;
    while len <= LONGEST {
        let depth = match len {
            ..=32 => 40,
            33..=128 => 6,
            _ => least_depth,
        };
        bounds[len] = bounds[len - 1] + depth;
        len += 1;
    }
    bounds
}

/// For each length, a short stack of the starts of free ranges. The stacks lie end to end in `slots`.
pub(super) struct Recent {
    /// The height of the stack for `len`, at `len - 1`.
    heights: Box<[u8]>,
    /// A range whose start does not fit here is not listed.
    slots: Box<[u32]>,
    bounds: &'static Bounds,
    units: usize,
}

impl Recent {
    pub(super) fn new(capacity: usize) -> Option<Self> {
        let lists = LONGEST.min(capacity / FEWEST_IN_POOL);
        let bounds = if capacity < LARGE { &SHALLOW } else { &DEEP };
        Some(Self {
            heights: zeroed(lists)?,
            slots: zeroed(bounds[lists].into())?,
            bounds,
            units: 0,
        })
    }

    /// The units in all the listed ranges.
    #[inline]
    pub(super) fn units(&self) -> usize {
        self.units
    }

    /// Whether there is a list for `len`.
    #[inline]
    pub(super) fn covers(&self, len: usize) -> bool {
        len <= self.heights.len()
    }

    /// Lists a range, if there is room.
    #[inline(always)]
    pub(super) fn push(&mut self, start: usize, len: usize) -> bool {
        let list = len.wrapping_sub(1);
        let (Some(height), Ok(start)) = (self.heights.get_mut(list), u32::try_from(start)) else {
            return false;
        };
        let slot = usize::from(self.bounds[list % LONGEST]) + usize::from(*height);
        if slot == usize::from(self.bounds[list % LONGEST + 1]) {
            return false;
        }
        *height += 1;
        self.slots[slot] = start;
        self.units += len;
        true
    }

    /// Takes the newest range of `len` units, if its start `suits`.
    #[inline(always)]
    pub(super) fn pop_if(&mut self, len: usize, suits: impl Fn(usize) -> bool) -> Option<usize> {
        let list = len.wrapping_sub(1);
        let height = self.heights.get_mut(list)?;
        let below = height.checked_sub(1)?;
        let start =
            self.slots[usize::from(self.bounds[list % LONGEST]) + usize::from(below)] as usize;
        suits(start).then(|| {
            *height = below;
            self.units -= len;
            start
        })
    }

    /// Takes a range that is a sliver longer than `len`.
    #[inline]
    pub(super) fn pop_longer(&mut self, len: usize) -> Option<Range<usize>> {
        let next_eight = u64::from_le_bytes(*self.heights.get(len..)?.first_chunk()?);
        let spare = NonZero::new(next_eight)?.trailing_zeros() as usize / 8 + 1;
        if spare > len / SLIVER_ONE_IN {
            return None;
        }
        let start = self.pop_if(len + spare, |_| true)?;
        Some(start..start + len + spare)
    }

    /// Takes the shortest range that is longer than `len`, if it is a close fit.
    pub(super) fn pop_nearest(&mut self, len: usize) -> Option<Range<usize>> {
        let mut near = self.heights.get(len..)?.iter().take(NEAR);
        let longer = len + 1 + near.position(|&height| height != 0)?;
        let start = self.pop_if(longer, |_| true)?;
        Some(start..start + longer)
    }

    /// Takes this very range, which is not empty, if it is listed.
    pub(super) fn remove(&mut self, range: Range<usize>) -> bool {
        let list = range.len() - 1;
        let Some(&height) = self.heights.get(list) else {
            return false;
        };
        let stack = &mut self.slots[self.bounds[list].into()..][..height.into()];
        let Some(nth) = (stack.iter()).position(|&start| start as usize == range.start) else {
            return false;
        };
        stack.swap(nth, stack.len() - 1);
        self.pop_if(range.len(), |_| true).is_some()
    }

    /// Every listed range, shortest first.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let lists = successors(self.next_in_use(0), |list| self.next_in_use(list + 1));
        lists.flat_map(|list| {
            let stack = &self.slots[self.bounds[list].into()..][..self.heights[list].into()];
            (stack.iter()).map(move |&start| start as usize..start as usize + list + 1)
        })
    }

    /// Empties every list into `sink`.
    pub(super) fn drain(&mut self, mut sink: impl FnMut(Range<usize>)) {
        let mut len = 0;
        while let Some(list) = self.next_in_use(len) {
            len = list + 1;
            while let Some(start) = self.pop_if(len, |_| true) {
                sink(start..start + len);
            }
        }
    }

    /// The first list at or above `from` that is not empty.
    #[inline]
    fn next_in_use(&self, mut from: usize) -> Option<usize> {
        if self.units == 0 {
            return None;
        }
        while self.heights[from..].first_chunk() == Some(&[0; BATCH]) {
            from += BATCH;
        }
        Some(
            from + self.heights[from..]
                .iter()
                .position(|&height| height != 0)?,
        )
    }
}

//! Why a `RangePool` refused a call.

use core::error::Error;
use core::fmt;

/// Why a [`RangePool`](crate::RangePool) refused a call. The pool is as it was.
///
/// ```
/// use segpool::{RangeError, RangePool};
///
/// let mut pool = RangePool::new(100);
/// pool.claim(10..20)?;
/// let error = pool.free(15..25).unwrap_err();
/// assert_eq!(error, RangeError::AlreadyFree { unit: 20 });
/// assert_eq!(error.to_string(), "unit 20 is already free");
/// # Ok::<(), RangeError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RangeError {
    /// The range ends before it starts.
    Reversed {
        /// Its start.
        start: usize,
        /// Its end.
        end: usize,
    },
    /// The range ends beyond the end of the space.
    OutOfBounds {
        /// Its end, or `usize::MAX` if that overflows.
        end: usize,
        /// The pool's capacity.
        capacity: usize,
    },
    /// Part of a range to be freed or resized is not taken, as in a second free.
    AlreadyFree {
        /// The offset of the lowest such unit.
        unit: usize,
    },
    /// Part of a range to be claimed, grown into or given up is taken.
    AlreadyTaken {
        /// The offset of the lowest such unit.
        unit: usize,
    },
    /// The space would end beyond `usize::MAX` or have over `isize::MAX` units, or the heap refused
    /// the bookkeeping for it.
    CapacityTooLarge {
        /// The capacity that was asked for.
        capacity: usize,
    },
    /// The range starts before the space does.
    BelowBase {
        /// Its start.
        start: usize,
        /// The first offset of the space.
        base: usize,
    },
    /// The range starts or ends inside a unit.
    OffBoundary {
        /// That start or end.
        offset: usize,
        /// The length of a unit.
        unit: usize,
    },
    /// The length of a unit was given as 0.
    ZeroUnit,
}

impl fmt::Display for RangeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reversed { start, end } => write!(f, "the range {start}..{end} is reversed"),
            Self::OutOfBounds { end, capacity } => write!(
                f,
                "the range is out of bounds: it ends at {end} and the capacity is {capacity}"
            ),
            Self::BelowBase { start, base } => write!(
                f,
                "the range is out of bounds: it starts at {start} and the space at {base}"
            ),
            Self::OffBoundary { offset, unit } => {
                write!(
                    f,
                    "offset {offset} is not on a boundary between units of {unit}"
                )
            }
            Self::ZeroUnit => f.write_str("a unit cannot have a length of 0"),
            Self::AlreadyFree { unit } => write!(f, "unit {unit} is already free"),
            Self::AlreadyTaken { unit } => write!(f, "unit {unit} is already taken"),
            Self::CapacityTooLarge { capacity } => write!(
                f,
                "a capacity of {capacity} is too large for its offsets or its bookkeeping"
            ),
        }
    }
}

impl Error for RangeError {}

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
    /// The range ends beyond the capacity.
    OutOfBounds {
        /// Its end, or `usize::MAX` if that overflows.
        end: usize,
        /// The pool's capacity.
        capacity: usize,
    },
    /// Part of a range to be freed or resized is not taken, as in a second free.
    AlreadyFree {
        /// The lowest such unit.
        unit: usize,
    },
    /// Part of a range to be claimed or grown into is taken.
    AlreadyTaken {
        /// The lowest such unit.
        unit: usize,
    },
    /// The capacity exceeds `isize::MAX`, or the heap refused the bookkeeping for it.
    CapacityTooLarge {
        /// The capacity that was asked for.
        capacity: usize,
    },
}

impl fmt::Display for RangeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reversed { start, end } => write!(f, "the range {start}..{end} is reversed"),
            Self::OutOfBounds { end, capacity } => write!(
                f,
                "the range is out of bounds: it ends at {end} and the capacity is {capacity}"
            ),
            Self::AlreadyFree { unit } => write!(f, "unit {unit} is already free"),
            Self::AlreadyTaken { unit } => write!(f, "unit {unit} is already taken"),
            Self::CapacityTooLarge { capacity } => write!(
                f,
                "a capacity of {capacity} units is too large: no memory for its bookkeeping"
            ),
        }
    }
}

impl Error for RangeError {}

//! The two ways a call can fail.

use core::error::Error;
use core::fmt;
use core::num::NonZeroUsize;

/// A configuration that no pool can have. Its text names the field at fault.
///
/// ```
/// use segpool::{ConfigError, Pool, PoolConfig};
///
/// let error = Pool::try_with_config(PoolConfig::new(8).next_size(0)).unwrap_err();
/// assert_eq!(error, ConfigError::NextSizeZero);
/// assert_eq!(error.to_string(), "next_size must be at least 1");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigError {
    /// A block of one chunk of this `requested_size` would exceed `isize::MAX` bytes.
    RequestedSizeTooLarge(usize),
    /// This `align` is not a power of two, or leaves no room for a block.
    InvalidAlign(usize),
    /// `next_size` is 0.
    NextSizeZero,
    /// A block of this `next_size` would exceed `isize::MAX` bytes.
    NextSizeTooLarge(usize),
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RequestedSizeTooLarge(size) => {
                write!(f, "requested_size {size} is too large for any block")
            }
            Self::InvalidAlign(align) => {
                write!(
                    f,
                    "align {align} is not a power of two that a block can have"
                )
            }
            Self::NextSizeZero => f.write_str("next_size must be at least 1"),
            Self::NextSizeTooLarge(chunks) => {
                write!(
                    f,
                    "next_size {chunks} makes a block of over isize::MAX bytes"
                )
            }
        }
    }
}

impl Error for ConfigError {}

/// The memory could not be supplied: a limit was reached, the source refused a block, or the size
/// overflowed. No chunk or size has changed, and a value that was to be stored comes back.
///
/// A budget's refusal also says what was asked for, what was in use and which limit refused it. The request may
/// seem to fit: while somebody waits at a budget, what is left belongs to that waiter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OutOfMemory<T = ()> {
    value: T,
    over_budget: Option<OverBudget>,
}

/// The figures are bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct OverBudget {
    requested: NonZeroUsize,
    used: usize,
    limit: usize,
    /// Whether waiters had a right to what was left.
    is_awaited: bool,
}

impl OutOfMemory {
    /// Any refusal but a budget's.
    pub(crate) const POOL: Self = Self {
        value: (),
        over_budget: None,
    };

    /// The same refusal, with the value that was to be stored.
    #[inline]
    pub(crate) fn with<T>(self, value: T) -> OutOfMemory<T> {
        OutOfMemory {
            value,
            over_budget: self.over_budget,
        }
    }

    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub(crate) fn over_budget(
        requested: usize,
        used: usize,
        limit: usize,
        is_awaited: bool,
    ) -> Self {
        let over_budget = NonZeroUsize::new(requested).map(|requested| OverBudget {
            requested,
            used,
            limit,
            is_awaited,
        });
        Self {
            value: (),
            over_budget,
        }
    }
}

impl<T> OutOfMemory<T> {
    /// The value that found no room. O(1).
    pub fn into_inner(self) -> T {
        self.value
    }

    /// If a budget refused, the bytes that the call would have added to it, in whole chunks. O(1).
    pub fn requested(&self) -> Option<usize> {
        self.over_budget.map(|refusal| refusal.requested.get())
    }

    /// If a budget refused, the bytes that were in use in it. Of nested budgets it is the tightest. O(1).
    pub fn used(&self) -> Option<usize> {
        self.over_budget.map(|refusal| refusal.used)
    }

    /// If a budget refused, its limit. O(1).
    pub fn limit(&self) -> Option<usize> {
        self.over_budget.map(|refusal| refusal.limit)
    }
}

impl<T> fmt::Debug for OutOfMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("OutOfMemory");
        if let Some(OverBudget {
            requested,
            used,
            limit,
            ..
        }) = &self.over_budget
        {
            fields
                .field("requested", requested)
                .field("used", used)
                .field("limit", limit);
        }
        fields.finish()
    }
}

impl<T> fmt::Display for OutOfMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.over_budget {
            None => f.write_str("the pool is out of memory"),
            Some(OverBudget {
                requested,
                used,
                limit,
                is_awaited,
            }) => write!(
                f,
                "the budget is out of memory: {requested} bytes requested, {used} in use, limit {limit}{}",
                if is_awaited {
                    ", and others are waiting"
                } else {
                    ""
                }
            ),
        }
    }
}

impl<T> Error for OutOfMemory<T> {}

/// Its kind is `OutOfMemory`. A budget's refusal is kept inside; a pool's is not, as that would take
/// memory from a heap that may have none.
#[cfg(feature = "std")]
impl<T> From<OutOfMemory<T>> for std::io::Error {
    fn from(OutOfMemory { over_budget, .. }: OutOfMemory<T>) -> Self {
        let kind = std::io::ErrorKind::OutOfMemory;
        match over_budget {
            None => kind.into(),
            Some(_) => Self::new(
                kind,
                OutOfMemory {
                    value: (),
                    over_budget,
                },
            ),
        }
    }
}

/// Turns the result of a `try_` call into its panicking twin's.
#[inline]
#[track_caller]
pub(crate) fn or_panic<T, E: fmt::Display>(result: Result<T, E>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

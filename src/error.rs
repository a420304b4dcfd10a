//! The two ways a call can fail.

use core::error::Error;
use core::fmt;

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

/// The pool could not supply the memory: its source refused a block, a limit was reached, or the
/// size overflowed. No chunk or size has changed, and a value that was to be stored comes back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OutOfMemory<T = ()>(pub(crate) T);

impl OutOfMemory {
    /// The same refusal, with the value that was to be stored.
    #[inline]
    pub(crate) fn with<T>(self, value: T) -> OutOfMemory<T> {
        OutOfMemory(value)
    }
}

impl<T> OutOfMemory<T> {
    /// The value that found no room. O(1).
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> fmt::Debug for OutOfMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OutOfMemory")
    }
}

impl<T> fmt::Display for OutOfMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the pool is out of memory")
    }
}

impl<T> Error for OutOfMemory<T> {}

/// Turns the result of a `try_` call into its panicking twin's.
#[inline]
#[track_caller]
pub(crate) fn or_panic<T, E: fmt::Display>(result: Result<T, E>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

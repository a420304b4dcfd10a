//! How far apart chunks lie.

use core::num::NonZeroUsize;

use num_integer::{Integer, lcm};

use crate::ConfigError;

/// Boost's `alloc_size`: `requested_size` raised to hold a link, and rounded up to keep both a
/// link and `align` aligned.
#[inline]
pub(crate) fn alloc_size(requested_size: usize, align: usize) -> Result<usize, ConfigError> {
    const LARGEST: usize = isize::MAX.unsigned_abs();
    if !align.is_power_of_two() || align > LARGEST / 2 {
        return Err(ConfigError::InvalidAlign(align));
    }
    let smallest: usize = lcm(size_of::<*const u8>(), size_of::<usize>());
    let link_align: usize = lcm(align_of::<*const u8>(), align_of::<usize>());
    // The lcm of two powers of two is one of them, so it cannot overflow.
    let multiple: usize = lcm(link_align, align);
    if requested_size > LARGEST - (multiple - 1) {
        return Err(ConfigError::RequestedSizeTooLarge(requested_size));
    }
    Ok(Integer::next_multiple_of(
        &requested_size.max(smallest),
        &multiple,
    ))
}

/// The number that multiplies `odd` to 1, wrapping.
#[inline]
pub(super) const fn inverse_of_odd(odd: usize) -> usize {
    // An odd number is its own inverse modulo 8, and each Newton step doubles the good bits.
    let mut inverse: usize = odd;
    while odd.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(2usize.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}

/// An `alloc_size`, prepared for turning offsets into chunk numbers without a division.
#[derive(Clone, Copy)]
pub(crate) struct Stride {
    bytes: NonZeroUsize,
    /// The inverse of the odd part of `bytes`, modulo 2 to the `usize::BITS`.
    inverse: usize,
}

impl Stride {
    #[inline]
    pub(crate) fn new(bytes: usize) -> Self {
        Self {
            bytes: NonZeroUsize::new(bytes).expect("a chunk holds a link"),
            inverse: inverse_of_odd(bytes >> bytes.trailing_zeros()),
        }
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.bytes.get()
    }

    /// The power of two in `bytes`.
    #[inline]
    fn shift(self) -> u32 {
        self.bytes.trailing_zeros()
    }

    /// `offset / bytes`, when `offset` is a multiple of it. For any other offset the result is the
    /// number of the chunk that it falls in, or else larger than any chunk's number can be.
    #[inline]
    pub(crate) fn index_of(self, offset: usize) -> usize {
        (offset >> self.shift()).wrapping_mul(self.inverse)
    }

    /// How many chunks lie between one that is aligned to `align` and the next.
    pub(crate) fn period(self, align: usize) -> usize {
        (align >> self.shift()).max(1)
    }

    /// How many chunks to step from `address` to reach `align`, if any number does.
    pub(crate) fn steps_to_align(self, address: usize, align: usize) -> Option<usize> {
        let gap: usize = address.wrapping_neg() & (align - 1);
        (gap.trailing_zeros() >= self.shift())
            .then(|| self.index_of(gap) & (self.period(align) - 1))
    }
}

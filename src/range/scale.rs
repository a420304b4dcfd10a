//! The caller's offsets, and the numbers of the units that they stand for.

use core::ops::Range;

use num_integer::Integer;

use super::aligned::Grid;

/// Unit `n` starts at offset `base + n * unit`.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub(super) base: usize,
    /// Invariant: not 0.
    pub(super) unit: usize,
}

impl Scale {
    /// Whether offsets are unit numbers.
    #[inline(always)]
    pub(super) fn is_identity(self) -> bool {
        (self.base, self.unit) == (0, 1)
    }

    /// The whole units in `len`, and what is left over.
    #[inline(always)]
    pub(super) fn split(self, len: usize) -> (usize, usize) {
        match self.unit & (self.unit - 1) {
            0 => (len >> self.unit.trailing_zeros(), len & (self.unit - 1)),
            _ => len.div_rem(&self.unit),
        }
    }

    /// The units that it takes to hold `len`.
    #[inline(always)]
    pub(super) fn units_for(self, len: usize) -> usize {
        let (whole, rest) = self.split(len);
        whole + usize::from(rest != 0)
    }

    #[inline(always)]
    pub(super) fn offset(self, unit: usize) -> usize {
        self.base + unit * self.unit
    }

    #[inline(always)]
    pub(super) fn offsets(self, units: Range<usize>) -> Range<usize> {
        self.offset(units.start)..self.offset(units.end)
    }

    /// The units whose offsets are multiples of `align`, if any are.
    #[inline]
    pub(super) fn grid(self, align: usize) -> Option<Grid> {
        // Unit `n` is aligned if `n * unit` is `short` more than a multiple of `align`.
        let short = match self.base.checked_rem(align)? {
            0 => 0,
            past => align - past,
        };
        let common = if self.unit == 1 {
            1
        } else {
            self.unit.gcd(&align)
        };
        let step = align / common;
        let first = match self.split(short) {
            (whole, 0) => whole,
            _ if short % common != 0 => return None,
            _ => divide_modulo(short / common, self.unit / common, step),
        };
        Some(Grid { first, step })
    }
}

/// The `n` below `modulus` for which `n * divisor` leaves `dividend`. The divisor and the modulus
/// have no common factor.
fn divide_modulo(dividend: usize, divisor: usize, modulus: usize) -> usize {
    let inverse = (divisor as i128).extended_gcd(&(modulus as i128)).x;
    let inverse = inverse.rem_euclid(modulus as i128) as u128;
    (dividend as u128 * inverse % modulus as u128) as usize
}

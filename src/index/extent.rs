//! How much storage an index needs.

use super::bitmap::{BITS, Bitmap, Word};
use super::lanes::Group;
use super::summary::Shape;

/// The storage that an owner lends an index. All zeroes is an index in which no unit is free.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// The words of the bitmap, in all its levels.
    pub(crate) words: usize,
    /// The groups of the summary.
    pub(crate) groups: usize,
    pub(crate) shape: Shape,
}

impl Extent {
    #[inline]
    pub(crate) const fn of(units: usize) -> Self {
        let leaves = units.div_ceil(BITS);
        let shape = Shape::new(leaves);
        Self {
            words: Bitmap::all_words_for(units),
            groups: shape.groups(leaves),
            shape,
        }
    }

    #[inline]
    pub(crate) const fn bytes(self) -> usize {
        self.words * size_of::<Word>() + self.groups * size_of::<Group>()
    }
}

//! The index: which of n units are free, and the first fit among them. It works on numbers and on
//! slices that its owner lends it, and knows no pointer.
//!
//! A *bitmap* has a bit for each unit, set when it is free. A *summary* has a leaf for each bitmap
//! word, with a run length in it, and above the leaves a tree of maxima. Here words have 8 bits and
//! nodes 2 children; really they have 64 and 8.
//!
//! ```text
//! root                           9
//!                      ┌─────────┴─────────┐
//!                      5                   9
//!                 ┌────┴────┐         ┌────┴────┐
//! leaves          5         2         9         0
//! bitmap      ..###...  ###..###  #####...  ......##      # in use, . free
//! units       0         8         16        24
//! free runs   0..2 5..8    11..13      21..30
//! ```
//!
//! **The witness rule:** every free run touches a word, its *witness*, whose leaf is at least the
//! run's length. The run 21..30 touches the last two words. The third is its witness, so the fourth
//! may say 0. A leaf may also overstate: the first says 5 where the longest run has 3.
//!
//! A search for 4 units descends to the first leaf that is at least 4, and reads the runs that touch
//! that word. It finds 2 and 3, lowers the leaf to 3, and goes on to the next leaf that is at least
//! 4. That is the third, where it finds 21..30. No fit can be passed, because it has a witness, and
//! witnesses lie in the order of their runs.
//!
//! So a change need only keep a witness, which is cheap: it raises one leaf, to "any length" if it
//! does not care to measure. A leaf misleads one search and is then exact, and the change that raised
//! it pays for that. This is why costs are logarithmic but amortised.
//!
//! `free_runs` has the searches and changes, over a `bitmap` and a `summary`. `lanes` compares a node's
//! eight children at once, `extent` sizes the storage, and `occupancy` draws a bitmap as text.

mod bitmap;
mod extent;
mod free_runs;
pub(crate) mod lanes;
mod occupancy;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use bitmap::{BITS, Bitmap, Word};
pub(crate) use extent::Extent;
pub(crate) use free_runs::{Fit, Index};
pub use occupancy::Occupancy;
pub(crate) use summary::{Shape, Summary};

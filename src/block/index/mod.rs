//! The address index: which chunks are free, in address order, across all blocks.
//!
//! From the bottom up: a `bitmap` and a `summary` in each block, the `runs` they describe, the
//! `directory` of blocks, and `address_index`, which speaks in pointers.

mod address_index;
mod bitmap;
mod directory;
mod lanes;
mod runs;
mod summary;

pub(crate) use address_index::AddressIndex;
pub(super) use bitmap::{Bitmap, Word};
pub(super) use lanes::{Bound, Group};
pub(super) use summary::{Shape, Summary};

//! The storage layer: chunk geometry, and a free list over memory it does not own.

mod geometry;
mod link;
mod segregated;
pub(crate) mod shadow;
pub(crate) mod tree;
mod tree_record;

pub(crate) use geometry::{Stride, alloc_size};
pub(crate) use link::{Link, Links, prefetch};
pub use segregated::SimpleSegregatedStorage;
pub(crate) use tree_record::{Record, RecordFields};

//! The storage layer: chunk geometry, and a free list over memory it does not own.

mod geometry;
mod segregated;

pub(crate) use geometry::{Stride, alloc_size};
pub use segregated::SimpleSegregatedStorage;

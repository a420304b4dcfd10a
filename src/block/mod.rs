//! The block layer: where blocks come from, how they are laid out, and which chunks are free.

mod buffer;
mod index;
mod large;
mod meter;
mod pod_ptr;
mod source;
mod trailer;
pub(crate) mod tree;

pub use buffer::Buffer;
pub(crate) use index::AddressIndex;
pub(crate) use large::LargeSet;
pub(crate) use meter::{Meter, Metered};
pub use pod_ptr::PodPtr;
pub use source::{GlobalSource, Heap, UserAllocator};
pub(crate) use trailer::{Block, MOST_CHUNKS, block_layout, chunks_in};

//! The block layer: how blocks are laid out, and which chunks are free.

mod index;
mod pod_ptr;
mod trailer;

pub(crate) use index::AddressIndex;
pub use pod_ptr::PodPtr;
pub(crate) use trailer::{Block, MOST_CHUNKS, block_layout, chunks_in};

//! The block layer: a block's `trailer` lends its words to the index, the `directory` orders the
//! blocks, and `address_index` puts the two together and speaks in pointers.
//!
//! Handles to blocks do not leave this folder.

mod address_index;
mod directory;
mod layout;
mod pod_ptr;
mod trailer;

pub(crate) use address_index::AddressIndex;
pub(crate) use layout::{MOST_CHUNKS, block_layout, chunks_in};
pub use pod_ptr::PodPtr;
pub(crate) use trailer::OwnedBlock;

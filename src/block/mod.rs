//! The block layer: a pool's blocks, and which of their chunks are free.
//!
//! A *block* is one allocation from the source. Its chunks come first and its bookkeeping after
//! them. The `index` layer works on numbers, so this one turns pointers into numbers and back.
//!
//! ```text
//! directory ─┬─▶ block at 1000:  32 chunks | trailer | bitmap | summary
//!            └─▶ block at 5000:  64 chunks | trailer | bitmap | summary
//! ```
//!
//! Say that chunks have 16 bytes, and the one at 5080 is freed in order. The directory finds the
//! block at 5000. The chunk's number is 80 / 16 = 5, so bit 5 of that block's bitmap is set, and the
//! summary notes that this word may now have a longer run. A search goes the other way: the
//! directory picks the lowest block that may have the run, its index gives a number, and that
//! becomes a pointer again.
//!
//! | File | Job |
//! |---|---|
//! | `trailer` | One block's bookkeeping, and the handles that reach it |
//! | `page_record` | Which pages of a block are worth discarding, and which are not resident |
//! | `layout` | How many bytes a block of so many chunks takes |
//! | `directory` | Owning the blocks, and finding one |
//! | `address_index` | The two together: freeing and taking chunks by pointer |
//! | `pod_ptr` | The public description of a block |
//!
//! A borrowed handle to a block never leaves this folder, so none can outlive its block.

mod address_index;
mod directory;
mod layout;
mod page_record;
mod pod_ptr;
mod trailer;

pub(crate) use address_index::AddressIndex;
pub(crate) use layout::{MOST_CHUNKS, block_layout, chunks_in};
pub use pod_ptr::PodPtr;
pub(crate) use trailer::OwnedBlock;

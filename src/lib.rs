#![cfg_attr(feature = "std", doc = include_str!("../docs/overview.md"))]
#![cfg_attr(
    not(feature = "std"),
    doc = "Memory pools that hand out equal chunks, singly or in contiguous runs."
)]
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod allocators;
mod block;
#[cfg(doctest)]
mod compile_fail;
mod error;
mod fault;
mod index;
#[cfg(all(doctest, feature = "std", feature = "allocator-api2"))]
mod manual;
mod pool;
#[cfg(feature = "alloc")]
mod range;
mod shared;
mod source;
mod storage;
mod typed;

/// The crate whose `Allocator` trait the allocators implement.
#[cfg(feature = "allocator-api2")]
pub use allocator_api2;
/// The crate whose `RawMutex` trait a lock implements.
pub use lock_api;

pub use allocators::*;
pub use block::*;
pub use error::*;
pub use index::*;
pub use pool::*;
#[cfg(feature = "alloc")]
pub use range::*;
pub use shared::*;
pub use source::*;
pub use storage::*;
pub use typed::*;

//! Boost-style segregated storage.
#![no_std]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod block;
#[cfg(doctest)]
mod compile_fail;
mod error;
mod pool;
mod storage;
mod typed;

pub use block::{Buffer, GlobalSource, Heap, PodPtr, UserAllocator};
pub use error::{ConfigError, OutOfMemory};
pub use pool::{Pool, PoolConfig, Stats};
pub use storage::SimpleSegregatedStorage;
pub use typed::{MemoryPool, ObjectPool, PoolBox, TypedPool};

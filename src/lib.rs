#![cfg_attr(feature = "std", doc = include_str!("../docs/overview.md"))]
#![cfg_attr(
    not(feature = "std"),
    doc = "Memory pools with the behaviour of Boost.Pool."
)]
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod block;
#[cfg(doctest)]
mod compile_fail;
mod error;
mod fault;
#[cfg(all(doctest, feature = "std", feature = "allocator-api2"))]
mod manual;
mod pool;
mod shared;
mod storage;
mod typed;

/// The crate whose `RawMutex` trait a lock implements.
pub use lock_api;

pub use block::{Buffer, GlobalSource, Heap, PodPtr, UserAllocator};
pub use error::{ConfigError, OutOfMemory};
pub use pool::{Occupancy, Pool, PoolConfig, Stats};
#[cfg(feature = "std")]
pub use shared::TwoLevelAllocator;
pub use shared::{
    DefaultLock, NullLock, OomHandler, OwnedTwoLevelAllocator, SingletonBox, SingletonPool,
    SingletonRef,
};
#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
pub use shared::{FastPoolAllocator, PoolAllocator};
pub use storage::SimpleSegregatedStorage;
pub use typed::{MemoryPool, ObjectPool, PoolBox, TypedPool};

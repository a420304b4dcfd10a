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
mod fault;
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

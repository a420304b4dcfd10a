#![cfg_attr(feature = "std", doc = include_str!("../docs/overview.md"))]
#![cfg_attr(
    not(feature = "std"),
    doc = "Memory pools that hand out equal chunks, singly or in contiguous runs."
)]
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(target_pointer_width = "16")]
compile_error!("segpool needs a target whose pointers have at least 32 bits");

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod abort;
mod allocators;
mod block;
#[cfg(all(feature = "std", target_has_atomic = "ptr"))]
mod budget;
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
mod support;
mod typed;

/// The crate whose `Allocator` trait the allocators implement.
#[cfg(feature = "allocator-api2")]
pub use allocator_api2;
/// The crate whose `RawMutex` trait a lock implements.
pub use lock_api;

#[cfg(feature = "allocator-api2")]
pub use allocators::SingletonAllocator;
#[cfg(feature = "std")]
pub use allocators::TwoLevelAllocator;
#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
pub use allocators::{FastPoolAllocator, PoolAllocator};
pub use allocators::{OomHandler, OwnedTwoLevelAllocator};
pub use block::PodPtr;
#[cfg(all(feature = "std", target_has_atomic = "ptr"))]
pub use budget::Budget;
pub use error::{ConfigError, OutOfMemory};
pub use index::Occupancy;
pub use pool::{Pool, PoolConfig, Stats};
#[cfg(feature = "alloc")]
pub use range::{RangeError, RangePool};
#[cfg(feature = "critical-section")]
pub use shared::CriticalSectionLock;
pub use shared::{DefaultLock, Lock, NullLock, RunBuf, SingletonBox, SingletonPool, SingletonRef};
pub use source::{Buffer, GlobalSource, Heap, UserAllocator};
pub use storage::SimpleSegregatedStorage;
#[doc(hidden)]
pub use typed::Unsize;
pub use typed::{MemoryPool, ObjectPool, PoolBox, TypedPool};

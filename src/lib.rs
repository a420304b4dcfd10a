#![cfg_attr(feature = "std", doc = include_str!("../docs/overview.md"))]
#![cfg_attr(
    not(feature = "std"),
    doc = "Memory pools that hand out equal chunks, singly or in contiguous runs."
)]
#![no_std]
#![cfg_attr(
    docsrs,
    feature(doc_cfg),
    doc(auto_cfg(hide(segpool_allocator, segpool_core_allocator)))
)]
#![cfg_attr(segpool_unstable_allocator, feature(allocator_api))]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(target_pointer_width = "16")]
compile_error!("segpool needs a target whose pointers have at least 32 bits");

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod abort;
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
mod storage;
mod support;
mod typed;

/// The crate whose `Allocator` trait the allocators implement.
#[cfg(feature = "allocator-api2")]
pub use allocator_api2;
/// The crate whose `RawMutex` trait a lock implements.
pub use lock_api;

#[cfg(all(feature = "tokio", target_has_atomic = "ptr"))]
pub use budget::FrameReader;
#[cfg(all(feature = "std", target_has_atomic = "ptr"))]
pub use budget::{Budget, Reservation};
pub use pool::Pool;
#[cfg(feature = "alloc")]
pub use range::RangePool;
pub use shared::{RunBuf, SingletonPool};
pub use typed::ObjectPool;

/// Allocators for collections, and global allocators.
///
/// A `Budget`, a `&SingletonPool` and a `&MemoryPool` are allocators for collections too.
pub mod allocators;

/// Where a pool gets its blocks: the heap, borrowed bytes, another allocator, or a source of your own.
pub mod source;

/// The rest of what a port from C++ needs, beside [`Pool`], [`ObjectPool`] and [`SingletonPool`].
pub mod boost {
    pub use crate::block::PodPtr;
    pub use crate::storage::SimpleSegregatedStorage;
}

/// Owning pointers into pools, and a pool for nodes that point to each other.
pub mod boxes {
    pub use crate::shared::{SingletonBox, SingletonRef};
    pub use crate::typed::{MemoryPool, PoolBox, TypedPool};
}

/// The ways a call can fail.
pub mod errors {
    pub use crate::error::{ConfigError, OutOfMemory};
    #[cfg(feature = "alloc")]
    pub use crate::range::RangeError;
}

/// The locks that a [`SingletonPool`] or an allocator can stand behind: for threads, for one thread, and
/// for interrupts.
pub mod lock {
    #[cfg(feature = "critical-section")]
    pub use crate::shared::CriticalSectionLock;
    pub use crate::shared::{DefaultLock, Lock, NullLock};
}

/// A pool's settings, and the figures of pools and budgets.
pub mod manage {
    #[cfg(all(feature = "std", target_has_atomic = "ptr"))]
    pub use crate::budget::BudgetReport;
    pub use crate::index::Occupancy;
    pub use crate::pool::{PoolConfig, Stats};
}

// The manual imports every type from the root.
#[doc(hidden)]
pub use {
    allocators::*, boost::*, boxes::*, errors::*, lock::*, manage::*, source::*, typed::Unsize,
};

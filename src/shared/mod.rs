//! The shared layer: locks, size classes, thread caches and the allocator traits.

#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
mod containers;
mod engine;
mod interface;
mod locks;
#[cfg(feature = "allocator-api2")]
mod memory_pool;
mod owned;
mod singleton;
mod singleton_box;
#[cfg(feature = "std")]
mod two_level;

#[cfg(all(feature = "alloc", target_has_atomic = "8"))]
pub use containers::{FastPoolAllocator, PoolAllocator};
pub use engine::OomHandler;
pub use locks::{DefaultLock, NullLock};
pub use owned::OwnedTwoLevelAllocator;
pub use singleton::SingletonPool;
pub use singleton_box::{SingletonBox, SingletonRef};
#[cfg(feature = "std")]
pub use two_level::TwoLevelAllocator;

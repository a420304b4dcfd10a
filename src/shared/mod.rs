//! The shared layer: one pool behind a lock, and its owning handles.

mod locks;
mod singleton;
mod singleton_box;
mod static_pool;

pub use locks::*;
pub use singleton::SingletonPool;
pub use singleton_box::{SingletonBox, SingletonRef};

//! The shared layer: one pool behind a lock, and its owning handles.

mod locks;
mod owned_run;
mod run_buf;
mod run_source;
#[cfg(segpool_shards)]
mod shards;
mod singleton;
mod singleton_box;
mod singleton_ref;
mod static_pool;

pub use locks::*;
pub use run_buf::RunBuf;
pub(crate) use run_source::{Granted, RunSource};
pub use singleton::SingletonPool;
pub use singleton_box::SingletonBox;
pub use singleton_ref::SingletonRef;

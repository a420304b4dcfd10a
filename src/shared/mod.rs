//! The shared layer: one pool behind a lock, and its owning handles.

mod locks;
mod owned_run;
mod run_buf;
mod singleton;
mod singleton_box;
mod singleton_ref;
mod static_pool;

pub use locks::*;
pub use run_buf::RunBuf;
pub use singleton::SingletonPool;
pub use singleton_box::SingletonBox;
pub use singleton_ref::SingletonRef;

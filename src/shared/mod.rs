//! The shared layer: pools behind a lock, and their owning handles.
//!
//! ```text
//! RunBuf, SingletonBox      safe handles, which hold their pool by a `SingletonRef`
//!  └─ RunSource             what they ask of it: runs, measured in bytes
//!      └─ SingletonPool     a ladder of one rung
//!          └─ Ladder        `Pool`s behind one of the `locks`, with `shards` in front
//! ```
//!
//! Say that `RunBuf::with_capacity_in(100, &POOL)` is called, and the pool has chunks of 64 bytes. That is
//! a run of two. The thread looks in its shard for one, and if it has none, locks the pool and takes a
//! plain run. The buffer remembers only the address and its capacity of 128. When it is dropped, on any
//! thread, those lead back to the two chunks, which go to that thread's shard or to the pool.

mod ladder;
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

pub(crate) use ladder::{Ladder, Rungs};
pub use locks::*;
pub use run_buf::RunBuf;
pub(crate) use run_source::{Lent, RunSource, chunks_for, padding_for};
pub use singleton::SingletonPool;
pub use singleton_box::SingletonBox;
#[cfg(all(feature = "std", target_has_atomic = "ptr"))]
pub(crate) use singleton_ref::Sealed;
pub use singleton_ref::SingletonRef;

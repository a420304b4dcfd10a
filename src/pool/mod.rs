//! The pool layer: growth, the two-part free list, and the untyped public pool.

mod config;
mod free_list;
mod growth;
mod raw;
mod run_lists;
mod run_pool;
mod stats;
mod supply;
mod untyped;

pub use config::PoolConfig;
pub(crate) use growth::Growth;
pub(crate) use raw::{RawPool, Supplied};
pub(crate) use run_pool::RunPool;
pub use stats::Stats;
pub(crate) use supply::Supply;
pub use untyped::Pool;

//! The pool layer: growth, the two-part free list, and the untyped public pool.

mod checks;
mod config;
mod free_list;
mod growth;
mod occupancy;
mod raw;
mod stats;
mod supply;
mod untyped;

pub use config::PoolConfig;
pub(crate) use growth::Growth;
pub use occupancy::Occupancy;
pub(crate) use raw::RawPool;
pub use stats::Stats;
pub(crate) use supply::Supply;
pub use untyped::Pool;

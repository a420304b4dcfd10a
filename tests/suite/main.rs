//! Every test that can share a process.

#[path = "../model/mod.rs"]
mod model;

mod boost_oracle;
mod buffer;
mod memory_pool;
mod object_pool;
mod pool_limits;
mod pool_scale;
mod pool_scenarios;
mod properties;
mod storage_scenarios;
mod support;

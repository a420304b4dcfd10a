//! Every test that can share a process.

#[path = "../model/mod.rs"]
mod model;

mod boost_oracle;
mod buffer;
mod pool_limits;
mod pool_scale;
mod pool_scenarios;
mod properties;
mod storage_scenarios;
mod support;

//! Every test that can share a process.

#[cfg(all(any(target_os = "linux", windows), not(miri)))]
#[path = "../whole_process/full_cache.rs"]
mod full_cache;
#[path = "../model/mod.rs"]
mod model;
#[path = "../../examples/support/random.rs"]
mod random;
#[cfg(not(miri))]
#[path = "../whole_process/this_program.rs"]
mod this_program;

#[cfg(feature = "allocator-api2")]
mod aliasing;
#[cfg(feature = "allocator-api2")]
mod allocators;
mod boost_oracle;
mod budget;
mod buffer;
mod fixed_heap;
mod handles;
mod memory_pool;
#[cfg(any(debug_assertions, feature = "checked"))]
mod misuse;
mod object_pool;
mod occupancy;
mod out_of_memory;
mod owned_waiting;
mod plain_runs;
mod pool_limits;
mod pool_scale;
mod pool_scenarios;
mod properties;
mod ranges;
mod refusal_sweep;
mod shards;
mod singleton;
mod storage_scenarios;
mod support;
mod trim;

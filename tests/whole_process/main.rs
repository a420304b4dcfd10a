//! The tests that need one of our allocators as the global one, and what those do to a whole
//! process: how it ends, forks and stays resident.
//!
//! Most run their body in a child, this program again, on the global allocator that they name.

#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
mod budget_model_scale;
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
mod budget_scale;
#[cfg(not(any(miri, target_family = "wasm")))]
mod busy_exit;
#[cfg(all(target_os = "linux", not(miri)))]
mod child;
#[cfg(all(target_os = "linux", not(miri)))]
mod endings;
#[cfg(all(target_os = "linux", not(miri)))]
mod fork;
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
mod full_cache;
mod global_allocator;
#[cfg_attr(any(not(target_os = "linux"), miri), allow(dead_code))]
mod heap;
#[cfg(not(miri))]
mod planted_bugs;
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
#[path = "../../examples/support/random.rs"]
mod random;
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
mod resident_scale;
#[cfg(all(
    target_os = "linux",
    segpool_shards,
    not(any(miri, debug_assertions, feature = "checked"))
))]
mod sandbox;
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
mod status;
#[cfg(not(miri))]
mod this_program;

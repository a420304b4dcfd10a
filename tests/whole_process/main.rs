//! What an allocator does to a whole process: how it ends, forks and stays resident.
//!
//! Each test runs its body in a child, this program again, on the global allocator that it names.
#![cfg(all(target_os = "linux", not(miri)))]

mod child;
mod endings;
mod fork;
mod heap;
#[cfg(not(segpool_asan))]
mod resident_scale;

//! The crate's two protocols between threads, in every interleaving, or for budgets in those with up to
//! three preemptions. Each module compiles the library's
//! own file against loom's atomics.
#![cfg(test)]

mod budget;
mod shards;

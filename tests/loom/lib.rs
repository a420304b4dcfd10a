//! The crate's two protocols between threads, in every interleaving. Each module compiles the library's
//! own file against loom's atomics.
#![cfg(test)]

mod shards;

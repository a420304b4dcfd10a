//! The Rust contestants. `process` describes the protocol.

mod budgeted;
mod escape;
mod handles;
pub mod loops;
#[cfg(feature = "tokio")]
mod permits;
mod pooled;
pub mod protocol;
#[cfg(feature = "allocator-api2")]
mod pushes;
mod shared;
mod stack;
mod streams;
mod threads;
mod tlsf;
mod tree;
mod typed;
pub mod untyped;

use std::hint::black_box;

use loops::{serve_chunks, serve_runs};
use protocol::{read_numbers, ready, serve_each};
use segpool::Pool;
use untyped::PlainRuns;
use untyped::{Ordered, OrderedRuns, Plain};

pub fn serve(contestant: &str, shape: &str) {
    let numbers: Vec<u32> = read_numbers();
    let pool = |chunk: usize, max_size: usize| Pool::with_sizes(black_box(chunk), 32, max_size);
    match contestant {
        "Pool/plain" if shape == "fresh" => {
            ready();
            serve_each(|| loops::fresh(|| Plain(Pool::new(black_box(32))), numbers[0]));
        }
        "Pool/plain" => serve_chunks(Plain(pool(32, 0)), shape, &numbers),
        "Pool/ordered" => serve_chunks(Ordered(pool(32, 0)), shape, &numbers),
        "Pool/small blocks" => serve_chunks(Ordered(pool(32, 32)), shape, &numbers),
        "Pool/16" => serve_runs(OrderedRuns::<16>(pool(16, 0)), shape, &numbers),
        "Pool/32" => serve_runs(OrderedRuns::<32>(pool(32, 0)), shape, &numbers),
        "Pool/1024" => serve_runs(OrderedRuns::<1024>(pool(1024, 0)), shape, &numbers),
        "malloc_run/16" => serve_runs(PlainRuns::<16>(pool(16, 0)), shape, &numbers),
        "malloc_run/32" => serve_runs(PlainRuns::<32>(pool(32, 0)), shape, &numbers),
        "malloc_run/1024" => serve_runs(PlainRuns::<1024>(pool(1024, 0)), shape, &numbers),
        #[cfg(feature = "tokio")]
        _ if shape == "permits" => permits::serve(contestant, &numbers),
        _ if shape == "tree" => tree::serve(contestant, numbers[0]),
        _ if contestant.contains("Budget") || shape == "frames" => {
            budgeted::serve(contestant, shape, &numbers)
        }
        _ if shape.starts_with("handles") => pooled::serve(contestant, shape, &numbers),
        "rlsf" if shape == "batch" => serve_chunks(tlsf::Heap::new(), shape, &numbers),
        "rlsf" => serve_runs(tlsf::Heap::new(), shape, &numbers),
        #[cfg(feature = "allocator-api2")]
        _ if shape.starts_with("pushes") => pushes::serve(contestant, shape, &numbers),
        "SingletonPool" | "PoolAllocator" | "FastPoolAllocator" | "TwoLevelAllocator"
        | "System" => shared::serve(contestant, shape, &numbers),
        _ if shape == "stack" => stack::serve(contestant, numbers[0].into()),
        _ => typed::serve(contestant, shape, &numbers),
    }
}

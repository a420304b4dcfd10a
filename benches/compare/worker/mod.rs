//! The Rust contestants. `process` describes the protocol.

mod budgeted;
mod escape;
mod handles;
pub mod heaps;
pub mod loops;
pub mod offsets;
#[cfg(feature = "tokio")]
mod permits;
mod pooled;
mod protocol;
#[cfg(feature = "allocator-api2")]
mod pushes;
mod shared;
mod streams;
mod threads;
mod tree;
mod typed;
mod untyped;

use std::hint::black_box;

use loops::{serve_chunks, serve_runs};
use protocol::{read_numbers, ready, serve_each};
use segpool::Pool;
use untyped::{Ordered, OrderedRuns, Plain, PlainRuns};

pub fn serve(contestant: &str, shape: &str) {
    let numbers: Vec<u32> = read_numbers();
    let pool = |chunk: usize, max_size: usize| Pool::with_sizes(black_box(chunk), 32, max_size);
    match contestant {
        "Pool/plain" if shape == "fresh" => {
            ready();
            serve_each(|| loops::fresh(|| Plain(Pool::new(black_box(32))), numbers[0]));
        }
        "Pool/plain" => serve_chunks(Plain(pool(32, 0)), &numbers),
        "Pool/ordered" => serve_chunks(Ordered(pool(32, 0)), &numbers),
        "Pool/small blocks" => serve_chunks(Ordered(pool(32, 32)), &numbers),
        "Pool/16" => serve_runs(OrderedRuns::<16>(pool(16, 0)), shape, &numbers),
        "Pool/32" => serve_runs(OrderedRuns::<32>(pool(32, 0)), shape, &numbers),
        "Pool/1024" => serve_runs(OrderedRuns::<1024>(pool(1024, 0)), shape, &numbers),
        "malloc_run/16" => serve_runs(PlainRuns::<16>(pool(16, 0)), shape, &numbers),
        "malloc_run/32" => serve_runs(PlainRuns::<32>(pool(32, 0)), shape, &numbers),
        "malloc_run/1024" => serve_runs(PlainRuns::<1024>(pool(1024, 0)), shape, &numbers),
        #[cfg(feature = "tokio")]
        "Reservation" | "Reservation/child" | "Semaphore" => {
            permits::serve(contestant, shape, &numbers)
        }
        _ if shape == "tree" => tree::serve(contestant, numbers[0]),
        _ if contestant.contains("Budget") => budgeted::serve(contestant, shape, &numbers),
        _ if shape.starts_with("handles") => pooled::serve(contestant, shape, &numbers),
        "fixed heap" | "rlsf" => heaps::serve(contestant, shape, &numbers),
        _ if shape == "ranges" => offsets::serve(contestant, &numbers),
        #[cfg(feature = "allocator-api2")]
        _ if shape.starts_with("pushes") => pushes::serve(contestant, shape, &numbers),
        "SingletonPool" | "FastPoolAllocator" | "TwoLevelAllocator" | "System" => {
            shared::serve(contestant, shape, &numbers)
        }
        _ => typed::serve(contestant, &numbers),
    }
}

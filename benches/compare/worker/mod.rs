//! The Rust contestants. `measure` describes the protocol.

mod loops;
#[cfg(feature = "allocator-api2")]
mod pushes;
mod shared;
mod stack;
mod threads;
mod tlsf;
mod typed;
mod untyped;

use std::hint::black_box;
use std::io::Read;
use std::time::Instant;

use loops::{serve_chunks, serve_runs};
use segpool::Pool;
use untyped::{Ordered, Plain, PoolRuns};

fn read_number() -> Option<u32> {
    let mut bytes: [u8; 4] = [0; 4];
    std::io::stdin().read_exact(&mut bytes).ok()?;
    Some(u32::from_ne_bytes(bytes))
}

/// Waits while the driver notes what is resident, none of which is the contestant's yet.
fn ready() {
    println!("0");
    read_number().expect("leave to start");
}

/// Times `run(rounds)` for each count on standard input.
fn serve_rounds(mut run: impl FnMut(u32)) {
    while let Some(rounds) = read_number() {
        let start: Instant = Instant::now();
        run(rounds);
        println!("{}", start.elapsed().as_nanos());
    }
}

fn serve_each(mut round: impl FnMut()) {
    serve_rounds(|rounds| (0..rounds).for_each(|_| round()));
}

pub fn serve(contestant: &str, shape: &str) {
    let count: u32 = read_number().expect("a count");
    let numbers: Vec<u32> = (0..count)
        .map(|_| read_number().expect("a number"))
        .collect();
    let pool = |chunk: usize, max_size: usize| Pool::with_sizes(black_box(chunk), 32, max_size);
    match contestant {
        "Pool/plain" if shape == "fresh" => {
            ready();
            serve_each(|| loops::fresh(|| Plain(Pool::new(black_box(32))), numbers[0]));
        }
        "Pool/plain" => serve_chunks(Plain(pool(32, 0)), shape, &numbers),
        "Pool/ordered" => serve_chunks(Ordered(pool(32, 0)), shape, &numbers),
        "Pool/small blocks" => serve_chunks(Ordered(pool(32, 32)), shape, &numbers),
        "Pool/16" if shape == "capacity" => {
            let mut runs: PoolRuns<16> = PoolRuns(pool(16, 0));
            ready();
            loops::script(
                &mut runs,
                &mut loops::slots(numbers[0] as usize),
                &numbers[2..],
            );
            println!("{}\n{}", runs.0.stats().capacity, runs.0.stats().bytes_held);
        }
        "Pool/16" => serve_runs(PoolRuns::<16>(pool(16, 0)), &numbers),
        "Pool/32" => serve_runs(PoolRuns::<32>(pool(32, 0)), &numbers),
        "Pool/1024" => serve_runs(PoolRuns::<1024>(pool(1024, 0)), &numbers),
        "rlsf" if shape == "script" => serve_runs(tlsf::Heap::new(), &numbers),
        "rlsf" => serve_chunks(tlsf::Heap::new(), shape, &numbers),
        #[cfg(feature = "allocator-api2")]
        _ if shape == "pushes" => pushes::serve(contestant, numbers[0].into()),
        "SingletonPool" | "PoolAllocator" | "FastPoolAllocator" | "TwoLevelAllocator" => {
            shared::serve(contestant, shape, &numbers)
        }
        _ if shape == "stack" => stack::serve(contestant, numbers[0].into()),
        _ => typed::serve(contestant, shape, &numbers),
    }
}

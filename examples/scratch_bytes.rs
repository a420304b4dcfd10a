//! A renderer's scratch space: each call takes a few runs of bytes, frees none and purges.
//!
//! The shape is LuxRender's; the operation counts and mixes are ours.

#[path = "support/random.rs"]
mod random;

use std::ptr::NonNull;

use random::Random;
use segpool::Pool;

const CALLS: u32 = 100_000;
const LARGE: usize = 64 * 1024;

/// Takes and fills one run of each length, then checks that none overwrote another.
fn call(pool: &mut Pool, lengths: &[usize]) {
    let mut runs: Vec<(NonNull<[u8]>, u8)> = Vec::new();
    for (&length, fill) in lengths.iter().zip(1..) {
        // The requested size is 1, so a count of elements is a count of bytes.
        let start: NonNull<u8> = pool.ordered_malloc_n(length).expect("out of memory");
        // SAFETY: the run was just taken and holds `length` bytes.
        unsafe { start.write_bytes(fill, length) };
        runs.push((NonNull::slice_from_raw_parts(start, length), fill));
    }
    for (run, fill) in runs {
        // SAFETY: the run was filled above, and the pool has not been purged since.
        assert!(unsafe { run.as_ref() }.iter().all(|&byte| byte == fill));
    }
}

fn main() {
    let mut pool: Pool = Pool::new(1);
    let first_size: usize = pool.next_size();
    let mut random: Random = Random::new();
    let mut largest_block: usize = 0;

    for _ in 0..CALLS {
        let runs: u32 = 1 + random.below(10);
        let mut lengths: Vec<usize> = (0..runs).map(|_| 4 + random.below(61) as usize).collect();
        if random.below(100) == 0 {
            lengths.insert(random.below(runs + 1) as usize, LARGE);
        }
        call(&mut pool, &lengths);

        // Doubling goes on from the large run's block, but must not carry over to the next call.
        let bound: usize = if lengths.contains(&LARGE) {
            2 * LARGE
        } else {
            1024
        };
        for block in pool.blocks() {
            let bytes: usize = block.chunk_count() * pool.alloc_size();
            assert!(bytes <= bound, "a block of {bytes} bytes");
            largest_block = largest_block.max(bytes);
        }
        assert!(pool.purge_memory());
        assert_eq!((pool.next_size(), pool.stats().bytes_held), (first_size, 0));
    }

    println!(
        "{CALLS} calls, largest block {} KiB, peak {} KiB",
        largest_block / 1024,
        pool.stats().peak_bytes_held / 1024
    );
}

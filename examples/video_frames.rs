//! A video encoder that takes room for a raw frame, keeps what the encoded frame fills and frees
//! the tail at once.
//!
//! The shape is ApraPipes'; the operation counts and mixes are ours.

#[path = "support/random.rs"]
mod random;

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::slice;

use random::Random;
use segpool::{Pool, Stats};

const CHUNK: usize = 1024;
const RAW_CHUNKS: usize = 3038;
const HELD: usize = 30;
const FRAMES: usize = 10_000;

struct Frame {
    start: NonNull<u8>,
    chunks: usize,
    fill: u8,
}

fn encode(pool: &mut Pool, chunks: usize, fill: u8) -> Frame {
    let start: NonNull<u8> = pool.ordered_malloc_n(RAW_CHUNKS).expect("out of memory");
    // SAFETY: the run was just taken, and only its first `chunks` chunks are ever used.
    unsafe {
        start.write_bytes(fill, chunks * CHUNK);
        assert!(pool.resize_in_place(start, RAW_CHUNKS, chunks));
    }
    Frame {
        start,
        chunks,
        fill,
    }
}

fn retire(pool: &mut Pool, frame: Frame) {
    // SAFETY: the frame is still in use, and `encode` wrote all of it.
    let bytes: &[u8] = unsafe { slice::from_raw_parts(frame.start.as_ptr(), frame.chunks * CHUNK) };
    let expected: [u8; CHUNK] = [frame.fill; CHUNK];
    assert!(bytes.chunks(CHUNK).all(|chunk| chunk == expected));
    // SAFETY: this is what `encode` kept of the run, and its only `Frame` ends here.
    unsafe { pool.ordered_free_n(frame.start, frame.chunks) };
}

fn main() {
    let mut pool: Pool = Pool::new(CHUNK);
    let mut random: Random = Random::new();
    let mut queue: VecDeque<Frame> = VecDeque::new();

    for number in 0..FRAMES {
        if queue.len() == HELD {
            retire(&mut pool, queue.pop_front().unwrap());
        }
        let chunks: usize = 20 + random.below(181) as usize;
        // Fewer than 256 frames are held, so no two of them share a fill.
        queue.push_back(encode(&mut pool, chunks, number as u8));
        let kept: usize = queue.iter().map(|frame| frame.chunks).sum();
        assert_eq!(pool.stats().in_use, kept, "a tail was not freed");
    }

    // Without reuse of the tails, every held frame would cost a raw one.
    let stats: Stats = pool.stats();
    assert!(stats.capacity < HELD * RAW_CHUNKS / 4);
    queue.into_iter().for_each(|frame| retire(&mut pool, frame));
    assert!(pool.release_memory());
    assert_eq!(pool.stats().bytes_held, 0);
    println!(
        "{FRAMES} frames in {} blocks, peak {} KiB; {HELD} raw frames would take {} KiB",
        stats.blocks,
        stats.peak_bytes_held / 1024,
        HELD * RAW_CHUNKS * CHUNK / 1024
    );
}

//! `video_frames` with no `unsafe`: an encoder takes room for a raw frame, keeps what the encoded
//! frame fills and gives the tail back at once.
//!
//! The shape is ApraPipes'; the operation counts and mixes are ours.
#![forbid(unsafe_code)]

#[path = "support/random.rs"]
mod random;

use std::collections::VecDeque;

use random::Random;
use segpool::{Heap, NullLock, PoolConfig, RunBuf, SingletonPool};

const CHUNK: usize = 1024;
const RAW_BYTES: usize = 3038 * CHUNK;
const HELD: usize = 30;
const FRAMES: usize = 10_000;

/// One thread does everything, so the pool needs no real lock.
type Frames = SingletonPool<Heap, NullLock>;

fn encode(pool: &Frames, bytes: usize, fill: u8) -> RunBuf<&Frames> {
    let mut frame = RunBuf::with_capacity_in(RAW_BYTES, pool);
    let start = frame.as_ptr();
    frame.resize(bytes, fill);
    frame.shrink_to_fit();
    assert_eq!(frame.as_ptr(), start, "the frame was copied");
    frame
}

fn check(frame: &[u8], fill: u8) {
    let expected = [fill; CHUNK];
    assert!(frame.chunks(CHUNK).all(|part| expected.starts_with(part)));
}

fn main() {
    let pool = Frames::with_custom_lock(PoolConfig::new(CHUNK), Heap);
    let mut random = Random::new();
    let mut queue: VecDeque<(RunBuf<&Frames>, u8)> = VecDeque::new();

    for number in 0..FRAMES {
        if queue.len() == HELD {
            let (frame, fill) = queue.pop_front().unwrap();
            check(&frame, fill);
        }
        let bytes = 20 * CHUNK + random.below(180 * CHUNK as u32) as usize;
        // Fewer than 256 frames are held, so no two of them share a fill.
        let fill = number as u8;
        queue.push_back((encode(&pool, bytes, fill), fill));
        let kept = queue.iter().map(|(frame, _)| frame.len().div_ceil(CHUNK));
        assert_eq!(pool.stats().in_use, kept.sum(), "a tail was not freed");
    }

    // Without reuse of the tails, every held frame would cost a raw one.
    let peak = pool.stats().peak_bytes_held;
    assert!(peak < HELD * RAW_BYTES / 4);
    queue
        .into_iter()
        .for_each(|(frame, fill)| check(&frame, fill));
    assert!(pool.release_memory());
    assert_eq!(pool.stats().bytes_held, 0);
    println!(
        "{FRAMES} frames, peak {} KiB; {HELD} raw frames would take {} KiB",
        peak / 1024,
        HELD * RAW_BYTES / 1024
    );
}

//! `torrent_cache` with no `unsafe`: a disk cache of page-aligned 16 KiB buffers that eight torrents
//! share, under a budget. A long read is one run, whose buffers are cached and evicted one by one.
//!
//! The shape is libtorrent's; the operation counts and mixes are ours.
#![forbid(unsafe_code)]

#[path = "support/random.rs"]
mod random;

use std::collections::VecDeque;

use random::Random;
use segpool::{PoolConfig, RunBuf, SingletonPool};

const CHUNK: usize = 16 * 1024;
const PAGE: usize = 4096;
const LONGEST_RUN: u32 = 32;
const TORRENTS: u32 = 8;
const BUDGET: usize = 16 << 20;
const OPERATIONS: u32 = 20_000;
const DROP_EVERY: u32 = 2_000;

static BUFFERS: SingletonPool = SingletonPool::with_config(
    PoolConfig::new(CHUNK)
        .align(PAGE)
        .max_size(2 * LONGEST_RUN as usize)
        .byte_limit(BUDGET),
);

type Buffer = RunBuf<&'static SingletonPool>;

struct Entry {
    buffer: Buffer,
    torrent: u32,
    stamp: u8,
}

impl Drop for Entry {
    fn drop(&mut self) {
        assert_eq!(self.buffer, [self.stamp; CHUNK], "buffers overlap");
    }
}

#[derive(Default)]
struct Cache {
    entries: VecDeque<Entry>,
    evictions: usize,
}

impl Cache {
    /// Evicts the oldest entries until the budget has room.
    fn make_room(&mut self, bytes: usize) -> Buffer {
        loop {
            if let Ok(buffer) = RunBuf::try_with_capacity_in(bytes, &BUFFERS) {
                return buffer;
            }
            self.entries.pop_front().expect("the budget is too small");
            self.evictions += 1;
        }
    }

    fn read(&mut self, chunks: usize, torrent: u32, stamp: u8) {
        let mut run = self.make_room(chunks * CHUNK);
        run.resize(chunks * CHUNK, stamp);
        let start = run.as_ptr().addr();
        assert_eq!(start % PAGE, 0);
        for offset in (0..run.len()).step_by(CHUNK).rev() {
            let buffer = run.split_off(offset);
            assert_eq!(buffer.as_ptr().addr(), start + offset, "it was copied");
            self.entries.push_back(Entry {
                buffer,
                torrent,
                stamp,
            });
        }
    }
}

fn main() {
    let mut cache = Cache::default();
    let mut random = Random::new();
    let mut trimmed = 0;

    for operation in 1..=OPERATIONS {
        let torrent = random.below(TORRENTS);
        let chunks = match random.below(100) {
            0..95 => 1,
            _ => 2 + random.below(LONGEST_RUN - 1) as usize,
        };
        cache.read(chunks, torrent, operation as u8);

        if operation % DROP_EVERY == 0 {
            cache.entries.retain(|entry| entry.torrent != torrent);
            trimmed += BUFFERS.trim();
            assert_eq!(BUFFERS.stats().in_use, cache.entries.len());
        }
    }

    let Cache { entries, evictions } = cache;
    std::thread::spawn(move || drop(entries)).join().unwrap();
    assert!(BUFFERS.release_memory());
    let stats = BUFFERS.stats();
    assert_eq!((stats.blocks, stats.bytes_held), (0, 0));
    assert!(evictions > 0 && stats.peak_bytes_held <= BUDGET);
    println!(
        "{OPERATIONS} reads, {evictions} evictions, {} KiB trimmed, peak {} of {} KiB, nothing held at the end",
        trimmed / 1024,
        stats.peak_bytes_held / 1024,
        BUDGET / 1024
    );
}

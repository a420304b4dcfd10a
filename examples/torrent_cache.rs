//! A disk cache of page-aligned 16 KiB buffers that eight torrents share behind one lock.
//!
//! The shape is libtorrent's; the operation counts and mixes are ours.

#[path = "support/random.rs"]
mod random;

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use random::Random;
use segpool::{Pool, PoolConfig, Stats};

const CHUNK: usize = 16 * 1024;
const PAGE: usize = 4096;
const NEXT_SIZE: usize = 16;
const LONGEST_RUN: u32 = 32;
const TORRENTS: u32 = 8;
const MAX_LIVE: usize = 1024;
const OPERATIONS: u32 = 100_000;
const DROP_EVERY: u32 = 10_000;

#[derive(Clone, Copy, Debug)]
enum Free {
    Ordered,
    Plain,
}

struct Entry {
    start: NonNull<u8>,
    chunks: usize,
    torrent: u32,
    stamp: u32,
}

impl Entry {
    /// Both ends of every page, which shows an overlap without writing gigabytes.
    fn marks(&self) -> impl Iterator<Item = NonNull<u32>> {
        (0..self.chunks * CHUNK)
            .step_by(PAGE)
            .flat_map(|page| [page, page + PAGE - size_of::<u32>()])
            // SAFETY: every offset is inside the run.
            .map(|offset| unsafe { self.start.add(offset) }.cast())
    }
}

/// A `Mutex`, not a `SingletonPool`, so that one locking covers a request and `set_next_size`.
struct Cache {
    pool: Mutex<Pool>,
    free: Free,
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap()
    }

    fn take(&self, chunks: usize, torrent: u32, stamp: u32) -> Entry {
        let mut pool: MutexGuard<Pool> = self.lock();
        let start: NonNull<u8> = match chunks {
            1 => pool.malloc(),
            _ => pool.ordered_malloc_n(chunks),
        }
        .expect("out of memory");
        // Small blocks are likelier to fall empty and be released.
        pool.set_next_size(NEXT_SIZE);
        drop(pool);

        assert_eq!(start.addr().get() % PAGE, 0);
        let entry: Entry = Entry {
            start,
            chunks,
            torrent,
            stamp,
        };
        for mark in entry.marks() {
            // SAFETY: the mark is aligned and in a run that was just taken.
            unsafe { mark.write(stamp) };
        }
        entry
    }

    fn evict(&self, entry: Entry) {
        for mark in entry.marks() {
            // SAFETY: the run is still in use, and `take` wrote every mark.
            assert_eq!(unsafe { mark.read() }, entry.stamp);
        }
        let mut pool: MutexGuard<Pool> = self.lock();
        // SAFETY: the run came from this pool with this length, and its only entry ends here.
        unsafe {
            match (self.free, entry.chunks) {
                (Free::Ordered, 1) => pool.ordered_free(entry.start),
                (Free::Ordered, chunks) => pool.ordered_free_n(entry.start, chunks),
                (Free::Plain, 1) => pool.free(entry.start),
                (Free::Plain, chunks) => pool.free_n(entry.start, chunks),
            }
        }
    }
}

fn run(free: Free) {
    let config: PoolConfig = PoolConfig::new(CHUNK).align(PAGE).next_size(NEXT_SIZE);
    let cache: Cache = Cache {
        pool: Mutex::new(Pool::with_config(config)),
        free,
    };
    let mut random: Random = Random::new();
    let mut live: VecDeque<Entry> = VecDeque::new();
    // A run lives until the next one is needed.
    let mut in_flight: Option<Entry> = None;
    let mut releases: u32 = 0;

    for operation in 1..=OPERATIONS {
        let torrent: u32 = random.below(TORRENTS);
        if random.below(100) < 95 {
            if live.len() == MAX_LIVE {
                cache.evict(live.pop_front().unwrap());
            }
            live.push_back(cache.take(1, torrent, operation));
        } else {
            if let Some(entry) = in_flight.take() {
                cache.evict(entry);
            }
            let chunks: usize = 2 + random.below(LONGEST_RUN - 1) as usize;
            in_flight = Some(cache.take(chunks, torrent, operation));
        }

        if operation % DROP_EVERY == 0 {
            for entry in std::mem::take(&mut live) {
                if entry.torrent == torrent {
                    cache.evict(entry);
                } else {
                    live.push_back(entry);
                }
            }
            if let Some(entry) = in_flight.take() {
                cache.evict(entry);
            }
            let mut pool: MutexGuard<Pool> = cache.lock();
            assert!(
                pool.blocks()
                    .all(|block| block.chunk_count() <= LONGEST_RUN as usize)
            );
            releases += u32::from(pool.release_memory());
            assert_eq!(pool.stats().in_use, live.len());
        }
    }

    live.into_iter()
        .chain(in_flight)
        .for_each(|entry| cache.evict(entry));
    assert!(
        releases > 0,
        "no block was released while the cache was in use"
    );
    assert!(cache.lock().release_memory());
    let stats: Stats = cache.lock().stats();
    assert_eq!((stats.blocks, stats.bytes_held), (0, 0));
    println!(
        "{free:?} frees: {OPERATIONS} operations, peak {} KiB, nothing held at the end",
        stats.peak_bytes_held / 1024
    );
}

fn main() {
    run(Free::Ordered);
    run(Free::Plain);
}

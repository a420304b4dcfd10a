//! A busy `SingletonPool`, whose threads keep free runs to themselves.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use segpool::{PoolConfig, RunBuf, SingletonBox, SingletonPool};

use crate::support::{check, scaled};

const CHUNK: usize = 16;
const HAS_SHARDS: bool = cfg!(all(
    segpool_shards,
    not(debug_assertions),
    not(feature = "checked")
));

type Buffer = RunBuf<Arc<SingletonPool>>;

fn capped(chunks: usize) -> Arc<SingletonPool> {
    let config = PoolConfig::new(CHUNK).next_size(chunks).chunk_limit(chunks);
    Arc::new(SingletonPool::with_config(config))
}

/// Enough calls to give this thread a shard, and to outlast any pause.
fn warm(pool: &SingletonPool, calls: usize) {
    (0..calls).for_each(|_| drop(SingletonBox::try_new_in(0u8, pool)));
}

/// A thread that does what it is told, and is idle in between.
struct Worker(Sender<Box<dyn FnOnce() + Send>>, JoinHandle<()>);

impl Worker {
    fn start() -> Self {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        Self(
            sender,
            thread::spawn(|| jobs.into_iter().for_each(|job| job())),
        )
    }

    fn run<R: Send + 'static>(&self, job: impl FnOnce() -> R + Send + 'static) -> R {
        let (sender, result) = mpsc::channel();
        self.0
            .send(Box::new(move || _ = sender.send(job())))
            .unwrap();
        result.recv().unwrap()
    }

    fn end(self) {
        drop(self.0);
        self.1.join().unwrap();
    }
}

#[test]
fn busy_threads_keep_what_they_free_exactly_where_there_are_shards() {
    let (pool, worker) = (capped(100), Worker::start());
    let place = |pool: &SingletonPool| RunBuf::with_capacity_in(1, pool).as_ptr().addr();
    let shared = pool.clone();
    let freed: usize = worker.run(move || {
        warm(&shared, 2000);
        place(&shared)
    });
    assert_eq!(place(&pool) != freed, HAS_SHARDS);
    let shared = pool.clone();
    assert_eq!(worker.run(move || place(&shared)), freed);
    worker.end();
}

#[test]
fn every_call_sees_what_idle_and_ended_threads_have_freed() {
    let calls: [fn(&SingletonPool) -> bool; 10] = [
        |pool| pool.stats().in_use == 0,
        |pool| pool.release_memory(),
        |pool| pool.trim() > 0,
        |pool| pool.free_chunks().count() == 200,
        |pool| pool.try_reserve(200).is_ok(),
        |pool| pool.ordered_malloc_n(200).is_some(),
        |pool| pool.malloc_run_within_capacity(200).is_some(),
        |pool| (0..200).all(|_| pool.malloc().is_some()),
        |pool| RunBuf::try_with_capacity_in(200 * CHUNK, pool).is_ok(),
        |pool| {
            RunBuf::with_capacity_in(1, pool)
                .try_reserve(200 * CHUNK)
                .is_ok()
        },
    ];
    for (number, call) in calls.into_iter().enumerate() {
        let (pool, workers) = (capped(200), [(); 2].map(|()| Worker::start()));
        for worker in &workers {
            let pool = pool.clone();
            worker.run(move || {
                warm(&pool, 2000);
                drop([1, 2, 3].map(|n| RunBuf::with_capacity_in(n * CHUNK, &*pool)));
            });
        }
        let [ended, idle] = workers;
        ended.end();
        assert!(call(&pool), "call {number}");
        // The pool dies before this thread does.
        drop(pool);
        idle.end();
    }
}

#[test]
fn a_reset_takes_back_what_threads_keep() {
    let (pool, worker) = (capped(8), Worker::start());
    let shared = pool.clone();
    worker.run(move || warm(&shared, 2000));
    // SAFETY: no chunk is in use.
    unsafe { pool.reset() };
    let whole = RunBuf::with_capacity_in(8 * CHUNK, &*pool);
    let shared = pool.clone();
    assert!(worker.run(move || SingletonBox::try_new_in(1u8, &*shared).is_err()));
    drop(whole);
    worker.end();
}

/// Three threads take turns to make, grow and drop each other's buffers, in bursts that fill shards.
fn matches_a_ledger(capacity: u8, program: Vec<(u8, u8, u16)>) {
    let capacity = [300, 3000, 30_000][usize::from(capacity % 3)];
    let (pool, mut workers) = (
        capped(capacity),
        Vec::from_iter((0..3).map(|_| Worker::start())),
    );
    let live = Arc::new(Mutex::new(Vec::<Buffer>::new()));
    warm(&pool, 1024);
    for (call, who, number) in program.into_iter().take(40) {
        let (who, number) = (usize::from(who % 3), usize::from(number));
        if call % 8 == 7 {
            std::mem::replace(&mut workers[who], Worker::start()).end();
            continue;
        }
        let (pool, live) = (pool.clone(), live.clone());
        workers[who].run(move || {
            let mut live = live.lock().unwrap();
            let in_use = |live: &[Buffer]| {
                live.iter()
                    .map(|buffer| buffer.capacity() / CHUNK)
                    .sum::<usize>()
            };
            let count = number % 300;
            let length = |step: usize| 1 + (step * 7 + number) % [1, 5, 70][number % 3];
            match call % 8 {
                0 | 1 => (0..count).for_each(|step| {
                    match RunBuf::try_with_capacity_in(length(step) * CHUNK, pool.clone()) {
                        Ok(mut buffer) => {
                            buffer.resize(buffer.capacity(), step as u8);
                            live.push(buffer);
                        }
                        Err(_) => {
                            assert_eq!(pool.ordered_malloc_n_within_capacity(length(step)), None);
                        }
                    }
                }),
                2 | 3 => (0..count.min(live.len())).for_each(|step| {
                    let which = step * 7919 % live.len();
                    let buffer = live.swap_remove(which);
                    assert!(buffer.iter().all(|&byte| byte == buffer[0]));
                }),
                4 => live.iter_mut().rev().take(count).for_each(|buffer| {
                    let (len, fill) = (buffer.len(), buffer[0]);
                    let _ = buffer.try_resize(len + 1, fill);
                }),
                5 => assert_eq!(pool.stats().in_use, in_use(&live)),
                _ => {
                    pool.validate();
                    assert_eq!(
                        pool.release_memory() || pool.stats().blocks == 0,
                        live.is_empty()
                    );
                }
            }
        });
    }
    for buffer in live.lock().unwrap().drain(..) {
        assert!(buffer.iter().all(|&byte| byte == buffer[0]));
    }
    assert_eq!(pool.stats().in_use, 0);
    workers.into_iter().for_each(Worker::end);
}

#[test]
fn the_model_holds_on_several_threads() {
    check(80, matches_a_ledger as fn(_, _));
}

#[test]
fn threads_allocate_and_free_each_others_handles_while_one_trims_and_counts() {
    const THREADS: usize = 4;
    let pool = SingletonPool::new(CHUNK);
    let (passed, start) = (Mutex::new(Vec::new()), Barrier::new(THREADS));
    thread::scope(|scope| {
        let work = |tag: u8| {
            start.wait();
            for round in 0..scaled(200) {
                let mut batch = Vec::from_iter((0..100).map(|step| {
                    let mut buffer = RunBuf::new_in(&pool);
                    buffer.resize(1 + (round + step * 37) % 200, tag);
                    (buffer, SingletonBox::new_in(tag, &pool))
                }));
                batch.truncate(60);
                for (buffer, tag) in std::mem::replace(&mut *passed.lock().unwrap(), batch) {
                    assert!(buffer.iter().all(|byte| *byte == *tag));
                }
            }
        };
        let workers = Vec::from_iter((0..THREADS as u8).map(|tag| scope.spawn(move || work(tag))));
        while !workers.iter().all(|worker| worker.is_finished()) {
            assert!(pool.stats().in_use <= (THREADS + 1) * 160 * 28);
            pool.trim();
            thread::sleep(Duration::from_micros(300));
        }
    });
    drop(passed);
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn threads_are_never_refused_by_a_pool_with_exactly_enough() {
    const EACH: usize = 50;
    let pool = capped(4 * EACH);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..scaled(1000) {
                    drop([(); EACH].map(|()| SingletonBox::new_in(1u64, &*pool)));
                }
            });
        }
    });
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn calls_within_capacity_never_grow_by_choice() {
    let pool = SingletonPool::with_config(PoolConfig::new(CHUNK).next_size(4096));
    pool.reserve(4096);
    let (mut seed, mut live) = (1u32, [None; 250]);
    for _ in 0..scaled(100_000) {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let (slot, n) = (
            &mut live[(seed >> 8) as usize % 250],
            1 + (seed >> 24) as usize % 24,
        );
        // SAFETY: each run is freed once.
        slot.take()
            .into_iter()
            .for_each(|(run, n)| unsafe { pool.free_run(run, n) });
        *slot = pool.malloc_run_within_capacity(n).map(|run| (run, n));
    }
    assert_eq!(pool.stats().capacity, 4096);
}

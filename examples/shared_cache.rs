//! A cache that tenants share with their requests, under one `Budget`.
//!
//! The cache takes whatever is free. A request that finds no room waits, which is pressure, and a thread that
//! watches for that evicts just enough. The reply then moves into the cache, where it lies.
#![forbid(unsafe_code)]

#[path = "support/random.rs"]
mod random;

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{slice, thread};

use random::Random;
use segpool::{Budget, OutOfMemory, RunBuf};

const LIMIT: usize = 16 << 20;
/// The tenants' limits come to more than the server's.
const TENANT_LIMIT: usize = 6 << 20;
const KEYS: u32 = 2000;
const PATIENCE: Duration = Duration::from_secs(10);
/// How often an evictor looks up to see whether the work has ended.
const TICK: Duration = Duration::from_millis(10);

/// A value stays charged until its last reader has dropped it, even after it is evicted.
type Value = Arc<RunBuf<Budget>>;

/// From 64 bytes to 512 KiB, with each doubling as likely.
fn size_of_value(key: u32) -> usize {
    let least: usize = 64 << (key % 13);
    least + key as usize * 7919 % least
}

#[derive(Default)]
struct Entries {
    values: HashMap<u32, Value>,
    oldest_first: VecDeque<u32>,
}

struct Tenant {
    budget: Budget,
    requests: Budget,
    cache: Budget,
    entries: Mutex<Entries>,
}

impl Tenant {
    fn new(name: &str, server: &Budget) -> Self {
        let budget: Budget = server.child(TENANT_LIMIT).named(name);
        Self {
            requests: budget.child(usize::MAX).named("requests"),
            cache: budget.child(usize::MAX).named("cache"),
            budget,
            entries: Mutex::default(),
        }
    }

    /// The value, and whether it had to be made. It fails if there is still no room after `PATIENCE`.
    fn get(&self, key: u32) -> Result<(Value, bool), OutOfMemory> {
        if let Some(value) = self.entries.lock().unwrap().values.get(&key) {
            return Ok((value.clone(), false));
        }
        // Wait with no lock and no memory in hand, for the most that the reply can be.
        let size: usize = size_of_value(key);
        let mut paid = (self.requests).reserve_timeout(size.next_power_of_two(), PATIENCE)?;
        paid.shrink(paid.bytes() - size);
        let mut reply: RunBuf<Budget> = paid.into_buf()?;
        reply.resize(size, key as u8);

        // Only `cache` is charged, so the tenant and the server may be full.
        reply.move_to(&self.cache)?;
        let (value, mut entries) = (Arc::new(reply), self.entries.lock().unwrap());
        if entries.values.insert(key, value.clone()).is_none() {
            entries.oldest_first.push_back(key);
        }
        Ok((value, true))
    }

    fn evict_oldest(&self) -> Option<Value> {
        let mut entries = self.entries.lock().unwrap();
        let key: u32 = entries.oldest_first.pop_front()?;
        entries.values.remove(&key)
    }
}

/// Whenever `budget` falls short, evicts from the one of its `tenants` that has most.
fn evict_under_pressure(budget: &Budget, tenants: &[Tenant], done: &AtomicBool) {
    while !done.load(Relaxed) {
        if budget.pressure_blocking(TICK) > 0 {
            let richest = tenants.iter().max_by_key(|tenant| tenant.cache.used());
            if richest.and_then(Tenant::evict_oldest).is_none() {
                // Requests and readers hold the rest, and will soon give it back.
                thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

#[derive(Debug, Default)]
struct Tally {
    hits: usize,
    bytes_made: usize,
    timed_out: usize,
}

/// One client's requests, in which low keys are the more popular.
fn ask(tenant: &Tenant, client: u32, requests: usize, tally: &Mutex<Tally>) {
    let mut random: Random = Random::new();
    (0..client).for_each(|_| _ = random.below(KEYS));
    for _ in 0..requests {
        let bound: u32 = 1 + random.below(KEYS);
        let key: u32 = random.below(bound);
        let Ok((value, is_new)) = tenant.get(key) else {
            tally.lock().unwrap().timed_out += 1;
            continue;
        };
        assert_eq!(
            (value.len(), value.last()),
            (size_of_value(key), Some(&(key as u8)))
        );
        let mut tally = tally.lock().unwrap();
        tally.hits += usize::from(!is_new);
        tally.bytes_made += usize::from(is_new) * value.len();
    }
}

/// Runs two clients of each tenant, and prints the tree of budgets.
fn run(server: &Budget) -> Tally {
    let workloads: [(&str, usize); 3] = [("ash", 4000), ("birch", 1000), ("cedar", 500)];
    let tenants: [Tenant; 3] = workloads.map(|(name, _)| Tenant::new(name, server));
    let (done, tally) = (&AtomicBool::new(false), Mutex::default());
    thread::scope(|evictors| {
        // Pressure is about one limit, so each has its own watcher.
        evictors.spawn(|| evict_under_pressure(server, &tenants, done));
        for tenant in &tenants {
            evictors.spawn(|| evict_under_pressure(&tenant.budget, slice::from_ref(tenant), done));
        }
        let clients = (0..6).map(|client| {
            let (tenant, requests, tally) = (&tenants[client / 2], workloads[client / 2].1, &tally);
            evictors.spawn(move || ask(tenant, client as u32, requests, tally))
        });
        let endings = Vec::from_iter(
            Vec::from_iter(clients)
                .into_iter()
                .map(|client| client.join()),
        );
        done.store(true, Relaxed);
        assert!(endings.iter().all(Result::is_ok), "a client has failed");
    });
    println!("{}", server.report());
    tally.into_inner().unwrap()
}

fn main() {
    let tally: Tally = run(&Budget::new(LIMIT).named("server"));
    let Tally {
        hits, timed_out, ..
    } = tally;
    println!(
        "{hits} hits, {} MiB made, {timed_out} timed out",
        tally.bytes_made >> 20
    );
}

#[cfg(all(test, target_os = "linux", not(any(miri, segpool_asan))))]
#[path = "support/process_status.rs"]
mod process_status;

#[test]
#[cfg(all(target_os = "linux", not(any(miri, segpool_asan))))]
fn nobody_starves_and_the_promise_holds_at_scale() {
    let (server, before) = (Budget::new(LIMIT), process_status::status_bytes("VmRSS:"));
    let tally = run(&server);
    assert!(tally.timed_out == 0 && tally.hits > 0, "{tally:?}");
    assert!(tally.bytes_made > 10 * LIMIT, "{tally:?}");
    assert!(server.used() == 0 && server.peak() <= LIMIT, "{server:?}");

    // The promise, and 2 MiB for the tables and the threads.
    let growth = process_status::status_bytes("VmHWM:") - before;
    assert!(
        (LIMIT / 2..LIMIT * 3 / 2 + (2 << 20)).contains(&growth),
        "{growth}"
    );
}

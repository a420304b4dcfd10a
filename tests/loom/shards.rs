//! A shard's owner against a thread that closes it.

#[path = "../../src/shared/shards/gate.rs"]
mod gate;

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::sync::atomic::{Ordering::SeqCst, fence};
use loom::thread;

use gate::{Gate, Opening};

mod barrier {
    pub use loom::sync::atomic::{AtomicBool, AtomicU8, Ordering, fence};

    std::thread_local! {
        /// Whether the closer has the system fence every thread. Loom's threads share one real one.
        pub static SYSTEM_FENCES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }

    /// `membarrier` promises that it pairs with this as two full fences would.
    pub fn owner_side() {
        if SYSTEM_FENCES.get() {
            fence(Ordering::SeqCst);
        }
    }

    pub fn rarely() {}

    pub fn pause(_: &mut u32) {
        loom::thread::yield_now();
    }
}

struct Pool {
    gate: Gate,
    /// The runs in the shard. Loom fails if two threads reach it without an order.
    in_shard: UnsafeCell<u32>,
    in_pool: Mutex<u32>,
}

// SAFETY: loom checks every access to `in_shard`.
unsafe impl Sync for Pool {}

impl Pool {
    fn change_shard<R>(&self, change: impl FnOnce(&mut u32) -> R) -> R {
        // SAFETY: loom checks that the access is exclusive before it lends the pointer.
        self.in_shard.with_mut(|runs| change(unsafe { &mut *runs }))
    }

    fn free(&self, opening: Opening) {
        let add_run = |runs: &mut u32| {
            *runs += 1;
            Some(())
        };
        if self.gate.pass(|| self.change_shard(add_run)).is_none() {
            let _locked = self.in_pool.lock().unwrap();
            self.gate.open(opening);
            self.change_shard(add_run);
        }
    }

    fn close_and_count(&self) -> u32 {
        let mut in_pool = self.in_pool.lock().unwrap();
        if self.gate.opening().is_some() {
            self.gate.shut();
            fence(SeqCst);
            self.gate.wait_until_empty();
            *in_pool += self.change_shard(std::mem::take);
        }
        *in_pool
    }
}

fn explore(opening: Opening, system_fences: bool) {
    loom::model(move || {
        barrier::SYSTEM_FENCES.set(system_fences);
        let pool = Arc::new(Pool {
            gate: Gate::default(),
            in_shard: UnsafeCell::new(0),
            in_pool: Mutex::new(0),
        });
        pool.free(opening);
        let shared = pool.clone();
        let closer = thread::spawn(move || shared.close_and_count());
        pool.free(opening);
        pool.free(opening);
        assert!(closer.join().unwrap() >= 1);
        assert_eq!(pool.close_and_count(), 3);
    });
}

#[test]
fn an_owner_that_fences_never_meets_the_closer() {
    explore(Opening::Fenced, false);
}

#[test]
fn nor_does_one_that_the_system_fences() {
    explore(Opening::Unfenced, true);
}

#[test]
#[should_panic = "Causality violation"]
fn with_no_fence_they_do_meet() {
    explore(Opening::Unfenced, false);
}

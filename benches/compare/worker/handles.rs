//! The loops over safe handles, on any number of threads. The `programs` crate shares them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use super::protocol::{ready, serve_rounds};

/// Batches that may be on their way from the producer to the consumer.
const TRAYS: usize = 4;
/// Replacements on each thread before the clock starts, since new lengths keep reaching new pages.
const SETTLING_STEPS: usize = 50_000;

/// What a box holds: 48 bytes.
pub type Value = [u64; 6];

/// The work's numbers, less those that only set up a pool.
#[derive(Clone, Copy)]
pub struct Plan {
    pub threads: usize,
    /// Handles on each thread, or on their way between the two.
    pub live: usize,
    /// Handles that a thread makes in a round.
    pub steps: usize,
    /// The most bytes in a buffer, or 0 for boxes.
    pub longest: usize,
}

impl Plan {
    pub fn new(numbers: &[u32]) -> Self {
        let [threads, live, steps, longest] = std::array::from_fn(|at| numbers[at] as usize);
        Self {
            threads,
            live,
            steps,
            longest,
        }
    }
}

/// Numbers that are drawn on the clock, so they take one multiplication each and no division.
pub struct Dice(pub u64);

impl Dice {
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }
}

/// Times rounds on threads that last from one sample to the next, as a server's do. `set_up` gets a
/// thread's number and returns its round. A sample is from the first start to the last end.
fn serve_on_threads<R: FnMut()>(threads: usize, set_up: impl Fn(usize) -> R + Sync) {
    let (gate, rounds) = (Barrier::new(threads + 1), AtomicU32::new(0));
    let (report, reports) = mpsc::channel();
    let work = |thread: usize| {
        let mut round: R = set_up(thread);
        loop {
            gate.wait();
            let (count @ 1.., start) = (rounds.load(Relaxed), Instant::now()) else {
                return;
            };
            (0..count).for_each(|_| round());
            report.send((start, Instant::now())).expect("a listener");
        }
    };
    let start_all = |count: u32| {
        rounds.store(count, Relaxed);
        gate.wait();
    };
    ready();
    thread::scope(|scope| {
        (0..threads).for_each(|thread| _ = scope.spawn(move || work(thread)));
        serve_rounds(|count| {
            start_all(count);
            let spans = reports.iter().take(threads);
            let whole = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            whole.map(|(start, end)| end - start).expect("a thread")
        });
        start_all(0);
    });
}

#[inline(never)]
fn replace<H>(
    slots: &mut [Option<H>],
    dice: &mut Dice,
    plan: Plan,
    make: impl Fn(usize) -> Option<H>,
) {
    for _ in 0..plan.steps {
        let slot: &mut Option<H> = &mut slots[dice.below(slots.len())];
        *slot = None;
        *slot = make(1 + dice.below(plan.longest));
    }
}

/// Each thread replaces its own handles at random.
pub fn serve_replacing<H>(plan: Plan, make: impl Fn(usize) -> Option<H> + Sync) {
    let make = &make;
    serve_on_threads(plan.threads, |thread| {
        let mut dice: Dice = Dice(thread as u64);
        let first = (0..plan.live).map(|_| make(1 + dice.below(plan.longest)));
        let mut slots: Vec<Option<H>> = first.collect();
        let steps: usize = SETTLING_STEPS;
        replace(&mut slots, &mut dice, Plan { steps, ..plan }, make);
        move || replace(&mut slots, &mut dice, plan, make)
    });
}

#[repr(align(128))]
struct Tray<H> {
    full: AtomicBool,
    handles: Mutex<Vec<Option<H>>>,
}

/// One thread makes batches of handles and another drops them. They spin, because to sleep and wake
/// would cost more than a batch does.
fn serve_handing_over<H: Send>(plan: Plan, make: impl Fn(usize) -> Option<H> + Sync) {
    let batch: usize = plan.live / TRAYS;
    let trays: &[Tray<H>; TRAYS] = &std::array::from_fn(|_| Tray {
        full: AtomicBool::new(false),
        handles: Mutex::new(Vec::with_capacity(batch)),
    });
    let make = &make;
    serve_on_threads(2, |thread| {
        let (drops, mut dice) = (thread == 1, Dice(0));
        move || {
            for tray in (0..plan.steps / plan.live).flat_map(|_| trays) {
                while tray.full.load(Acquire) != drops {
                    std::hint::spin_loop();
                }
                let mut handles = tray.handles.lock().expect("no panic");
                match drops {
                    true => handles.clear(),
                    false => handles.extend((0..batch).map(|_| make(1 + dice.below(plan.longest)))),
                }
                drop(handles);
                tray.full.store(!drops, Release);
            }
        }
    });
}

/// Serves `shape` with the handles that `make` gives for a size, and says how often it gave none.
pub fn serve<H: Send>(shape: &str, plan: Plan, make: impl Fn(usize) -> Option<H> + Sync) -> u64 {
    static REFUSALS: AtomicU64 = AtomicU64::new(0);
    let counting = |bytes: usize| {
        let handle: Option<H> = make(bytes);
        if handle.is_none() {
            REFUSALS.fetch_add(1, Relaxed);
        }
        handle
    };
    match shape {
        "handles replaced" => serve_replacing(plan, counting),
        "handles handed over" => serve_handing_over(plan, counting),
        _ => panic!("no shape {shape}"),
    }
    REFUSALS.load(Relaxed)
}

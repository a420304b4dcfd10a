//! The loops over safe handles, on any number of threads. The `programs` crate shares them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use super::protocol::{ready, serve_each, serve_rounds};

/// Batches that may be on their way from the producer to the consumer.
const TRAYS: usize = 4;
/// Replacements on each thread before the clock starts, since new lengths keep reaching new pages.
const SETTLING_STEPS: usize = 50_000;

/// What a box holds: 48 bytes.
pub type Value = [u64; 6];

/// The work's numbers.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The threads that keep handles, and how many each keeps.
    threads: usize,
    live: usize,
    /// How many are handed over at a time.
    batch: usize,
    /// Handles that a thread makes in a round.
    steps: usize,
    /// The most bytes in a buffer, or 0 for boxes.
    pub longest: usize,
    /// Whether every byte is written, or one.
    pub is_written: bool,
    pub limit: usize,
}

impl Plan {
    pub fn new(numbers: &[u32]) -> Self {
        let [threads, live, batch, steps, longest, written, limit] =
            std::array::from_fn(|at| numbers[at] as usize);
        Self {
            threads,
            live,
            batch,
            steps,
            longest,
            is_written: written != 0,
            limit,
        }
    }

    /// A limit that is nearly met refuses a few, which costs next to nothing. Many would flatter the contestant.
    fn expect_few(self, refusals: usize) {
        assert!(refusals <= self.steps / 20, "{refusals} refusals");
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
    make: &impl Fn(usize) -> Option<H>,
) {
    let mut refusals: usize = 0;
    for _ in 0..plan.steps {
        let slot: &mut Option<H> = &mut slots[dice.below(slots.len())];
        *slot = None;
        *slot = (*make)(1 + dice.below(plan.longest));
        refusals += usize::from(slot.is_none());
    }
    plan.expect_few(refusals);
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

/// One thread makes batches of handles, and another puts each in the place of a random one that it keeps. They spin,
/// because to sleep and wake would cost more than a batch does.
fn serve_handing_over<H: Send>(plan: Plan, make: impl Fn(usize) -> Option<H> + Sync) {
    let trays: &[Tray<H>; TRAYS] = &std::array::from_fn(|_| Tray {
        full: AtomicBool::new(false),
        handles: Mutex::new(Vec::with_capacity(plan.batch)),
    });
    let make = &make;
    serve_on_threads(2, |thread| {
        let (keeps, mut dice) = (thread == 1, Dice(thread as u64));
        // On average half of the trays are full.
        let kept: usize = usize::from(keeps) * (plan.live - plan.batch * TRAYS / 2);
        let mut slots = Vec::from_iter((0..kept).map(|_| None));
        let mut round = move |steps: usize| {
            let mut refusals: usize = 0;
            for tray in trays.iter().cycle().take(steps / plan.batch) {
                while tray.full.load(Acquire) != keeps {
                    std::hint::spin_loop();
                }
                let mut handles = tray.handles.lock().expect("no panic");
                if keeps {
                    for handle in handles.drain(..) {
                        refusals += usize::from(handle.is_none());
                        slots[dice.below(kept)] = handle;
                    }
                } else {
                    handles.extend((0..plan.batch).map(|_| (*make)(1 + dice.below(plan.longest))));
                }
                drop(handles);
                tray.full.store(!keeps, Release);
            }
            Plan { steps, ..plan }.expect_few(refusals);
        };
        round(SETTLING_STEPS);
        move || round(plan.steps)
    });
}

/// A full cache on one thread: each value evicts others until it fits. Its size is 64 bytes to 256 KiB, with
/// each doubling as likely.
fn serve_cache<H>(plan: Plan, at_random: bool, make: impl Fn(usize) -> Option<H>) {
    let (mut cache, mut dice) = (VecDeque::new(), Dice(0));
    let mut round = |steps: usize| {
        for _ in 0..steps {
            let least: usize = 64 << dice.below(12);
            let bytes: usize = least + dice.below(least);
            let value: H = loop {
                match make(bytes) {
                    Some(value) => break value,
                    None if at_random => drop(cache.swap_remove_front(dice.below(cache.len()))),
                    None => drop(cache.pop_front()),
                }
            };
            cache.push_back(value);
        }
    };
    ready();
    round(SETTLING_STEPS);
    serve_each(|| round(plan.steps));
}

/// Serves `shape` with the handles that `make` gives for a size, unless it refuses. Each caller has that inlined,
/// as it would be in a program with one such loop.
pub fn serve<H: Send>(shape: &str, plan: Plan, make: impl Fn(usize) -> Option<H> + Sync) {
    match shape {
        "handles replaced" => serve_replacing(plan, make),
        "handles handed over" => serve_handing_over(plan, make),
        "handles queued" => serve_cache(plan, false, make),
        "handles evicted" => serve_cache(plan, true, make),
        _ => panic!("no shape {shape}"),
    }
}

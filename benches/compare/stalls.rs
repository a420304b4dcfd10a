//! The work that 1,000,000 frees, in random order unless they are an eviction, leave for the next call.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::ptr::NonNull;
use std::time::Duration;

use segpool::{Pool, SingletonBox, SingletonPool, TwoLevelAllocator};

use crate::options::Options;
use crate::random::Random;
use crate::report::{figure, print_heading, print_line, ratio};
use crate::turns::{best_of_each, in_turns};
use crate::work::{Order, permutation};
use crate::worker::protocol::timed;

const SECTION: &str = "After 1,000,000 frees";
const FREES: u32 = 1_000_000;
/// So many stay in use, which keeps a call from spending its time on unmapping empty blocks.
const KEPT: u32 = 1_000;
/// More chunks than lie between two of the runs that are kept.
const LONG: usize = 1 << 20;
/// The best of these leaves out interruptions.
const MOST_REPEATS: usize = 3;

enum Scenario {
    /// Runs of 1 to 32 chunks, of which so many are kept, and the next call.
    Runs(u32, fn(&mut Pool)),
    Boxes(fn(&SingletonPool)),
    /// All but one node in 100 are freed, and the slowest of many calls for another size counts.
    Eviction,
}

use Scenario::{Boxes, Eviction, Runs};

fn taken(run: Option<NonNull<u8>>) {
    black_box(run).expect("memory");
}

fn growing_run(pool: &mut Pool) {
    taken(pool.malloc_run(LONG));
}

fn refused_run(pool: &mut Pool) {
    assert!(pool.malloc_run_within_capacity(LONG).is_none());
}

const SCENARIOS: [(&str, Scenario); 12] = [
    (
        "`free_run`, then a run of 2",
        Runs(KEPT, |pool| taken(pool.malloc_run(2))),
    ),
    (
        "`free_run`, then a run of 1,000",
        Runs(KEPT, |pool| taken(pool.malloc_run(1000))),
    ),
    ("`free_run`, then a run that fails", Runs(KEPT, refused_run)),
    (
        "`free_run`, then a run that grows the pool",
        Runs(KEPT, growing_run),
    ),
    (
        "`free_run`, then an ordered run",
        Runs(KEPT, |pool| taken(pool.ordered_malloc_n(2))),
    ),
    (
        "`free_run`, then `stats`",
        Runs(KEPT, |pool| _ = black_box(pool.stats())),
    ),
    (
        "`free_run`, then `release_memory`",
        Runs(KEPT, |pool| _ = pool.release_memory()),
    ),
    (
        "`free_run` of every run, then `release_memory`",
        Runs(0, |pool| assert!(pool.release_memory())),
    ),
    (
        "`SingletonBox` drops, then a run of 2",
        Boxes(|pool| taken(pool.malloc_run(2))),
    ),
    (
        "`SingletonBox` drops, then an ordered run",
        Boxes(|pool| taken(pool.ordered_malloc_n(2))),
    ),
    (
        "`SingletonBox` drops, then `stats`",
        Boxes(|pool| _ = black_box(pool.stats())),
    ),
    (
        "`TwoLevelAllocator` evicts, then the slowest of 100,000 smaller nodes",
        Eviction,
    ),
];

/// `FREES` and `kept` more of what `take` returns, shuffled.
fn shuffled<T>(kept: u32, mut take: impl FnMut() -> T) -> Vec<T> {
    let mut taken: Vec<Option<T>> = (0..FREES + kept).map(|_| Some(take())).collect();
    let order = permutation(FREES + kept, Order::Random).into_iter();
    order.filter_map(|at| taken[at as usize].take()).collect()
}

fn eviction_times() -> [Duration; 2] {
    let heap: TwoLevelAllocator = TwoLevelAllocator::new();
    let (old, new) = (Layout::new::<[u64; 12]>(), Layout::new::<[u64; 3]>());
    let take = |layout: Layout| {
        // SAFETY: the size is not 0.
        let node = NonNull::new(unsafe { heap.alloc(layout) }).expect("memory");
        // SAFETY: it has just been taken.
        unsafe { node.write(1) };
        (node, layout)
    };
    // SAFETY: each node is freed once.
    let free =
        |&(node, layout): &(NonNull<u8>, Layout)| unsafe { heap.dealloc(node.as_ptr(), layout) };
    let nodes = Vec::from_iter((0..FREES / 99 * 100).map(|_| take(old)));
    let frees = timed(|| {
        nodes
            .chunks(100)
            .flat_map(|hundred| &hundred[1..])
            .for_each(free)
    });
    let mut later = Vec::with_capacity(100_000);
    let slowest = (0..100_000).map(|_| timed(|| later.push(take(new)))).max();
    nodes.iter().step_by(100).chain(&later).for_each(free);
    heap.release_memory();
    [frees, slowest.unwrap_or_default()]
}

impl Scenario {
    /// The time of the frees, and that of the next call.
    fn times(&self) -> [Duration; 2] {
        match *self {
            Runs(kept, next) => {
                let (mut pool, mut random) = (Pool::new(32), Random::new());
                let runs = shuffled(kept, || {
                    let n: usize = 1 + random.below(32) as usize;
                    let run = pool.malloc_run(n).expect("memory");
                    // SAFETY: it has just been taken. The write keeps page faults out of the frees.
                    unsafe { run.write(1) };
                    (run, n)
                });
                // A `LONG` run must find no room in the last block, and then get a block of its size.
                while kept > 0 && pool.malloc_run_within_capacity(LONG / 2).is_some() {}
                pool.set_next_size(32);
                // SAFETY: each run is freed once.
                let free = |&(run, n): &(_, _)| unsafe { pool.free_run(run, n) };
                let frees = timed(|| runs[kept as usize..].iter().for_each(free));
                [frees, timed(|| next(&mut pool))]
            }
            Eviction => eviction_times(),
            Boxes(next) => {
                let pool: SingletonPool = SingletonPool::new(32);
                let mut boxes = shuffled(KEPT, || SingletonBox::new_in([1u64; 4], &pool));
                [
                    timed(|| boxes.truncate(KEPT as usize)),
                    timed(|| next(&pool)),
                ]
            }
        }
    }
}

pub fn report(options: &Options) {
    let mut scenarios = Vec::from(SCENARIOS);
    scenarios.retain(|(title, _)| options.select(&format!("{SECTION}: {title}")));
    if !scenarios.is_empty() {
        print_heading(
            SECTION,
            "Calls",
            &["The frees, µs", "The next call, µs", "Ratio"],
        );
    }
    let turns: usize = options.launches.min(MOST_REPEATS);
    let samples = in_turns(turns, &mut scenarios, |(_, scenario)| {
        scenario.times().map(|time| time.as_secs_f64() * 1e6)
    });
    for ((title, _), samples) in scenarios.iter().zip(samples) {
        let best: Vec<f64> = best_of_each(&samples);
        let (frees, next) = (best[0], best[1]);
        print_line(title, &[figure(frees), figure(next), ratio(next, frees)]);
    }
}

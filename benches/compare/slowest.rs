//! The slowest single call, which an average hides.

use std::hint::black_box;
use std::ptr::NonNull;
use std::time::Instant;

use segpool::Pool;

use crate::options::Options;
use crate::random::Random;
use crate::report::{figure, print_heading, print_line};
use crate::work::{Order, Work, permutation};

const SECTION: &str = "Slowest call";
const LIVE: u32 = 1_000_000;
/// A scenario makes the same calls each time. Each call's best time leaves out interruptions.
const REPEATS: usize = 5;

/// Has the microseconds of each call.
#[derive(Default)]
struct Stopwatch(Vec<f64>);

impl Stopwatch {
    fn time<R>(&mut self, call: impl FnOnce() -> R) -> R {
        let start: Instant = Instant::now();
        let result: R = black_box(call());
        self.0.push(start.elapsed().as_secs_f64() * 1e6);
        result
    }

    fn fill(&mut self, pool: &mut Pool) -> Vec<NonNull<u8>> {
        (0..LIVE)
            .map(|_| self.time(|| pool.malloc()).expect("memory"))
            .collect()
    }
}

/// Fills a pool, then frees every second chunk in a random order with `free`.
fn half_emptied(mut free: impl FnMut(&mut Pool, NonNull<u8>)) -> Pool {
    let mut pool: Pool = Pool::new(32);
    let chunks: Vec<NonNull<u8>> = Stopwatch::default().fill(&mut pool);
    permutation(LIVE / 2, Order::Random)
        .into_iter()
        .for_each(|index| free(&mut pool, chunks[2 * index as usize]));
    pool
}

fn growing(watch: &mut Stopwatch) {
    watch.fill(&mut Pool::new(32));
}

fn reserved(watch: &mut Stopwatch) {
    let mut pool: Pool = Pool::new(32);
    pool.reserve(LIVE as usize);
    watch.fill(&mut pool);
}

fn ordered_frees(watch: &mut Stopwatch) {
    // SAFETY: each chunk is freed once.
    half_emptied(|pool, chunk| watch.time(|| unsafe { pool.ordered_free(chunk) }));
}

fn run_after_plain_frees(watch: &mut Stopwatch) {
    // SAFETY: each chunk is freed once.
    let mut pool: Pool = half_emptied(|pool, chunk| unsafe { pool.free(chunk) });
    watch.time(|| pool.ordered_malloc_n(2));
}

fn run_after_ordered_frees(watch: &mut Stopwatch) {
    // SAFETY: each chunk is freed once.
    let mut pool: Pool = half_emptied(|pool, chunk| unsafe { pool.ordered_free(chunk) });
    watch.time(|| pool.ordered_malloc_n(2));
}

fn replaced_runs(watch: &mut Stopwatch) {
    let (work, mut pool): (Work, Pool) = (Work::churn(LIVE / 10, 32, 32), Pool::new(32));
    pool.reserve(2 * LIVE as usize);
    let mut runs: Vec<(NonNull<u8>, usize)> =
        vec![(NonNull::dangling(), 0); work.numbers[0] as usize];
    for step in work.numbers[2..].chunks_exact(2) {
        let (run, n) = (&mut runs[step[0] as usize], step[1] as usize / 32);
        match n {
            // SAFETY: a script frees only the slots that it has filled.
            0 => watch.time(|| unsafe { pool.ordered_free_n(run.0, run.1) }),
            _ => *run = (watch.time(|| pool.ordered_malloc_n(n)).expect("memory"), n),
        }
    }
}

/// Takes runs of 1 to 32 chunks, frees them at random, and takes them again.
fn plain_runs(watch: &mut Stopwatch) {
    let (mut pool, mut random): (Pool, Random) = (Pool::new(32), Random::new());
    let take = |_| {
        let n: usize = 1 + random.below(32) as usize;
        let run: NonNull<u8> = pool.malloc_run(n).expect("memory");
        // SAFETY: it has just been taken. The write keeps page faults out of the frees.
        unsafe { run.write(1) };
        (run, n)
    };
    let runs: Vec<(NonNull<u8>, usize)> = (0..LIVE).map(take).collect();
    for index in permutation(LIVE, Order::Random) {
        let (run, n) = runs[index as usize];
        // SAFETY: each run is freed once.
        watch.time(|| unsafe { pool.free_run(run, n) });
    }
    for (_, n) in runs {
        watch.time(|| pool.malloc_run(n)).expect("memory");
    }
}

pub fn report(options: &Options) {
    type Scenario = fn(&mut Stopwatch);
    let mut scenarios: Vec<(&str, Scenario)> = vec![
        ("`malloc`, growing to 1,000,000 chunks", growing),
        ("`malloc`, the same after `reserve`", reserved),
        ("`ordered_free`, 500,000 at random", ordered_frees),
        (
            "a run of 2 past 500,000 holes made by `free`",
            run_after_plain_frees,
        ),
        ("the same, made by `ordered_free`", run_after_ordered_frees),
        (
            "100,000 runs taken and replaced at random, after `reserve`",
            replaced_runs,
        ),
        (
            "1,000,000 `free_run` at random, then as many `malloc_run`",
            plain_runs,
        ),
    ];
    scenarios.retain(|(title, _)| options.select(&format!("{SECTION}: {title}")));
    if !scenarios.is_empty() {
        print_heading(SECTION, "Calls", &["Slowest, µs"]);
    }
    for (title, scenario) in scenarios {
        let mut best: Vec<f64> = Vec::new();
        for _ in 0..REPEATS {
            let mut watch: Stopwatch = Stopwatch::default();
            scenario(&mut watch);
            (watch.0.iter_mut().zip(best)).for_each(|(time, best)| *time = time.min(best));
            best = watch.0;
        }
        let slowest: f64 = best.into_iter().fold(0.0, f64::max);
        print_line(title, &[figure(slowest)]);
    }
}

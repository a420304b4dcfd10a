//! Times workers on the same work, in turns.

use std::process::Command;

use crate::process::Process;
use crate::work::Work;
use crate::workers::Workers;

const MOST_SAMPLES_A_LAUNCH: usize = 5;
const SAMPLE_NANOSECONDS: f64 = 15e6;
/// Slow rounds are steady, so a launch takes only the samples that fit in this time, or one.
const LAUNCH_NANOSECONDS: f64 = 400e6;
/// New lengths keep reaching pages that nothing has touched yet, for about this many rounds.
const SETTLING_ROUNDS: u32 = 20;
/// Where memory may creep up from one round to the next, every contestant runs exactly this many.
const PASSES: u32 = 30;

#[derive(Clone, Copy)]
pub struct Score {
    /// The median, for each operation.
    pub nanoseconds: f64,
    /// The median of how far the resident set grew, where the system tells.
    pub peak_kib: Option<u64>,
    /// The median of the page faults for each operation once it has warmed up, where the system tells.
    pub faults: Option<f64>,
}

/// One contestant's figures, from all its launches.
#[derive(Clone, Default)]
struct Samples {
    nanoseconds: Vec<f64>,
    peak_kib: Vec<u64>,
    faults: Vec<f64>,
}

fn median<T: PartialOrd + Copy>(mut values: Vec<T>) -> Option<T> {
    values.sort_by(|a, b| a.partial_cmp(b).expect("numbers"));
    values.get(values.len() / 2).copied()
}

struct Launch {
    process: Process,
    rounds: u32,
    samples_left: usize,
}

impl Launch {
    fn warmed_up(command: Command, work: &Work) -> Self {
        let mut process: Process = Process::start(command, work);
        if work.shape == "passes" {
            return Self {
                process,
                rounds: PASSES,
                samples_left: 1,
            };
        }
        // The first round warms up; more of them find how many make a sample.
        let (mut rounds, mut elapsed) = (1, process.ask(&[1]));
        if elapsed < LAUNCH_NANOSECONDS / 2.0 {
            elapsed = process.ask(&[1]);
        }
        if work.shape == "churn" && elapsed < LAUNCH_NANOSECONDS / 8.0 {
            process.ask(&[SETTLING_ROUNDS]);
            elapsed = process.ask(&[1]);
        }
        while elapsed < SAMPLE_NANOSECONDS / 2.0 {
            rounds = (f64::from(rounds) * SAMPLE_NANOSECONDS / elapsed.max(1.0)) as u32;
            elapsed = process.ask(&[rounds]);
        }
        Self {
            process,
            rounds,
            samples_left: ((LAUNCH_NANOSECONDS / elapsed) as usize).clamp(1, MOST_SAMPLES_A_LAUNCH),
        }
    }

    /// Takes one more sample, unless this launch has had its share of time.
    fn sample(&mut self, work: &Work, samples: &mut Samples) {
        if self.samples_left > 0 {
            self.samples_left -= 1;
            let operations: f64 = f64::from(self.rounds) * work.operations as f64;
            let before: Option<u64> = self.process.faults();
            (samples.nanoseconds).push(self.process.ask(&[self.rounds]) / operations);
            let both = before.zip(self.process.faults());
            (samples.faults)
                .extend(both.map(|(before, after)| (after - before) as f64 / operations));
        }
    }
}

/// A score for each of `contestants` that could be built. They take turns, so that drift or a noisy moment does not
/// fall on one alone.
pub fn scores(contestants: &[&str], work: &Work, workers: &Workers) -> Vec<Option<Score>> {
    let mut results: Vec<Samples> = vec![Samples::default(); contestants.len()];
    for _ in 0..workers.launches {
        let mut launches: Vec<(Launch, &mut Samples)> = (contestants.iter().zip(&mut results))
            .filter_map(|(name, samples)| Some((workers.command(name)?, samples)))
            .map(|(command, samples)| (Launch::warmed_up(command, work), samples))
            .collect();
        for _ in 0..MOST_SAMPLES_A_LAUNCH {
            (launches.iter_mut()).for_each(|(launch, samples)| launch.sample(work, samples));
        }
        for (Launch { process, .. }, samples) in launches {
            (samples.peak_kib).extend(process.resident().map(|resident| resident.peak));
            process.finish();
        }
    }
    let score = |samples: Samples| {
        Some(Score {
            nanoseconds: median(samples.nanoseconds)?,
            peak_kib: median(samples.peak_kib),
            faults: median(samples.faults),
        })
    };
    results.into_iter().map(score).collect()
}

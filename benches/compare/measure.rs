//! Times workers on the same work, in turns.

use std::process::Command;

use crate::process::Process;
use crate::turns::{in_turns, median};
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

    /// Nanoseconds for each operation, until this launch has had its share of time.
    fn sample(&mut self, work: &Work) -> Option<f64> {
        self.samples_left = self.samples_left.checked_sub(1)?;
        let operations: f64 = f64::from(self.rounds) * work.operations as f64;
        Some(self.process.ask(&[self.rounds]) / operations)
    }
}

/// A score for each of `contestants` that could be built.
pub fn scores(
    contestants: &[impl AsRef<str>],
    work: &Work,
    workers: &Workers,
) -> Vec<Option<Score>> {
    let mut results: Vec<(Vec<f64>, Vec<u64>)> = vec![Default::default(); contestants.len()];
    for _ in 0..workers.launches {
        let mut launches: Vec<_> = contestants
            .iter()
            .zip(&mut results)
            .filter_map(|(name, result)| Some((workers.command(name.as_ref())?, result)))
            .map(|(command, result)| (Launch::warmed_up(command, work), result))
            .collect();
        let samples = in_turns(MOST_SAMPLES_A_LAUNCH, &mut launches, |(launch, _)| {
            launch.sample(work)
        });
        for ((Launch { process, .. }, (times, peaks)), samples) in launches.into_iter().zip(samples)
        {
            times.extend(samples.into_iter().flatten());
            peaks.extend(process.resident().map(|resident| resident.peak));
            process.finish();
        }
    }
    let score = |(times, peaks)| {
        Some(Score {
            nanoseconds: median(times)?,
            peak_kib: median(peaks),
        })
    };
    results.into_iter().map(score).collect()
}

//! Runs the workers of one row in turns.
//!
//! A worker reads its numbers (a count, then that many, all native `u32`) and answers with a line.
//! It sets up once it has read one more number. Then, for each `u32` it reads, it runs that many
//! rounds and prints the nanoseconds they took.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::peers::Programs;
use crate::rows::Row;
use crate::work::Work;

/// Processes for each contestant, since memory layout differs from one to the next.
const LAUNCHES: usize = 5;
const SAMPLES_A_LAUNCH: usize = 5;
const SAMPLE_NANOSECONDS: f64 = 15e6;
/// A round this slow is steady, and is sampled once a launch.
const SLOW_NANOSECONDS: f64 = 300e6;

pub struct Score {
    pub contestant: &'static str,
    /// The median, for each operation.
    pub nanoseconds: f64,
    /// How far the resident set grew, where the system tells.
    pub peak_kib: Option<u64>,
}

struct Worker {
    child: Child,
    output: BufReader<ChildStdout>,
    resident_before: Option<u64>,
    rounds: u32,
    samples: usize,
}

impl Worker {
    fn start(mut command: Command, work: &Work) -> Self {
        let mut child: Child = command
            .arg(work.shape)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("a worker");
        let output = BufReader::new(child.stdout.take().expect("a pipe"));
        let mut worker: Self = Self {
            child,
            output,
            resident_before: None,
            rounds: 1,
            samples: SAMPLES_A_LAUNCH,
        };
        worker.ask(&[&[work.numbers.len() as u32], &work.numbers[..]].concat());
        worker.resident_before = worker.status_kib("VmRSS:");
        worker.tell(&[0]);
        worker
    }

    fn warmed_up(command: Command, work: &Work) -> Self {
        let mut worker: Self = Self::start(command, work);
        // The first round warms up; more of them find how many make a sample.
        let mut elapsed: f64 = worker.ask(&[1]);
        if elapsed > SLOW_NANOSECONDS {
            worker.samples = 1;
            return worker;
        }
        elapsed = worker.ask(&[1]);
        while elapsed < SAMPLE_NANOSECONDS / 2.0 {
            worker.rounds =
                (f64::from(worker.rounds) * SAMPLE_NANOSECONDS / elapsed.max(1.0)) as u32;
            elapsed = worker.ask(&[worker.rounds]);
        }
        worker
    }

    fn tell(&mut self, numbers: &[u32]) {
        let bytes: Vec<u8> = numbers
            .iter()
            .flat_map(|number| number.to_ne_bytes())
            .collect();
        self.child
            .stdin
            .as_mut()
            .expect("a pipe")
            .write_all(&bytes)
            .expect("a live worker");
    }

    fn ask(&mut self, numbers: &[u32]) -> f64 {
        self.tell(numbers);
        let mut line: String = String::new();
        self.output.read_line(&mut line).expect("a live worker");
        line.trim().parse().expect("the worker's answer")
    }

    fn status_kib(&self, field: &str) -> Option<u64> {
        let status: String =
            std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        status
            .split_once(field)?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    }

    fn finish(mut self) -> Option<u64> {
        let peak: Option<u64> = self.status_kib("VmHWM:");
        assert!(self.child.wait().expect("a worker").success());
        Some(peak?.saturating_sub(self.resident_before?))
    }
}

/// The `N` figures that a worker answers with for the shape `capacity`, if it could be built.
pub fn enquire<const N: usize>(
    contestant: &str,
    work: &Work,
    programs: &Programs,
) -> Option<[f64; N]> {
    let mut worker: Worker = Worker::start(programs.command(contestant)?, work);
    let figures: [f64; N] = [(); N].map(|()| worker.ask(&[]));
    assert!(worker.child.wait().expect("a worker").success());
    Some(figures)
}

/// Scores the contestants of `row` that could be built.
pub fn row(row: &Row, programs: &Programs) -> Vec<Score> {
    let names: Vec<&str> = row
        .contestants
        .iter()
        .copied()
        .filter(|name| programs.command(name).is_some())
        .collect();
    let mut samples: Vec<Vec<f64>> = vec![Vec::new(); names.len()];
    let mut peaks: Vec<Option<u64>> = Vec::new();
    for _ in 0..LAUNCHES {
        let commands = names.iter().filter_map(|name| programs.command(name));
        let mut workers: Vec<Worker> = commands
            .map(|command| Worker::warmed_up(command, &row.work))
            .collect();
        for turn in 0..SAMPLES_A_LAUNCH {
            for (worker, samples) in workers
                .iter_mut()
                .zip(&mut samples)
                .filter(|(worker, _)| turn < worker.samples)
            {
                let operations: f64 = f64::from(worker.rounds) * row.work.operations as f64;
                samples.push(worker.ask(&[worker.rounds]) / operations);
            }
        }
        peaks = workers.into_iter().map(Worker::finish).collect();
    }
    let score = |((contestant, mut samples), peak_kib): ((&'static str, Vec<f64>), Option<u64>)| {
        samples.sort_by(f64::total_cmp);
        Score {
            contestant,
            nanoseconds: samples[samples.len() / 2],
            peak_kib,
        }
    };
    names
        .into_iter()
        .zip(samples)
        .zip(peaks)
        .map(score)
        .collect()
}

//! A running worker, seen from the driver.
//!
//! A worker reads its numbers (a count, then that many, all native `u32`) and pauses: it prints a
//! line and waits for one more number. Then it sets up. A timed worker reads counts, runs that many
//! rounds for each, and prints the nanoseconds that they took. A memory scenario runs once, and pauses twice more.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::work::Work;

/// KiB of a process that no file backs, so code is left out.
#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub now: u64,
    pub peak: u64,
}

pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    kib_before: u64,
}

impl Process {
    pub fn start(mut command: Command, work: &Work) -> Self {
        let mut child: Child = command
            .arg(work.shape)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("a worker");
        let output = BufReader::new(child.stdout.take().expect("a pipe"));
        let mut process: Self = Self {
            child,
            output,
            kib_before: 0,
        };
        process.tell(&[work.numbers.len() as u32]);
        process.tell(&work.numbers);
        process.answer().expect("the first pause");
        process.kib_before = process.resident().unwrap_or_default().now;
        process.tell(&[0]);
        process
    }

    pub fn tell(&mut self, numbers: &[u32]) {
        let bytes: Vec<u8> = numbers
            .iter()
            .flat_map(|number| number.to_ne_bytes())
            .collect();
        let input = self.child.stdin.as_mut().expect("a pipe");
        input.write_all(&bytes).expect("a live worker");
    }

    fn answer(&mut self) -> Option<f64> {
        let mut line: String = String::new();
        self.output.read_line(&mut line).ok()?;
        line.trim().parse().ok()
    }

    pub fn ask(&mut self, numbers: &[u32]) -> f64 {
        self.tell(numbers);
        self.answer().expect("the worker's answer")
    }

    /// The growth since the first pause, where the system tells.
    pub fn resident(&self) -> Option<Resident> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kib = |field: &str| -> Option<u64> {
            let (_, rest) = status.split_once(field)?;
            rest.split_whitespace().next()?.parse().ok()
        };
        let others: u64 = self.kib_before + kib("RssFile:")?;
        Some(Resident {
            now: kib("VmRSS:")?.saturating_sub(others),
            peak: kib("VmHWM:")?.saturating_sub(others),
        })
    }

    /// The page faults so far that read no file, where the system tells.
    pub fn faults(&self) -> Option<u64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).ok()?;
        let (_, after_name) = stat.rsplit_once(')')?;
        after_name.split_whitespace().nth(7)?.parse().ok()
    }

    pub fn finish(mut self) {
        assert!(self.child.wait().expect("a worker").success());
    }
}

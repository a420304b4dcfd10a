//! The work of safe handles. `worker/handles.rs` reads it.

use crate::work::Work;

/// The handles that a thread makes in a round.
pub const STEPS: u32 = 20_000;

#[derive(Clone, Copy)]
pub enum Threads {
    /// Each replaces its own handles.
    Each(u32),
    /// One makes them in batches of this many, and another keeps and drops them.
    HandedOver(u32),
}

#[derive(Clone, Copy)]
pub struct Handles {
    /// The most bytes in a buffer, or 0 for boxes.
    pub longest: u32,
    pub chunk: u32,
    /// Whether every byte is written, or one.
    pub written: bool,
    pub threads: Threads,
    /// How many there are on all the threads together.
    pub live: u32,
    pub limit: u32,
}

impl Handles {
    /// The average bytes in a handle's chunks.
    pub fn mean_bytes(self) -> f64 {
        let sizes = 1..=self.longest.max(1);
        let chunks: u32 = sizes.map(|bytes| bytes.div_ceil(self.chunk)).sum();
        f64::from(chunks) * f64::from(self.chunk) / f64::from(self.longest.max(1))
    }

    /// With as many live as take that `percent` of the limit, on average.
    pub fn filling(self, percent: u32) -> Self {
        let live: f64 = f64::from(self.limit / 100 * percent) / self.mean_bytes();
        Self {
            live: live.round() as u32,
            ..self
        }
    }

    /// The time is each thread's.
    pub fn work(self) -> Work {
        match self.threads {
            Threads::Each(threads) => self.work_as("handles replaced", threads, 0),
            Threads::HandedOver(batch) => self.work_as("handles handed over", 1, batch),
        }
    }

    pub fn work_as(self, shape: &'static str, keepers: u32, batch: u32) -> Work {
        // With more threads than cores, a round must be long enough for them to be preempted.
        let steps: u32 = if keepers > 2 { 5 * STEPS } else { STEPS };
        let (live, written) = (self.live / keepers, self.written.into());
        let plan: [u32; 6] = [keepers, live, batch, steps, self.longest, written];
        Work {
            shape,
            numbers: [&plan[..], &[self.limit, self.chunk]].concat(),
            operations: steps as usize,
        }
    }
}

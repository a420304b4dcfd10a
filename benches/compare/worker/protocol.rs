//! A worker's side of the protocol that `process` describes. The `programs` crate shares it.

use std::io::Read;
use std::time::{Duration, Instant};

fn read_number() -> Option<u32> {
    let mut bytes: [u8; 4] = [0; 4];
    std::io::stdin().read_exact(&mut bytes).ok()?;
    Some(u32::from_ne_bytes(bytes))
}

pub fn read_numbers() -> Vec<u32> {
    let count: u32 = read_number().expect("a count");
    (0..count)
        .map(|_| read_number().expect("a number"))
        .collect()
}

/// Waits while the driver notes what is resident.
pub fn pause() {
    println!("0");
    read_number().expect("leave to go on");
}

/// The first pause, when nothing resident is the contestant's yet.
pub fn ready() {
    pause();
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start: Instant = Instant::now();
    work();
    start.elapsed()
}

/// Answers each count on standard input with `time(rounds)`.
pub fn serve_rounds(mut time: impl FnMut(u32) -> Duration) {
    while let Some(rounds) = read_number() {
        println!("{}", time(rounds).as_nanos());
    }
}

pub fn serve_each(mut round: impl FnMut()) {
    serve_rounds(|rounds| timed(|| (0..rounds).for_each(|_| round())));
}

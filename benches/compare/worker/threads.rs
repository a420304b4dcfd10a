//! The loop that starts threads. It mirrors its namesake in `peers/loops.hpp`.

use std::thread;

use super::loops::{Chunks, batch, slots};
use super::protocol::{ready, serve_rounds, timed};

/// Each thread takes its nodes and frees them in `order`.
fn nodes<C: Chunks + Default>(threads: u32, rounds: u32, order: &[u32]) {
    let work = || {
        let (mut chunks, mut slots) = (C::default(), slots(order.len()));
        (0..rounds).for_each(|_| batch(&mut chunks, &mut slots, order));
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
}

pub fn serve_threads<C: Chunks + Default>(numbers: &[u32]) {
    ready();
    serve_rounds(|rounds| timed(|| nodes::<C>(numbers[0], rounds, &numbers[1..])));
}

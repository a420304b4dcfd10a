//! The loops that start threads. Each mirrors its namesake in `peers/threads.hpp`.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::thread;

use super::loops::{Chunks, batch, slots};
use super::protocol::{ready, serve_rounds, timed};

/// Batches that may be on their way from the producer to the consumer.
const TRAYS: usize = 4;

#[repr(align(128))]
struct Tray {
    full: AtomicBool,
    nodes: Vec<AtomicPtr<u8>>,
}

/// Each thread takes its nodes and frees them in `order`.
fn nodes<C: Chunks + Default>(threads: u32, rounds: u32, order: &[u32]) {
    let work = || {
        let (mut chunks, mut slots) = (C::default(), slots(order.len()));
        (0..rounds).for_each(|_| batch(&mut chunks, &mut slots, order));
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
}

/// One thread takes batches of nodes and another frees them.
fn handoff<C: Chunks<Handle = NonNull<u8>> + Default>(rounds: u32, trays: &[Tray]) {
    let each_tray = |full: bool| {
        let mut chunks: C = C::default();
        for tray in trays.iter().cycle().take(rounds as usize) {
            while tray.full.load(Acquire) != full {
                std::hint::spin_loop();
            }
            for node in &tray.nodes {
                if full {
                    // SAFETY: a full tray has nodes that were taken and are given once.
                    unsafe { chunks.give(NonNull::new_unchecked(node.load(Relaxed))) };
                } else {
                    node.store(chunks.take(1).as_ptr(), Relaxed);
                }
            }
            tray.full.store(!full, Release);
        }
    };
    thread::scope(|scope| _ = [false, true].map(|full| scope.spawn(move || each_tray(full))));
}

pub fn serve_threads<C: Chunks<Handle = NonNull<u8>> + Default>(shape: &str, numbers: &[u32]) {
    let tray = |_| Tray {
        full: AtomicBool::new(false),
        nodes: (0..numbers[0]).map(|_| AtomicPtr::default()).collect(),
    };
    let trays: [Tray; TRAYS] = std::array::from_fn(tray);
    ready();
    match shape {
        "nodes" => serve_rounds(|rounds| timed(|| nodes::<C>(numbers[0], rounds, &numbers[1..]))),
        "handoff" => serve_rounds(|rounds| timed(|| handoff::<C>(rounds, &trays))),
        _ => panic!("no shape {shape}"),
    }
}

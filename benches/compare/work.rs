//! The seeded work, as a shape and a list of numbers that both kinds of worker read.

use crate::random::Random;
use crate::trace::{self, Event};

/// In a script, marks a step that cuts a run down to the given size.
pub const SHRINK: u32 = 1 << 31;

#[derive(Clone)]
pub struct Work {
    /// Which loop the worker runs.
    pub shape: &'static str,
    pub numbers: Vec<u32>,
    /// What a round's time is divided by.
    pub operations: usize,
}

#[derive(Clone, Copy)]
pub enum Order {
    Oldest,
    Newest,
    Random,
}

pub fn permutation(count: u32, order: Order) -> Vec<u32> {
    let mut slots: Vec<u32> = (0..count).collect();
    let mut random: Random = Random::new();
    match order {
        Order::Oldest => {}
        Order::Newest => slots.reverse(),
        Order::Random => {
            (1..count).for_each(|last| slots.swap(last as usize, random.below(last + 1) as usize))
        }
    }
    slots
}

impl Work {
    /// A loop that needs only a count.
    pub fn counted(shape: &'static str, count: u32) -> Self {
        Self {
            shape,
            numbers: vec![count],
            operations: count as usize,
        }
    }

    /// Takes `live` chunks, then frees them in `order`.
    pub fn batch(live: u32, order: Order) -> Self {
        Self {
            shape: "batch",
            numbers: permutation(live, order),
            operations: live as usize,
        }
    }

    /// Like `batch` at random, on each of `threads` threads at once. The time is each thread's.
    pub fn nodes(threads: u32, live: u32) -> Self {
        Self {
            shape: "nodes",
            numbers: [vec![threads], permutation(live, Order::Random)].concat(),
            operations: live as usize,
        }
    }

    /// Steps of a slot and a size in bytes; size 0 frees. `setup` runs once, and `round` again and
    /// again. The time is for each allocation in `round`.
    fn script(setup: &[[u32; 2]], round: &[[u32; 2]]) -> Self {
        let slots: u32 = setup
            .iter()
            .chain(round)
            .map(|step| step[0] + 1)
            .max()
            .unwrap_or(0);
        Self {
            shape: "script",
            numbers: [
                &[slots, setup.len() as u32],
                setup.as_flattened(),
                round.as_flattened(),
            ]
            .concat(),
            operations: round
                .iter()
                .filter(|step| (1..SHRINK).contains(&step[1]))
                .count(),
        }
    }

    /// Keeps `live` runs of 1 to 32 chunks, replacing them at random.
    pub fn runs(live: u32) -> Self {
        let mut random: Random = Random::new();
        let setup: Vec<[u32; 2]> = (0..live)
            .map(|slot| [slot, 32 * (1 + random.below(32))])
            .collect();
        let replace = |_| {
            let slot: u32 = random.below(live);
            [[slot, 0], [slot, 32 * (1 + random.below(32))]]
        };
        Self::script(
            &setup,
            &(0..live.max(20_000)).flat_map(replace).collect::<Vec<_>>(),
        )
    }

    /// Takes 3,038 KiB for a frame and keeps 20 to 200 of them; holds 30 frames, oldest out first.
    pub fn video_frames() -> Self {
        let mut random: Random = Random::new();
        let mut frame = |slot: u32| {
            [
                [slot, 0],
                [slot, 3038 << 10],
                [slot, SHRINK | (20 + random.below(181)) << 10],
            ]
        };
        let setup: Vec<[u32; 2]> = (0..30)
            .flat_map(|slot| frame(slot).into_iter().skip(1))
            .collect();
        Self::script(
            &setup,
            &(0..1500)
                .flat_map(|turn| frame(turn % 30))
                .collect::<Vec<_>>(),
        )
    }

    /// A whole trace, and then frees for what it left.
    pub fn trace(file: &[u8]) -> Self {
        let mut round: Vec<[u32; 2]> = Vec::new();
        let mut live: Vec<bool> = Vec::new();
        for (_, event) in trace::parse(file).expect("a bundled trace") {
            match event {
                Event::Allocate { id, bytes } => {
                    round.push([id as u32, bytes as u32]);
                    live.push(true);
                }
                Event::Free { id, .. } => {
                    round.push([id as u32, 0]);
                    live[id] = false;
                }
            }
        }
        round.extend(
            (0..)
                .zip(live)
                .filter(|&(_, live)| live)
                .map(|(id, _)| [id, 0]),
        );
        Self::script(&[], &round)
    }
}

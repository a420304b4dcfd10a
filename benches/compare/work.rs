//! The seeded work, as a shape and a list of numbers that every kind of worker reads.

use crate::random::Random;
use crate::trace::{self, Event};

/// In a script, marks a step that cuts a run down to the given size.
pub const SHRINK: u32 = 1 << 31;
const PHASE_SIZES: [u32; 14] = [24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128];

pub struct Work {
    /// Which loop the worker runs.
    pub shape: &'static str,
    pub numbers: Vec<u32>,
    /// What a round's time is divided by.
    pub operations: usize,
}

#[derive(Clone, Copy)]
pub enum Order {
    Newest,
    Random,
}

pub fn permutation(count: u32, order: Order) -> Vec<u32> {
    let mut slots: Vec<u32> = (0..count).collect();
    let mut random: Random = Random::new();
    match order {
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

    /// Keeps `live` runs of 1 to `longest` chunks of `chunk` bytes, replacing them at random. It is a
    /// script whose round the worker draws afresh each time, off the clock, so no round comes twice.
    pub fn churn(live: u32, longest: u32, chunk: u32) -> Self {
        let mut random: Random = Random::new();
        let setup: Vec<[u32; 2]> = (0..)
            .zip(permutation(live, Order::Random))
            .map(|(slot, rank)| [slot, chunk * (1 + rank % longest)])
            .collect();
        let replace = |_| {
            let slot: u32 = random.below(live);
            [[slot, 0], [slot, chunk * (1 + random.below(longest))]]
        };
        let round: Vec<[u32; 2]> = (0..live.max(20_000)).flat_map(replace).collect();
        Self {
            shape: "churn",
            ..Self::script(&setup, &round)
        }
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
        let mut round: Vec<[u32; 2]> = trace_steps(file);
        let mut live: Vec<bool> = vec![false; round.len()];
        for &[slot, bytes] in &round {
            live[slot as usize] = bytes != 0;
        }
        let left = (0..).zip(live).filter(|&(_, live)| live);
        round.extend(left.map(|(slot, _)| [slot, 0]));
        Self::script(&[], &round)
    }

    /// Like `trace`, for a set number of passes that write to every byte they take.
    pub fn trace_passes(file: &[u8]) -> Self {
        Self {
            shape: "passes",
            ..Self::trace(file)
        }
    }

    /// `count` vectors, to be pushed to lengths of 1 to `longest`. The time is for each vector.
    pub fn vectors(shape: &'static str, count: u32, longest: u32) -> Self {
        let mut random: Random = Random::new();
        Self {
            shape,
            numbers: (0..count).map(|_| 1 + random.below(longest)).collect(),
            operations: count as usize,
        }
    }

    /// Takes and frees 64 MiB of each size in turn, keeping one in `kept_one_in`.
    pub fn phases(kept_one_in: u32) -> Self {
        Self {
            shape: "phases",
            numbers: [64 << 20, kept_one_in]
                .into_iter()
                .chain(PHASE_SIZES)
                .collect(),
            operations: 1,
        }
    }

    /// Parses `text` once. Spaces pad it to whole numbers.
    pub fn parse(shape: &'static str, text: &str) -> Self {
        let number = |bytes: &[u8]| {
            u32::from_ne_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&b' ')))
        };
        Self {
            shape,
            numbers: text.as_bytes().chunks(4).map(number).collect(),
            operations: 1,
        }
    }
}

fn trace_steps(file: &[u8]) -> Vec<[u32; 2]> {
    let step = |(_, event)| match event {
        Event::Allocate { id, bytes } => [id as u32, bytes as u32],
        Event::Free { id, .. } => [id as u32, 0],
    };
    let events = trace::parse(file).expect("a bundled trace");
    events.into_iter().map(step).collect()
}

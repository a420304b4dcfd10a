//! How full a space of ranges or a fixed heap is at its first refusal.

use std::mem::MaybeUninit;

use segpool::RangePool;

use crate::options::Options;
use crate::random::Random;
use crate::report::{print_heading, print_line};
use crate::rows::pools::TRACES;
use crate::work::Work;
use crate::worker::heaps::{FixedHeap, Tlsf, memory, peak_bytes};
use crate::worker::loops::Runs;
use crate::worker::offsets::Space;

const SECTION: &str = "How full at the first refusal";
/// One fill of a small space differs much from the next.
const SEEDS: u32 = 200;
/// So many are replaced at random for each that is added.
const REPLACED: usize = 10;

/// Each seed starts further into the sequence, which changes every step.
fn seeded(seed: u32) -> Random {
    let mut random: Random = Random::new();
    (0..seed * 10_007).for_each(|_| _ = random.below(1));
    random
}

/// Takes lengths of 1 to `longest` until one is refused, and says how much is in use then.
fn fill<S, H>(
    (mut space, mut random): (S, Random),
    longest: u32,
    take: impl Fn(&mut S, u32) -> Option<H>,
    give: impl Fn(&mut S, H, u32),
) -> u32 {
    let mut live: Vec<(H, u32)> = Vec::new();
    for step in 0.. {
        if step % (REPLACED + 1) > 0 {
            let (handle, length) = live.swap_remove(random.below(live.len() as u32) as usize);
            give(&mut space, handle, length);
        }
        let length: u32 = 1 + random.below(longest);
        let Some(handle) = take(&mut space, length) else {
            break;
        };
        live.push((handle, length));
    }
    live.iter().map(|&(_, length)| length).sum()
}

fn mean_share(capacity: u32, fill: impl FnMut(u32) -> u32) -> f64 {
    (0..SEEDS).map(fill).map(f64::from).sum::<f64>() / f64::from(SEEDS * capacity)
}

fn ranges<S: Space>() -> f64 {
    let (capacity, longest): (u32, u32) = (63_000, 700);
    mean_share(capacity, |seed| {
        let start = (S::new(capacity, 8 * capacity / longest), seeded(seed));
        fill(start, longest, S::take, |space, range, _| {
            space.give_back(range)
        })
    })
}

fn small_heap<H: Runs>(over: fn(&'static mut [MaybeUninit<u8>]) -> H) -> f64 {
    let capacity: u32 = 16 << 10;
    let take = |heap: &mut H, bytes: u32| heap.take(bytes as usize);
    // SAFETY: `fill` gives back what it took, once.
    let give = |heap: &mut H, start, bytes: u32| unsafe { heap.give(start, bytes as usize) };
    mean_share(capacity, |seed| {
        fill(
            (over(memory(capacity as usize)), seeded(seed)),
            256,
            take,
            give,
        )
    })
}

/// Replays `work` in ever smaller heaps, from half full upwards, until one refuses.
fn traced_heap<H: Runs>(over: fn(&'static mut [MaybeUninit<u8>]) -> H, work: &Work) -> f64 {
    let peak: f64 = peak_bytes(&work.numbers) as f64;
    let completes = |&share: &f64| {
        let mut heap: H = over(memory((peak / share) as usize));
        let mut slots = vec![None; work.numbers[0] as usize];
        work.numbers[2..].chunks(2).all(|step| {
            let (slot, bytes) = (&mut slots[step[0] as usize], step[1] as usize);
            match slot.take() {
                // SAFETY: the slot had what was taken for it.
                Some((start, bytes)) => unsafe { heap.give(start, bytes) },
                None => *slot = heap.take(bytes).map(|start| (start, bytes)),
            }
            slot.is_some() || bytes == 0
        })
    };
    let shares = (50..100).map(|percent| f64::from(percent) / 100.0);
    shares.take_while(completes).last().unwrap_or(0.0)
}

pub fn report(options: &Options) {
    if !options.select(SECTION) {
        return;
    }
    let print = |title: &str, shares: [f64; 2]| {
        print_line(title, &shares.map(|share| format!("{:.0}%", 100.0 * share)));
    };
    print_heading(SECTION, "Work", &["segpool", "Peer"]);
    print(
        "63,000 units, ranges of 1 to 700 under churn",
        [
            ranges::<RangePool>(),
            ranges::<offset_allocator::Allocator>(),
        ],
    );
    print(
        "A heap of 16 KiB, 1 to 256 bytes under churn",
        [small_heap(FixedHeap::over), small_heap(Tlsf::over)],
    );
    for (name, file) in TRACES {
        let work: Work = Work::trace(file);
        let shares = [
            traced_heap(FixedHeap::over, &work),
            traced_heap(Tlsf::over, &work),
        ];
        print(&format!("A heap for the {name} trace"), shares);
    }
}

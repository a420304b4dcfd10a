//! `RangePool` beside the crates that hand out offsets: time, memory, and how full each gets.

use std::hint::black_box;
use std::ops::Range;

use offset_allocator::{Allocation, NodeIndex};
use range_alloc::RangeAllocator;
use segpool::RangePool;

use crate::random::Random;
use crate::report::{figure, print_heading, print_line, ratio};
use crate::turns::{in_turns, median};
use crate::worker::protocol::timed;

const NAMES: [&str; 3] = ["`RangePool`", "`range-alloc`", "`offset-allocator`"];

const TURNS: usize = 9;
const SECONDS_A_TURN: f64 = 0.02;

/// Lengths from 1 to `longest`, `live` of which fill `percent` of the space.
#[derive(Clone, Copy)]
struct Work {
    longest: u32,
    live: u32,
    percent: u32,
}

const WORKS: [Work; 8] = [
    Work::new(32, 10_000, 80),
    Work::new(32, 100_000, 80),
    Work::new(1000, 10_000, 80),
    Work::new(32, 100, 80),
    Work::new(1000, 1000, 80),
    Work::new(30_000, 1000, 80),
    Work::new(32, 10_000, 95),
    Work::new(1000, 10_000, 93),
];

/// Spaces to be filled, and how slowly.
const FILLS: [Fill; 9] = [
    Fill::new(32, WORKS[0].capacity(), 10),
    Fill::new(32, WORKS[0].capacity(), 100),
    Fill::new(1000, WORKS[2].capacity(), 10),
    Fill::new(32, WORKS[3].capacity(), 10),
    Fill::new(1000, WORKS[4].capacity(), 10),
    Fill::new(30_000, WORKS[5].capacity(), 10),
    Fill::new(24, 90 * 24, 10),
    Fill::new(700, 90 * 700, 10),
    Fill::new(20_000, 90 * 20_000, 10),
];

/// An empty space gains a range every `period` steps, and has one replaced in each of the others.
#[derive(Clone, Copy)]
struct Fill {
    longest: u32,
    capacity: u32,
    period: usize,
}

impl Fill {
    const fn new(longest: u32, capacity: u32, period: usize) -> Self {
        Self {
            longest,
            capacity,
            period,
        }
    }

    /// How many of its longest ranges the space could hold.
    fn size(self) -> u32 {
        self.capacity / self.longest
    }
}

impl Work {
    const fn new(longest: u32, live: u32, percent: u32) -> Self {
        Self {
            longest,
            live,
            percent,
        }
    }

    const fn capacity(self) -> u32 {
        self.live * (self.longest + 1) * 50 / self.percent
    }

    fn length(self, random: &mut Random) -> u32 {
        1 + random.below(self.longest)
    }

    fn title(self) -> String {
        format!(
            "Lengths 1 to {}; {} live; {}% full",
            self.longest, self.live, self.percent
        )
    }
}

trait Contestant: 'static {
    type Handle: Clone;

    /// A space that will have at most `pieces` ranges, taken and free together.
    fn new(capacity: u32, pieces: u32) -> Self;
    fn take(&mut self, len: u32) -> Option<Self::Handle>;
    fn give_back(&mut self, handle: Self::Handle);
}

impl Contestant for RangePool {
    type Handle = Range<usize>;

    fn new(capacity: u32, _: u32) -> Self {
        Self::new(capacity as usize)
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.allocate(len as usize)
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.free(handle).expect("a live range");
    }
}

/// A pool of bytes above a base, in units of 256. Its peers are spared the translation.
struct InBytes(RangePool);

impl Contestant for InBytes {
    type Handle = Range<usize>;

    fn new(capacity: u32, _: u32) -> Self {
        Self(RangePool::over(4096..4096 + 256 * capacity as usize, 256))
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.0.allocate(256 * len as usize)
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.0.give_back(handle);
    }
}

impl<N: NodeIndex + 'static> Contestant for offset_allocator::Allocator<N> {
    type Handle = Allocation<N>;

    fn new(capacity: u32, pieces: u32) -> Self {
        Self::with_max_allocs(capacity, pieces)
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.allocate(len)
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.free(handle);
    }
}

impl Contestant for RangeAllocator<u32> {
    type Handle = Range<u32>;

    fn new(capacity: u32, _: u32) -> Self {
        Self::new(0..capacity)
    }

    #[inline]
    fn take(&mut self, len: u32) -> Option<Self::Handle> {
        self.allocate_range(len).ok()
    }

    #[inline]
    fn give_back(&mut self, handle: Self::Handle) {
        self.free_range(handle);
    }
}

/// The bytes that the process has from glibc's heap.
fn heap_bytes() -> Option<usize> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: the call has no precondition.
        let heap = unsafe { libc::mallinfo2() };
        Some(heap.uordblks + heap.hblkhd)
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    None
}

/// A contestant whose live ranges are replaced at random.
struct Churn<C: Contestant> {
    work: Work,
    space: C,
    /// `None` where a request was refused.
    live: Vec<Option<C::Handle>>,
    random: Random,
    pairs: usize,
    refused: usize,
}

trait Turns {
    /// Nanoseconds for a free and an allocation.
    fn turn(&mut self) -> f64;
    fn percent_refused(&self) -> f64;
    /// Ends the contestant, and returns the bytes it held without the handles.
    fn bytes_released(self: Box<Self>) -> Option<usize>;
}

impl<C: Contestant> Churn<C> {
    fn warmed_up(work: Work) -> Box<dyn Turns> {
        // There is at most one free range beside each live one.
        let (mut space, mut random) = (C::new(work.capacity(), 2 * work.live + 2), Random::new());
        let live = (0..work.live)
            .map(|_| space.take(work.length(&mut random)))
            .collect();
        let mut churn = Self {
            work,
            space,
            live,
            random,
            pairs: 0,
            refused: 0,
        };
        churn.replace(5 * work.live as usize);
        Box::new(churn)
    }

    /// Returns the seconds taken. The steps are drawn beforehand, and never repeat.
    #[inline(never)]
    fn replace(&mut self, pairs: usize) -> f64 {
        let step = |_| {
            (
                self.random.below(self.work.live),
                self.work.length(&mut self.random),
            )
        };
        let steps: Vec<(u32, u32)> = (0..pairs).map(step).collect();
        let elapsed = timed(|| {
            for &(victim, len) in black_box(&steps) {
                let slot = &mut self.live[victim as usize];
                if let Some(handle) = slot.take() {
                    self.space.give_back(handle);
                }
                *slot = self.space.take(len);
                if slot.is_none() {
                    self.refused += 1;
                }
            }
        });
        self.pairs += pairs;
        elapsed.as_secs_f64()
    }
}

impl<C: Contestant> Turns for Churn<C> {
    fn turn(&mut self) -> f64 {
        let (before, mut seconds) = (self.pairs, 0.0);
        while seconds < SECONDS_A_TURN {
            seconds += self.replace(4096);
        }
        1e9 * seconds / (self.pairs - before) as f64
    }

    fn percent_refused(&self) -> f64 {
        100.0 * self.refused as f64 / self.pairs as f64
    }

    fn bytes_released(self: Box<Self>) -> Option<usize> {
        let before = heap_bytes()?;
        drop(self.space);
        Some(before - heap_bytes()? + size_of::<C>())
    }
}

struct Score {
    nanoseconds: f64,
    percent_refused: f64,
    bytes: Option<usize>,
}

/// The scores of `NAMES`, who take turns.
fn scores<Ours: Contestant>(work: Work) -> Vec<Score> {
    let mut contestants = vec![
        Churn::<Ours>::warmed_up(work),
        Churn::<RangeAllocator<u32>>::warmed_up(work),
        Churn::<offset_allocator::Allocator<u32>>::warmed_up(work),
    ];
    if work.capacity() <= u16::MAX.into() {
        contestants.push(Churn::<offset_allocator::Allocator<u16>>::warmed_up(work));
    }
    let times = in_turns(TURNS, &mut contestants, |contestant| contestant.turn());
    let score = |(contestant, times): (Box<dyn Turns>, _)| Score {
        nanoseconds: median(times).expect("a turn"),
        percent_refused: contestant.percent_refused(),
        bytes: contestant.bytes_released(),
    };
    let mut scores: Vec<Score> = contestants.into_iter().zip(times).map(score).collect();
    // Of offset-allocator's two widths of index, the quicker one counts.
    scores[2..].sort_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds));
    scores.truncate(NAMES.len());
    scores
}

/// The percentage in use at the first refusal.
fn percent_filled<C: Contestant>(fill: Fill, random: &mut Random) -> f64 {
    let mut space = C::new(fill.capacity, 8 * fill.size());
    let (mut live, mut in_use) = (Vec::<(C::Handle, u32)>::new(), 0);
    for step in 0.. {
        if step % fill.period != 0 {
            let (handle, len) = live.swap_remove(random.below(live.len() as u32) as usize);
            space.give_back(handle);
            in_use -= len;
        }
        let len = 1 + random.below(fill.longest);
        let Some(handle) = space.take(len) else { break };
        live.push((handle, len));
        in_use += len;
    }
    100.0 * f64::from(in_use) / f64::from(fill.capacity)
}

fn median_filled<C: Contestant>(fill: Fill) -> f64 {
    // The smaller the space, the more one fill differs from the next.
    let seeds = (20_000 / fill.size()).max(3);
    let filled = |seed| {
        // Each fill starts further into the sequence, which changes every step.
        let mut random = Random::new();
        (0..seed * 10_007).for_each(|_| _ = random.below(1));
        percent_filled::<C>(fill, &mut random)
    };
    median((0..seeds).map(filled).collect()).expect("a seed")
}

/// The KiB of this process that are resident, once the heap has given back what it can.
fn resident_kib() -> Option<f64> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call has no precondition.
    unsafe {
        libc::malloc_trim(0)
    };
    let memory = std::fs::read_to_string("/proc/self/smaps_rollup").ok()?;
    let (_, rest) = memory.split_once("Anonymous:")?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The KiB that become resident for the largest space that all can have, with `work` in it.
fn kib_in_a_vast_space<C: Contestant>(work: Work) -> Option<f64> {
    let (before, mut random) = (resident_kib()?, Random::new());
    let mut space = C::new(u32::MAX, 2 * work.live + 2);
    for _ in 0..work.live {
        space.take(work.length(&mut random))?;
    }
    let after = resident_kib()?;
    black_box(space);
    Some(after - before)
}

pub fn report() {
    let mut results = Vec::from(WORKS.map(|work| (work.title(), scores::<RangePool>(work))));
    let in_bytes = format!("{}; ours in bytes", WORKS[0].title());
    results.push((in_bytes, scores::<InBytes>(WORKS[0])));
    let print_table = |section: &str, cell: &dyn Fn(&Score, &Score) -> String| {
        print_heading(section, "Work", &NAMES);
        for (title, scores) in &results {
            print_line(
                title,
                &Vec::from_iter(scores.iter().map(|score| cell(&scores[0], score))),
            );
        }
    };
    print_table("Ranges: ns to replace one (ours over it)", &|ours, its| {
        let time = figure(its.nanoseconds);
        match std::ptr::eq(ours, its) {
            true => time,
            false => format!("{time} ({})", ratio(ours.nanoseconds, its.nanoseconds)),
        }
    });
    print_table("Ranges: KiB of bookkeeping", &|_, its| {
        its.bytes
            .map_or("–".into(), |bytes| figure(bytes as f64 / 1024.0))
    });
    print_table("Ranges: requests refused", &|_, its| {
        format!("{:.2}%", its.percent_refused)
    });

    print_heading("Ranges: how full at the first refusal", "Space", &NAMES);
    for fill in FILLS {
        let filled = [
            median_filled::<RangePool>(fill),
            median_filled::<RangeAllocator<u32>>(fill),
            median_filled::<offset_allocator::Allocator>(fill),
        ];
        let title = format!(
            "Lengths 1 to {}; {} units; one added in {} steps",
            fill.longest, fill.capacity, fill.period
        );
        print_line(&title, &filled.map(|percent| format!("{percent:.1}%")));
    }

    print_heading("Ranges: KiB resident for 2^32 − 1 units", "Work", &NAMES);
    for work in [WORKS[0], WORKS[2]] {
        let resident = [
            kib_in_a_vast_space::<RangePool>(work),
            kib_in_a_vast_space::<RangeAllocator<u32>>(work),
            kib_in_a_vast_space::<offset_allocator::Allocator>(work),
        ];
        let title = format!("Lengths 1 to {}; {} live", work.longest, work.live);
        print_line(&title, &resident.map(|kib| kib.map_or("–".into(), figure)));
    }
}

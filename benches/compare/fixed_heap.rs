//! `OwnedTwoLevelAllocator` over a `Buffer`, beside rlsf and talc over the same bytes. None of the
//! three takes a lock, and everything is aligned to 8.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use segpool::{Buffer, OwnedTwoLevelAllocator};

use crate::random::Random;
use crate::report::{figure, print_heading, print_line, ratio};
use crate::rows::TRACES;
use crate::turns::{best_of_each, in_turns};
use crate::work::Work;
use crate::worker::protocol::timed;

type Memory = [MaybeUninit<u8>];
type Ours<'a> = OwnedTwoLevelAllocator<Buffer<'a>>;
type Rlsf<'a> = rlsf::Tlsf<'a, u32, u32, 22, 32>;
type Talc = talc::base::Talc<talc::source::Manual, talc::DefaultBinning>;

const NAMES: [&str; 3] = ["segpool", "rlsf", "talc"];
const ALIGN: usize = 8;
const TURNS: usize = 7;
/// The heap is not tuned on this one, so that it shows what the others may hide.
const UNTUNED_TRACE: (&str, &[u8]) = (
    "vim trace",
    include_bytes!("../../examples/traces/vim.trace"),
);
const BUFFERS: usize = 50;
const STEP: usize = 64;

trait FixedHeap<'a> {
    /// The heap is not used once `memory` is gone.
    fn over(memory: &'a mut Memory) -> Self;
    /// # Safety
    /// The size is not 0.
    unsafe fn take(&mut self, layout: Layout) -> Option<NonNull<u8>>;
    /// # Safety
    /// `take` gave `start` for this layout.
    unsafe fn give(&mut self, start: NonNull<u8>, layout: Layout);
    /// # Safety
    /// As for `give` with `old`, if it succeeds. The new size is larger.
    unsafe fn grow(&mut self, start: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<u8>>;
}

impl<'a> FixedHeap<'a> for Ours<'a> {
    fn over(memory: &'a mut Memory) -> Self {
        Self::new_in(Buffer::new(memory))
    }

    #[inline]
    unsafe fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        NonNull::new(unsafe { self.alloc(layout) })
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.dealloc(start.as_ptr(), layout) }
    }

    #[inline]
    unsafe fn grow(&mut self, start: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        NonNull::new(unsafe { self.realloc(start.as_ptr(), old, new.size()) })
    }
}

impl<'a> FixedHeap<'a> for Rlsf<'a> {
    fn over(memory: &'a mut Memory) -> Self {
        let mut heap = Self::new();
        heap.insert_free_block(memory);
        heap
    }

    #[inline]
    unsafe fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        self.allocate(layout)
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, _: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.deallocate(start, ALIGN) }
    }

    #[inline]
    unsafe fn grow(&mut self, start: NonNull<u8>, _: Layout, new: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        unsafe { self.reallocate(start, new) }
    }
}

impl<'a> FixedHeap<'a> for Talc {
    fn over(memory: &'a mut Memory) -> Self {
        let mut heap = Self::new(talc::source::Manual);
        // SAFETY: every caller here is done with the heap before it touches the memory again.
        unsafe { heap.claim(memory.as_mut_ptr().cast(), memory.len()) }.expect("room for the bins");
        heap
    }

    #[inline]
    unsafe fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        unsafe { self.try_allocate(layout) }
    }

    #[inline]
    unsafe fn give(&mut self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.deallocate(start.as_ptr(), layout) }
    }

    #[inline]
    unsafe fn grow(&mut self, start: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_grow_in_place(start.as_ptr(), old, new.size()) {
                return Some(start);
            }
            let moved: NonNull<u8> = self.take(new)?;
            moved.copy_from_nonoverlapping(start, old.size());
            self.give(start, old);
            Some(moved)
        }
    }
}

/// Calls a generic function for each heap.
macro_rules! each_heap {
    ($function:ident($($argument:expr),*)) => {
        [
            $function::<Ours<'_>>($($argument),*),
            $function::<Rlsf<'_>>($($argument),*),
            $function::<Talc>($($argument),*),
        ]
    };
}

#[inline]
fn layout(bytes: u32) -> Layout {
    Layout::from_size_align(bytes as usize, ALIGN).expect("a small size")
}

/// A trace as steps of a slot, its size, and whether it is being taken. It frees all that it takes.
struct Script {
    steps: Vec<(u32, u32, bool)>,
    allocations: usize,
    peak_bytes: usize,
}

impl Script {
    fn new(file: &[u8]) -> Self {
        let work = Work::trace(file);
        let mut sizes = vec![0; work.numbers[0] as usize];
        let (mut live, mut peak_bytes) = (0, 0);
        let step = |step: &[u32]| {
            let size = &mut sizes[step[0] as usize];
            let freed = std::mem::replace(size, step[1]);
            live = live + step[1] as usize - freed as usize;
            peak_bytes = live.max(peak_bytes);
            (step[0], step[1] + freed, freed == 0)
        };
        Self {
            steps: work.numbers[2..].chunks(2).map(step).collect(),
            allocations: work.operations,
            peak_bytes,
        }
    }

    #[inline(never)]
    fn replay<'a>(&self, heap: &mut impl FixedHeap<'a>, slots: &mut [NonNull<u8>]) -> Option<()> {
        for &(slot, bytes, taken) in &self.steps {
            let slot = &mut slots[slot as usize];
            // SAFETY: a trace has no size 0, and frees each slot once, after taking it.
            unsafe {
                if taken {
                    *slot = heap.take(layout(bytes))?;
                    slot.write_volatile(1);
                } else {
                    heap.give(*slot, layout(bytes));
                }
            }
        }
        Some(())
    }
}

/// Nanoseconds for an allocation and its free, in the first pass over a new heap and on average in
/// the next few.
fn time<'a, H: FixedHeap<'a>>(script: &Script, memory: &'a mut Memory) -> [f64; 2] {
    let mut heap = H::over(memory);
    let mut slots = vec![NonNull::dangling(); script.allocations];
    [1, 4].map(|passes| {
        let elapsed = timed(|| {
            for _ in 0..passes {
                let replayed = script.replay(black_box(&mut heap), &mut slots);
                replayed.expect("room for the trace");
            }
        });
        elapsed.as_secs_f64() * 1e9 / (passes * script.allocations) as f64
    })
}

fn completes<'a, H: FixedHeap<'a>>(script: &Script, memory: &'a mut Memory) -> bool {
    let mut slots = vec![NonNull::dangling(); script.allocations];
    script.replay(&mut H::over(memory), &mut slots).is_some()
}

/// The share of the memory that is live at the first refusal, with sizes of 1 to 256 bytes. Before
/// each addition, `churn` allocations are replaced at random.
fn fill<'a, H: FixedHeap<'a>>(memory: &'a mut Memory, churn: usize, seed: u32) -> f64 {
    let bytes = memory.len();
    let mut heap = H::over(memory);
    let mut random = Random::new();
    (0..seed * 997).for_each(|_| _ = random.below(1));
    let mut live: Vec<(NonNull<u8>, Layout)> = Vec::new();
    for turn in 0.. {
        if turn % (churn + 1) > 0 {
            let (start, layout) = live.swap_remove(random.below(live.len() as u32) as usize);
            // SAFETY: it was live.
            unsafe { heap.give(start, layout) };
        }
        let layout = layout(1 + random.below(256));
        // SAFETY: the size is not 0.
        let Some(start) = (unsafe { heap.take(layout) }) else {
            break;
        };
        live.push((start, layout));
    }
    live.iter().map(|(_, layout)| layout.size()).sum::<usize>() as f64 / bytes as f64
}

/// Grows the buffers in turn, a step at a time, until they have `bytes` each or one is refused.
/// Returns their bytes, the bytes that moved, and the nanoseconds for a step.
fn grow_in_turn<'a, H: FixedHeap<'a>>(memory: &'a mut Memory, bytes: usize) -> [f64; 3] {
    let mut heap = H::over(memory);
    // SAFETY: the size is not 0.
    let mut buffers =
        [(); BUFFERS].map(|()| unsafe { heap.take(layout(STEP as u32)) }.expect("room"));
    let (mut steps, mut copied) = (0, 0);
    let elapsed = timed(|| {
        for size in (STEP..bytes).step_by(STEP) {
            let [old, new] = [size, size + STEP].map(|size| layout(size as u32));
            for buffer in &mut buffers {
                // SAFETY: it is live, with that layout.
                let Some(grown) = (unsafe { heap.grow(*buffer, old, new) }) else {
                    return;
                };
                copied += if grown == *buffer { 0 } else { size };
                (*buffer, steps) = (grown, steps + 1);
            }
        }
    });
    let held: usize = (BUFFERS + steps) * STEP;
    [
        held as f64,
        copied as f64,
        elapsed.as_secs_f64() * 1e9 / steps as f64,
    ]
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn mean_percents(runs: &[[f64; 3]]) -> [String; 3] {
    [0, 1, 2].map(|heap| percent(runs.iter().map(|run| run[heap]).sum::<f64>() / runs.len() as f64))
}

fn report_times(scripts: &[(&str, Script)]) {
    type Timer = fn(&Script, &mut Memory) -> [f64; 2];
    let columns = ["segpool, ns", "rlsf, ns", "talc, ns", "segpool ÷ rlsf"];
    print_heading("A fixed heap: an allocation and its free", "Work", &columns);
    for (title, script) in scripts {
        for room in [2, 8] {
            let mut memory = Box::new_uninit_slice(script.peak_bytes * room);
            let mut heaps: [Timer; 3] = [
                |script, memory| time::<Ours<'_>>(script, memory),
                |script, memory| time::<Rlsf<'_>>(script, memory),
                |script, memory| time::<Talc>(script, memory),
            ];
            let samples = in_turns(TURNS, &mut heaps, |time| time(script, &mut memory));
            for (pass, name) in ["first pass", "later passes"].into_iter().enumerate() {
                let best = [0, 1, 2].map(|heap| best_of_each(&samples[heap])[pass]);
                let cells = [&best.map(figure)[..], &[ratio(best[0], best[1])]].concat();
                print_line(&format!("{title}, heap {room} × its peak, {name}"), &cells);
            }
        }
    }
}

fn report_fullness(scripts: &[(&str, Script)]) {
    print_heading("A fixed heap: how full it gets", "Work", &NAMES);
    for (title, script) in scripts {
        let mut memory = Box::new_uninit_slice(2 * script.peak_bytes);
        // From half full upwards, until each has failed once.
        let (mut fullest, mut going) = ([0.0; 3], [true; 3]);
        for share in (50..100).map(|percent| f64::from(percent) / 100.0) {
            let memory = &mut memory[..(script.peak_bytes as f64 / share) as usize];
            for (heap, completed) in each_heap!(completes(script, memory))
                .into_iter()
                .enumerate()
            {
                going[heap] &= completed;
                fullest[heap] = if going[heap] { share } else { fullest[heap] };
            }
        }
        print_line(
            &format!("{title}, in ever smaller heaps"),
            &fullest.map(percent),
        );
    }
    for (churn, how) in [(0, "never freed"), (10, "10 replaced for each added")] {
        for kib in [4, 16, 256] {
            const SEEDS: u32 = 20;
            let mut memory = Box::new_uninit_slice(kib << 10);
            let runs =
                Vec::from_iter((0..SEEDS).map(|seed| each_heap!(fill(&mut memory, churn, seed))));
            let title = format!("{kib} KiB, 1 to 256 bytes, {how}");
            print_line(&title, &mean_percents(&runs));
        }
    }
}

fn report_growth() {
    type Grower = fn(&mut Memory, usize) -> [f64; 3];
    let section: String = format!("A fixed heap: {BUFFERS} buffers grow in turn, by {STEP} bytes");
    print_heading(&section, "Work", &NAMES);
    for kib in [4, 32] {
        let mut memory = Box::new_uninit_slice(4 * BUFFERS * (kib << 10));
        let mut heaps: [Grower; 3] = [
            |memory, bytes| grow_in_turn::<Ours<'_>>(memory, bytes),
            |memory, bytes| grow_in_turn::<Rlsf<'_>>(memory, bytes),
            |memory, bytes| grow_in_turn::<Talc>(memory, bytes),
        ];
        let samples = in_turns(TURNS, &mut heaps, |grow| grow(&mut memory, kib << 10));
        let best = [0, 1, 2].map(|heap| best_of_each(&samples[heap]));
        let title: String = format!("To {kib} KiB each, in a heap 4 × that");
        let copies = best.each_ref().map(|best| figure(best[1] / best[0]));
        print_line(&format!("{title}: copies of each byte"), &copies);
        print_line(
            &format!("{title}: ns a step"),
            &best.map(|best| figure(best[2])),
        );
    }
    let runs = Vec::from_iter((64..=512).step_by(16).map(|kib: usize| {
        let mut memory = Box::new_uninit_slice(kib << 10);
        each_heap!(grow_in_turn(&mut memory, usize::MAX))
            .map(|[held, ..]| held / memory.len() as f64)
    }));
    print_line(
        "Until one is refused: how full 64 to 512 KiB get",
        &mean_percents(&runs),
    );
}

pub fn report() {
    let traces = TRACES.into_iter().chain([UNTUNED_TRACE]);
    let scripts = Vec::from_iter(traces.map(|(title, file)| (title, Script::new(file))));
    report_times(&scripts);
    report_fullness(&scripts);
    report_growth();
}

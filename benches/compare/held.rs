//! What the pools take from their source to replay a trace.

use std::alloc::Layout;
use std::ptr::NonNull;

use segpool::{Heap, Pool, PoolConfig, UserAllocator};

use crate::process::Process;
use crate::report::{print_heading, print_line, ratio};
use crate::rows::TRACES;
use crate::work::Work;
use crate::worker::loops::{Runs, script, slots};
use crate::worker::untyped::{OrderedRuns, PlainRuns};
use crate::workers::Workers;

pub const SECTION: &str = "Blocks held on the traces";
const CHUNK: usize = 16;
const PASSES: usize = 30;

/// The heap, with a record of the most bytes that were out at once.
#[derive(Default)]
struct Counted {
    bytes: usize,
    peak: usize,
}

// SAFETY: every block is `Heap`'s.
unsafe impl UserAllocator for Counted {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let block = Heap.malloc(layout)?;
        self.bytes += layout.size();
        self.peak = self.peak.max(self.bytes);
        Some(block)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        self.bytes -= layout.size();
        // SAFETY: the caller's promise.
        unsafe { Heap.free(block, layout) }
    }
}

fn pool(max_size: usize) -> Pool<Counted> {
    let config = PoolConfig::new(CHUNK).max_size(max_size);
    Pool::with_allocator(config, Counted::default())
}

fn replayed<R: Runs>(mut runs: R, work: &Work, passes: usize) -> R {
    let mut slots = slots(work.numbers[0] as usize);
    (0..passes).for_each(|_| script(&mut runs, &mut slots, &work.numbers[2..]));
    runs
}

fn boosts_chunks(work: &Work, workers: &Workers) -> Option<f64> {
    let work: Work = Work {
        shape: "capacity",
        ..work.clone()
    };
    let mut process: Process = Process::start(workers.command("boost::pool/16")?, &work);
    let chunks: f64 = process.ask(&[]);
    process.finish();
    Some(chunks)
}

pub fn report(workers: &Workers) {
    let columns = [
        "Chunks after one ordered pass",
        "Boost's",
        "Bookkeeping",
        "Peak KiB in 30 passes, `max_size` 4,096: plain",
        "Ordered",
    ];
    print_heading(SECTION, "Trace", &columns);
    for (title, file) in TRACES {
        let work: Work = Work::trace(file);
        let once = replayed(OrderedRuns::<CHUNK, _>(pool(0)), &work, 1)
            .0
            .stats();
        let bookkeeping: f64 = once.bytes_held as f64 / (once.capacity * CHUNK) as f64 - 1.0;
        let [plain, ordered] = [
            replayed(PlainRuns::<CHUNK, _>(pool(4096)), &work, PASSES).0,
            replayed(OrderedRuns::<CHUNK, _>(pool(4096)), &work, PASSES).0,
        ]
        .map(|pool| pool.allocator().peak as f64 / 1024.0);
        let boosts = boosts_chunks(&work, workers).map(|chunks| chunks.to_string());
        let cells = [
            once.capacity.to_string(),
            boosts.unwrap_or_default(),
            format!("{:.2}%", 100.0 * bookkeeping),
            format!("{plain:.0}"),
            format!("{ordered:.0} ({})", ratio(plain, ordered)),
        ];
        print_line(title, &cells);
    }
}

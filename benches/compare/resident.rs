//! A global allocator's resident size at its peak, when the work ends, and after its trimming call.

use crate::options::Options;
use crate::process::{Process, Resident};
use crate::report::{mib, print_heading, print_line, rough};
use crate::work::Work;
use crate::workers::Workers;

const SECTION: &str = "MiB resident in a global allocator: peak, end, trimmed";
const CONTESTANTS: [&str; 3] = [
    "TwoLevelAllocator/global",
    "mimalloc/global",
    "glibc/global",
];

fn cell(contestant: &str, work: &Work, workers: &Workers) -> Option<String> {
    let mut process: Process = Process::start(workers.command(contestant)?, work);
    let mut at_next_pause = || {
        process.ask(&[]);
        let resident: Option<Resident> = process.resident();
        process.tell(&[0]);
        resident
    };
    let (end, trimmed) = (at_next_pause(), at_next_pause());
    process.finish();
    let sizes: [u64; 3] = [end?.peak.max(end?.now), end?.now, trimmed?.now];
    Some(sizes.map(mib).map(rough).join(", "))
}

pub fn report(options: &Options, workers: &Workers) {
    let mut rows: Vec<(&str, Work)> = vec![
        (
            "64 MiB of each of 14 sizes in turn, 1 in 1,000 kept",
            Work::phases(1000),
        ),
        (
            "500 threads use 16 sizes and idle",
            Work::counted("idle threads", 500),
        ),
    ];
    rows.retain(|(title, _)| options.select(&format!("{SECTION}: {title}")));
    if !rows.is_empty() {
        print_heading(
            SECTION,
            "Work",
            &["`TwoLevelAllocator`", "mimalloc 2", "glibc"],
        );
    }
    for (title, work) in &rows {
        let cells = CONTESTANTS.map(|name| cell(name, work, workers).unwrap_or_default());
        print_line(title, &cells);
    }
}

//! The timed rows against an earlier revision, whose worker takes turns with today's.

use std::process::Stdio;

use crate::measure;
use crate::process::Process;
use crate::report::{figure, name, print_heading, print_line, ratio};
use crate::rows::Section;
use crate::work::Work;
use crate::workers::Workers;

/// How our contestants' names start.
const OURS: [&str; 9] = [
    "Pool",
    "malloc_run",
    "RunBuf",
    "ObjectPool",
    "MemoryPool",
    "&MemoryPool",
    "SingletonPool",
    "FastPoolAllocator",
    "TwoLevelAllocator",
];

fn serves(contestant: &str, work: &Work, workers: &Workers) -> bool {
    let Some(mut command) = workers.command(contestant) else {
        return false;
    };
    command.stderr(Stdio::null());
    Process::try_start(command, work)
        .map(Process::finish)
        .is_some()
}

/// Leaves out the contestants that the revision's own worker lacks.
pub fn report(revision: &str, sections: &[Section], workers: &Workers) {
    if workers.command(&format!("{revision}@")).is_none() {
        std::process::exit(1);
    }
    let columns = ["", "ns", "ns then", "Ratio", "KiB", "KiB then"];
    print_heading(&format!("Against {revision}"), "Work", &columns);
    for section in sections {
        for row in &section.rows {
            let work: Work = (row.work)().repeating();
            let ours = row.contestants.iter().filter(|name| {
                OURS.iter().any(|start| name.starts_with(start)) && !name.ends_with("/global")
            });
            for &contestant in ours {
                let earlier: String = format!("{revision}@{contestant}");
                if !serves(&earlier, &work, workers) {
                    continue;
                }
                let scores = measure::scores(&[contestant, &earlier], &work, workers);
                let [Some(now), Some(then)] = scores[..] else {
                    continue;
                };
                let kib = |peak: Option<u64>| peak.map(|kib| kib.to_string()).unwrap_or_default();
                let cells = [
                    format!("`{}`", name(contestant)),
                    figure(now.nanoseconds),
                    figure(then.nanoseconds),
                    ratio(now.nanoseconds, then.nanoseconds),
                    kib(now.peak_kib),
                    kib(then.peak_kib),
                ];
                print_line(&section.name_of(row), &cells);
            }
        }
    }
}

//! The timed rows against an earlier revision, whose worker takes turns with today's.

use std::process::{Command, Stdio};

use crate::options::Options;
use crate::process::Process;
use crate::report::{figure, name, print_heading, print_line, ratio};
use crate::rows::Section;
use crate::work::Work;
use crate::workers::Workers;
use crate::{measure, slowest};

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

/// The revision's benchmark. Without it there is nothing to do, and `workers` has said why.
fn benchmark(revision: &str, workers: &Workers) -> Command {
    let worker = workers.command(&format!("{revision}@"));
    Command::new(
        worker
            .unwrap_or_else(|| std::process::exit(1))
            .get_program(),
    )
}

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
    if sections.is_empty() {
        return;
    }
    // Fails before the table starts.
    benchmark(revision, workers);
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

/// These calls are timed outside the workers, so this reads the revision's own table.
pub fn report_slowest(revision: &str, options: &Options, workers: &Workers) {
    let times = slowest::times(options);
    if times.is_empty() {
        return;
    }
    let no_peers =
        ["boost", "glibc", "mimalloc", "jemalloc"].map(|peer| format!("--without={peer}"));
    let output = benchmark(revision, workers)
        .args(["--bench", slowest::SECTION])
        .args(no_peers)
        .output();
    let table = String::from_utf8(output.expect("a benchmark").stdout).expect("text");
    let heading: String = format!("{} against {revision}", slowest::SECTION);
    print_heading(&heading, "Calls", &["µs", "µs then", "Ratio"]);
    for (title, now) in times {
        let cell = table.split_once(&format!("| {title} | "));
        if let Some(then) = cell.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()) {
            print_line(title, &[figure(now), figure(then), ratio(now, then)]);
        }
    }
}

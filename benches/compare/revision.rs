//! Today's library against an earlier revision's, under the same benchmark.

use std::process::{Command, Stdio};

use crate::measure;
use crate::options::Options;
use crate::report::{figure, name, print_heading, print_line, ratio};
use crate::rows::Section;
use crate::work::Work;
use crate::workers::Workers;

/// How our contestants' names start.
const OURS: [&str; 12] = [
    "Budget",
    "&Budget",
    "&SingletonPool",
    "Pool",
    "malloc_run",
    "RunBuf",
    "ObjectPool",
    "MemoryPool",
    "&MemoryPool",
    "Singleton",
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

/// The two take turns.
pub fn report_rows(revision: &str, sections: &[Section], workers: &Workers) {
    if sections.is_empty() {
        return;
    }
    // Fails before the table starts.
    benchmark(revision, workers);
    let columns = ["", "ns", "ns then", "Ratio", "KiB", "KiB then", "Ratio"];
    print_heading(&format!("Against {revision}"), "Work", &columns);
    for section in sections {
        for row in &section.rows {
            let work: Work = (row.work)();
            let ours = row.contestants.iter().filter(|name| {
                OURS.iter().any(|start| name.starts_with(start)) && !name.ends_with("/global")
            });
            for &contestant in ours {
                let earlier: String = format!("{revision}@{contestant}");
                let scores = measure::scores(&[contestant, &earlier], &work, workers);
                let [Some(now), Some(then)] = scores[..] else {
                    continue;
                };
                let kib = |peak: Option<u64>| peak.map(|kib| kib.to_string()).unwrap_or_default();
                let peaks = now.peak_kib.zip(then.peak_kib);
                let cells = [
                    format!("`{}`", name(contestant)),
                    figure(now.nanoseconds),
                    figure(then.nanoseconds),
                    ratio(now.nanoseconds, then.nanoseconds),
                    kib(now.peak_kib),
                    kib(then.peak_kib),
                    peaks
                        .map(|(now, then)| ratio(now as f64, then as f64))
                        .unwrap_or_default(),
                ];
                print_line(&section.name_of(row), &cells);
            }
        }
    }
}

/// The number that a table's cell starts with.
fn leading_number(cell: &str) -> Option<f64> {
    cell.trim().split([' ', '%']).next()?.parse().ok()
}

/// The lines of the table under `heading`, or none.
fn table<'a>(tables: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let rest = tables.split_once(&format!("### {heading}\n\n"));
    let lines = rest.unwrap_or_default().1.lines();
    lines.take_while(|line| line.starts_with('|'))
}

/// `now`, with each figure followed by the one in the same cell of `then`.
fn side_by_side(now: &str, then: &str) -> String {
    let cell = |(now, then): (&str, &str)| match (leading_number(now), leading_number(then)) {
        (Some(now), Some(then)) => format!(" {now} / {then} ({}) ", ratio(now, then)),
        _ => now.into(),
    };
    let mut cells = now.split('|').zip(then.split('|')).skip(1);
    let (title, _) = cells.next().unwrap_or_default();
    format!("|{title}|{}", Vec::from_iter(cells.map(cell)).join("|"))
}

/// Each side prints these tables by itself, one after the other.
pub fn report_other_tables(revision: &str, options: &Options, workers: &Workers) {
    let tables = |mut benchmark: Command| {
        let benchmark = benchmark.args(options.for_other_tables());
        let output = benchmark.stderr(Stdio::inherit()).output();
        let output = output.expect("a benchmark");
        assert!(output.status.success(), "a benchmark failed");
        String::from_utf8(output.stdout).expect("text")
    };
    let now: String = tables(Command::new(std::env::current_exe().expect("this program")));
    if now.is_empty() {
        return;
    }
    options.note_a_match();
    if options.list {
        return print!("{now}");
    }
    let then: String = tables(benchmark(revision, workers));
    for heading in then.lines().filter_map(|line| line.strip_prefix("### ")) {
        println!("\n### {heading}: today / {revision} (ratio)\n");
        for (now, then) in table(&now, heading).zip(table(&then, heading)) {
            println!("{}", side_by_side(now, then));
        }
    }
}

//! Today's library against an earlier revision's, under the same benchmark.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::measure::{self, Score};
use crate::report::{mib, print_heading, print_line, ratio, rough, time};
use crate::rows::{NOBODY, Section};
use crate::workers::{Workers, is_peer};

/// The earlier library is built without the features that these need, and without the global allocators.
fn is_comparable(contestant: &str) -> bool {
    let is_new: bool = contestant.to_lowercase().contains("reserv");
    contestant != NOBODY && !(is_peer(contestant) || is_new || contestant.ends_with("/global"))
}

/// The two take turns.
pub fn report(revision: &str, sections: &[Section], workers: &Workers) {
    if sections.is_empty() {
        return;
    }
    // `workers` has said why.
    if workers.command(&format!("{revision}@")).is_none() {
        std::process::exit(1);
    }
    let columns = ["Contestant", "ns", "ns then", "Ratio", "MiB", "MiB then"];
    print_heading(&format!("Against {revision}"), "Work", &columns);
    for section in sections {
        for row in &section.rows {
            let work = (row.work)();
            for &contestant in row.contestants.iter().filter(|name| is_comparable(name)) {
                let earlier: String = format!("{revision}@{contestant}");
                // The earlier library may be unable to do today's work.
                let both = || measure::scores(&[contestant, &earlier], &work, workers);
                let scores = catch_unwind(AssertUnwindSafe(both)).unwrap_or_default();
                let [Some(now), Some(then)] = scores[..] else {
                    print_line(&section.name_of(row), &[format!("`{contestant}` failed")]);
                    continue;
                };
                let peak = |score: Score| score.peak_kib.map(mib).map(rough).unwrap_or_default();
                let cells = [
                    format!("`{contestant}`"),
                    time(now.nanoseconds),
                    time(then.nanoseconds),
                    ratio(now.nanoseconds, then.nanoseconds),
                    peak(now),
                    peak(then),
                ];
                print_line(&section.name_of(row), &cells);
            }
        }
    }
}

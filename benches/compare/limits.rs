//! How much of a limit safe handles take up, and how much of it they can use.

use crate::handle_rows;
use crate::options::Options;
use crate::process::Process;
use crate::report::{print_heading, print_line};
use crate::work::Work;
use crate::workers::Workers;

const HELD: &str = "Bytes held for handles";

/// The worker's last words after `rounds`, and the most KiB that were resident.
fn outcome(name: &str, work: &Work, rounds: u32, workers: &Workers) -> Option<(Vec<f64>, u64)> {
    let mut process: Process = Process::start(workers.command(name)?, work);
    process.ask(&[rounds]);
    let peak_kib: u64 = process.resident().unwrap_or_default().peak;
    Some((process.last_words(), peak_kib))
}

/// The pool's own peak in each timed row's work, which counts untouched pages too.
pub fn report_held(options: &Options, workers: &Workers) {
    let mut started: bool = false;
    for section in handle_rows::in_pools() {
        for row in &section.rows {
            let title: String = section.name_of(row);
            if !options.select(&format!("{HELD}: {title}")) {
                continue;
            }
            if !std::mem::replace(&mut started, true) {
                print_heading(HELD, "Work", &["Peak KiB", "Refusals"]);
            }
            let work: Work = (row.work)();
            let rounds: u32 = 200_000 / work.operations as u32;
            if let Some((words, _)) = outcome(row.contestants[0], &work, rounds, workers) {
                let cells = [words[0] / 1024.0, words[1]];
                print_line(&title, &cells.map(|cell| format!("{cell:.0}")));
            }
        }
    }
}

/// Buffers grow in turn, by 1,000 bytes, until one is refused. Figures are shares of the limit.
pub fn report_filling(options: &Options, workers: &Workers) {
    const FILLING: &str = "Filling a budget";
    if !options.select(FILLING) {
        return;
    }
    let limits: [u32; 2] = [1, 32];
    let columns = limits.map(|mib| [format!("Data in {mib} MiB"), "Peak resident".into()]);
    print_heading(FILLING, "Buffers", columns.as_flattened());
    for count in 1..=16 {
        let cells = |mib: u32| {
            let work: Work = Work {
                numbers: vec![count, mib << 20],
                ..Work::counted("filling", 1)
            };
            let (words, peak_kib) = outcome("Budget", &work, 1, workers)?;
            let share = |bytes: f64| format!("{:.0}%", 100.0 * bytes / f64::from(mib << 20));
            Some([share(words[0]), share(peak_kib as f64 * 1024.0)])
        };
        let cells = limits.map(|mib| cells(mib).unwrap_or_default());
        print_line(&count.to_string(), cells.as_flattened());
    }
}

//! Resident size at its peak, when the work ends, and after each contestant's trimming call.

use crate::options::Options;
use crate::plot::{self, Axis, Curve, Panel};
use crate::process::{Process, Resident};
use crate::report::{figure, name, print_heading, print_line, ratio};
use crate::rows::{GLOBAL_ALLOCATORS, Row, TRACES};
use crate::work::{Order, PHASE_SIZES, Work};
use crate::workers::Workers;

const SECTION: &str = "Resident memory";
const PHASES: [(&str, u32); 2] = [
    ("phases: 64 MiB of each of 14 sizes", 0),
    ("phases with 1 in 1,000 kept", 1000),
];

fn rows() -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (title, kept_one_in) in PHASES {
        let work = move || Work::phases(kept_one_in);
        rows.push(Row::new(title, work, &GLOBAL_ALLOCATORS));
    }
    let evicted: &str = "a 256 MiB cache evicted to 12 MiB";
    let with_pool = [&["Pool/global"], &GLOBAL_ALLOCATORS[1..]].concat();
    let one_thread = || Work {
        shape: "idle thread",
        ..Work::batch(4_000_000, Order::Random)
    };
    rows.extend([
        Row::new(evicted, Work::evicted_cache, &GLOBAL_ALLOCATORS),
        Row::new(
            format!("{evicted}, ours in a `Pool`"),
            Work::evicted_cache,
            &with_pool,
        ),
        Row::new(
            "a thread frees 122 MiB at random and idles",
            one_thread,
            &GLOBAL_ALLOCATORS,
        ),
        Row::new(
            "500 threads use 16 sizes and idle",
            || Work::counted("idle threads", 500),
            &GLOBAL_ALLOCATORS,
        ),
    ]);
    for (title, file) in TRACES {
        let work = move || Work::written_trace(file);
        rows.push(Row::new(title, work, &GLOBAL_ALLOCATORS));
    }
    rows
}

/// What is resident at each pause. The last two are on either side of the trimming call.
fn history(contestant: &str, work: &Work, workers: &Workers) -> Option<Vec<Resident>> {
    let mut process: Process = Process::start(workers.command(contestant)?, work);
    let (mut history, mut last) = (Vec::new(), false);
    while !last {
        last = process.ask(&[]) == 1.0;
        history.push(process.resident());
        process.tell(&[0]);
    }
    process.finish();
    history.into_iter().collect()
}

fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}

fn print_row(title: &str, histories: &[Option<Vec<Resident>>]) {
    let moments = |history: &Vec<Resident>| {
        let peak = history.iter().map(|at| at.peak.max(at.now)).max();
        let from_end = |back: usize| history[history.len() - back].now;
        [peak.unwrap_or(0), from_end(2), from_end(1)].map(mib)
    };
    for (index, moment) in ["peak", "at the end", "trimmed"].into_iter().enumerate() {
        let sizes: Vec<Option<f64>> = histories
            .iter()
            .map(|history| Some(moments(history.as_ref()?)[index]))
            .collect();
        let best = sizes[1..].iter().flatten().copied().reduce(f64::min);
        let mut cells: Vec<String> = vec![moment.into()];
        cells.extend(
            sizes
                .iter()
                .map(|size| size.map(figure).unwrap_or_default()),
        );
        let against_best = sizes[0].zip(best).map(|(ours, best)| ratio(ours, best));
        cells.push(against_best.unwrap_or_default());
        print_line(if index == 0 { title } else { "" }, &cells);
    }
}

/// A phase is one unit wide, and the trimming call follows the last.
fn panel(row: &Row, histories: &[Option<Vec<Resident>>]) -> Panel {
    let phases: f64 = PHASE_SIZES.len() as f64;
    let curve = |(label, history): (&'static str, &Option<Vec<Resident>>)| {
        let [working @ .., end, trimmed] = &history.as_ref()?[..] else {
            return None;
        };
        let step: f64 = phases / working.len() as f64;
        let mut points: Vec<(f64, f64)> = vec![(0.0, 0.0)];
        points.extend(((1..).zip(working)).map(|(n, at)| (f64::from(n) * step, mib(at.now))));
        let after = [(0.5, end), (0.6, trimmed), (2.0, trimmed)];
        points.extend(after.map(|(x, at)| (phases + x, mib(at.now))));
        Some(Curve { label, points })
    };
    let labels = ["segpool", "glibc", "mimalloc", "jemalloc"].into_iter();
    let curves: Vec<Curve> = labels.zip(histories).filter_map(curve).collect();
    let sizes = curves.iter().flat_map(|curve| &curve.points);
    let most: f64 = sizes.fold(1.0, |most, point| point.1.max(most));
    let step: f64 = (most / 8.0).log2().ceil().exp2();
    let heights = (0..=(most / step).ceil() as u32).map(|n| f64::from(n) * step);

    let mut ticks: Vec<(f64, String)> = vec![(0.0, String::new())];
    let sizes = (0..).zip(PHASE_SIZES).step_by(2);
    ticks.extend(sizes.map(|(n, size)| (f64::from(n) + 0.5, size.to_string())));
    ticks.extend([(phases + 0.6, "trim".into()), (phases + 2.0, String::new())]);
    Panel {
        title: row.title[..1].to_uppercase() + &row.title[1..],
        x_title: "time, marked by the size in use (bytes)",
        x: Axis::linear(ticks),
        y: Axis::linear(heights.map(|mib| (mib, format!("{mib} MiB"))).collect()),
        curves,
    }
}

pub fn report(options: &Options, workers: &Workers) {
    let mut rows: Vec<Row> = rows();
    rows.retain(|row| options.select(&format!("{SECTION}: {}", row.title)));
    if rows.is_empty() {
        return;
    }
    let mut columns: Vec<String> = vec!["MiB".into()];
    columns.extend(GLOBAL_ALLOCATORS.map(|one| format!("`{}`", name(one))));
    columns.push("Ours / best peer".into());
    print_heading(SECTION, "Work", &columns);

    let mut panels: Vec<Panel> = Vec::new();
    for row in &rows {
        let work: Work = (row.work)();
        let history = |contestant: &&str| history(contestant, &work, workers);
        let histories: Vec<_> = row.contestants.iter().map(history).collect();
        print_row(&row.title, &histories);
        if work.shape == "phases" {
            panels.push(panel(row, &histories));
        }
    }
    let caption: &str = "Resident size as each size is taken and freed; lower is better.";
    if !options.other_tables {
        plot::save("resident.svg", &panels, caption);
    }
}

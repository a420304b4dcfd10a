//! How the time of a pair of calls grows with the number of live allocations.

use crate::measure;
use crate::options::Options;
use crate::plot::{self, Axis, Curve, Panel};
use crate::report::{figure, print_heading, print_line};
use crate::rows::{HEAPS, Row, Section};
use crate::work::{Order, Work};
use crate::workers::Workers;

const LIVE: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];
const LIVE_TICKS: [&str; 4] = ["1,000", "10,000", "100,000", "1,000,000"];
const TIME_TICKS: [&str; 6] = ["1 ns", "10 ns", "100 ns", "1 µs", "10 µs", "100 µs"];
/// Beyond this a round takes Boost minutes.
const BOOST_MOST: u32 = 10_000;

struct Sweep {
    title: &'static str,
    work: fn(u32) -> Work,
    /// Each contestant with its label. The general allocators join them.
    pools: &'static [(&'static str, &'static str)],
}

const SWEEPS: [Sweep; 2] = [
    Sweep {
        title: "Chunks, freed at random",
        work: |live| Work::batch(live, Order::Random),
        pools: &[
            ("Pool/ordered", "segpool, ordered"),
            ("Pool/small blocks", "ordered, max_size 32"),
            ("boost::pool/ordered", "Boost"),
        ],
    },
    Sweep {
        title: "Runs of 1 to 32, replaced at random",
        work: |live| Work::churn(live, 32, 32),
        pools: &[
            ("malloc_run/32", "segpool, plain"),
            ("Pool/32", "segpool, ordered"),
            ("boost::pool/32", "Boost"),
        ],
    },
];

fn panel(Sweep { title, work, pools }: &Sweep, workers: &Workers) -> Panel {
    let contestants = pools.iter().copied().chain(HEAPS.map(|name| (name, name)));
    let mut curves: Vec<(&str, Curve)> = contestants
        .map(|(name, label)| {
            let points = Vec::new();
            (name, Curve { label, points })
        })
        .collect();
    for live in LIVE {
        let (names, curves): (Vec<&str>, Vec<&mut Curve>) = curves
            .iter_mut()
            .filter(|(name, _)| live <= BOOST_MOST || !name.starts_with("boost"))
            .map(|(name, curve)| (*name, curve))
            .unzip();
        let scores = measure::scores(&names, &work(live), workers);
        for (curve, score) in curves.into_iter().zip(scores) {
            let point = score.map(|score| (live.into(), score.nanoseconds));
            curve.points.extend(point);
        }
    }
    let curves = curves.into_iter().map(|(_, curve)| curve);
    Panel {
        title: title.to_string(),
        x_title: "live allocations",
        x: Axis::decades(LIVE[0].into(), &LIVE_TICKS),
        y: Axis::decades(1.0, &TIME_TICKS),
        curves: curves.filter(|curve| !curve.points.is_empty()).collect(),
    }
}

/// The pools' points, as rows.
pub fn section() -> Section {
    let mut rows: Vec<Row> = Vec::new();
    for Sweep { title, work, pools } in SWEEPS {
        for (live, tick) in LIVE.into_iter().zip(LIVE_TICKS) {
            rows.extend(pools.iter().map(|&(name, label)| {
                Row::new(
                    format!("{title}, {tick} live ({label})"),
                    move || work(live),
                    &[name],
                )
            }));
        }
    }
    Section {
        title: "Growth",
        unit: ("ns", 1.0),
        rows,
    }
}

pub fn report(options: &Options, workers: &Workers) {
    let panels: Vec<Panel> = SWEEPS
        .iter()
        .filter(|sweep| options.select(&format!("Growth: {}", sweep.title)))
        .map(|sweep| panel(sweep, workers))
        .collect();
    if !panels.is_empty() {
        let columns = [&["ns, with this many live"], &LIVE_TICKS[..]].concat();
        print_heading("Growth", "Work", &columns);
    }
    for Panel { title, curves, .. } in &panels {
        for (index, Curve { label, points }) in curves.iter().enumerate() {
            let mut cells: Vec<String> = vec![label.to_string()];
            cells.extend(points.iter().map(|point| figure(point.1)));
            cells.resize(1 + LIVE.len(), String::new());
            print_line(if index == 0 { title } else { "" }, &cells);
        }
    }
    let caption: &str = "Time to allocate and free; lower is better. Only the ordered calls and Boost keep address order.";
    plot::save("growth.svg", &panels, caption);
}

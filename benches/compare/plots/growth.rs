//! How the time of a pair of calls grows with the number of live allocations.

use super::svg::{self, Axis, Curve, Panel};
use crate::measure;
use crate::options::Options;
use crate::rows::NOBODY;
use crate::work::{Order, Work};
use crate::workers::Workers;

const LIVE: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];
/// Beyond this a round takes Boost minutes.
const BOOST_MOST: u32 = 10_000;
const HEAPS: [(&str, &str); 2] = [("mimalloc", "mimalloc 2"), ("glibc", "glibc")];

/// `pools` are contestants with their labels. The general allocators join them.
fn panel(
    title: &str,
    work: fn(u32) -> Work,
    pools: [(&'static str, &'static str); 3],
    workers: &Workers,
) -> Panel {
    let contestants = [&pools[..], &HEAPS].concat();
    let mut curves = Vec::from_iter(contestants.iter().map(|&(_, label)| Curve::new(label)));
    for live in LIVE {
        let is_quick = |name: &&str| live <= BOOST_MOST || !name.starts_with("boost");
        let names = contestants
            .iter()
            .map(|&(name, _)| Some(name).filter(is_quick));
        let names = Vec::from_iter(names.map(|name| name.unwrap_or(NOBODY)));
        let scores = measure::scores(&names, &work(live), workers);
        for (curve, score) in curves.iter_mut().zip(scores) {
            let point = score.map(|score| (live.into(), score.nanoseconds));
            curve.points.extend(point);
        }
    }
    Panel {
        title: title.into(),
        x_title: "live allocations",
        x: Axis::logarithmic(LIVE.map(f64::from), ""),
        y: Axis::logarithmic([1.0, 10.0, 100.0, 1e3, 1e4, 1e5], " ns"),
        curves,
    }
}

pub fn draw(options: &Options, workers: &Workers) {
    if !options.select("Plot of time against live allocations") {
        return;
    }
    let chunks = [
        ("Pool/ordered", "segpool, ordered"),
        ("Pool/small blocks", "ordered, max_size 32"),
        ("boost::pool/ordered", "Boost"),
    ];
    let runs = [
        ("malloc_run/32", "segpool, plain"),
        ("Pool/32", "segpool, ordered"),
        ("boost::pool/32", "Boost"),
    ];
    let (batch, churn) = (
        |live| Work::batch(live, Order::Random),
        |live| Work::churn(live, 32, 32),
    );
    let panels: [Panel; 2] = [
        panel("Chunks, freed at random", batch, chunks, workers),
        panel("Runs of 1 to 32, replaced at random", churn, runs, workers),
    ];
    let caption: &str = "Time to allocate and free; lower is better. Only the ordered calls and Boost keep address order.";
    svg::save("growth.svg", &panels, caption);
}

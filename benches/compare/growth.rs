//! How the time of a pair of calls grows with the number of live allocations.

use crate::measure;
use crate::peers::Programs;
use crate::plot::{self, Curve, Panel};
use crate::report::figure;
use crate::rows::Row;
use crate::work::{Order, Work};

const LIVE: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];
/// Beyond this a round takes Boost minutes.
const BOOST_MOST: u32 = 10_000;

/// `contestants` pairs each worker's name with its label; ours comes first.
fn panel(
    title: &'static str,
    work: fn(u32) -> Work,
    contestants: &[(&'static str, &'static str)],
    programs: &Programs,
) -> Panel {
    let mut curves: Vec<Curve> = contestants
        .iter()
        .map(|&(_, label)| Curve {
            label,
            points: Vec::new(),
        })
        .collect();
    for live in LIVE {
        let names = contestants
            .iter()
            .map(|&(name, _)| name)
            .filter(|name| live <= BOOST_MOST || !name.starts_with("boost"));
        let row: Row = Row {
            title: title.into(),
            work: work(live),
            contestants: names.collect(),
            targets: Vec::new(),
        };
        for score in measure::row(&row, programs) {
            let index: usize = contestants
                .iter()
                .position(|&(name, _)| name == score.contestant)
                .expect("a contestant");
            curves[index].points.push((live.into(), score.nanoseconds));
        }
    }
    curves.retain(|curve| !curve.points.is_empty());
    Panel { title, curves }
}

pub fn report(programs: &Programs) {
    let heaps: [(&str, &str); 4] =
        ["mimalloc", "jemalloc", "glibc", "rlsf"].map(|name| (name, name));
    let singles = [
        &[
            ("Pool/ordered", "segpool"),
            ("boost::pool/ordered", "Boost"),
        ],
        &heaps[..],
        &[("Pool/small blocks", "segpool, max_size 32")],
    ]
    .concat();
    let runs = [
        &[("Pool/32", "segpool"), ("boost::pool/32", "Boost")],
        &heaps[..],
    ]
    .concat();
    let panels: [Panel; 2] = [
        panel(
            "Chunks, freed at random",
            |live| Work::batch(live, Order::Random),
            &singles,
            programs,
        ),
        panel(
            "Runs of 1 to 32, replaced at random",
            Work::runs,
            &runs,
            programs,
        ),
    ];

    println!(
        "\n### Growth\n\n| Work | Contestant | ns at 1,000 live | 10,000 | 100,000 | 1,000,000 |\n|---|---|--:|--:|--:|--:|"
    );
    for Panel { title, curves } in &panels {
        for (index, Curve { label, points }) in curves.iter().enumerate() {
            let times: Vec<String> = (0..LIVE.len())
                .map(|size| {
                    points
                        .get(size)
                        .map(|point| figure(point.1))
                        .unwrap_or_default()
                })
                .collect();
            println!(
                "| {} | {label} | {} |",
                if index == 0 { title } else { "" },
                times.join(" | ")
            );
        }
    }
    let path: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/growth.svg");
    std::fs::write(path, plot::svg(&panels)).expect("a writable target folder");
    eprintln!("The plot is in {path}");
}

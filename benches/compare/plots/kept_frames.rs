//! Resident size against the limit, when small frames are cut from a stream and kept until it is met.

use super::svg::{self, Axis, Curve, Panel};
use crate::options::Options;
use crate::process::Process;
use crate::report::{figure, mib, print_heading, print_line};
use crate::rows::budgets::{COLUMNS, CONTESTANTS};
use crate::work::Work;
use crate::workers::Workers;

const SECTION: &str = "MiB resident while small frames are kept";
const LIMITS_IN_MIB: [u32; 5] = [1, 2, 4, 8, 16];

fn peak_mib(contestant: &str, limit: u32, workers: &Workers) -> Option<f64> {
    let work: Work = Work::counted("kept frames", limit);
    let mut process: Process = Process::start(workers.command(contestant)?, &work);
    process.ask(&[1]);
    let resident = process.resident();
    process.finish();
    Some(mib(resident?.peak))
}

pub fn report(options: &Options, workers: &Workers) {
    if !options.select(SECTION) {
        return;
    }
    print_heading(SECTION, "Limit", &COLUMNS);
    let mut curves: Vec<Curve> = COLUMNS.map(Curve::new).into();
    for limit in LIMITS_IN_MIB {
        let peaks = CONTESTANTS.map(|contestant| peak_mib(contestant, limit << 20, workers));
        for (curve, peak) in curves.iter_mut().zip(peaks) {
            curve.points.extend(peak.map(|peak| (limit.into(), peak)));
        }
        let cells = peaks.map(|peak| peak.map(figure).unwrap_or_default());
        print_line(&format!("{limit} MiB"), &cells);
    }
    let panel: Panel = Panel {
        title: "Resident size once the limit is met".into(),
        x_title: "the limit",
        x: Axis::logarithmic(LIMITS_IN_MIB.map(f64::from), " MiB"),
        y: Axis::logarithmic([1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0], " MiB"),
        curves,
    };
    let caption: &str =
        "One in 100 frames of 16 to 256 bytes is kept. The three allocators copy each to a Vec.";
    svg::save("kept_frames.svg", &[panel], caption);
}

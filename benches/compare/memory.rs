//! What the pools hold once they have replayed a trace.

use crate::measure::enquire;
use crate::peers::Programs;
use crate::rows::TRACES;
use crate::work::Work;

const CHUNK: f64 = 16.0;

pub fn report(programs: &Programs) {
    println!(
        "\n### Memory on the traces\n\n| Trace | Our chunks | Boost's | Our bookkeeping | Target |\n|---|--:|--:|--:|---|"
    );
    for (title, file) in TRACES {
        let work: Work = Work {
            shape: "capacity",
            ..Work::trace(file)
        };
        let [chunks, bytes] = enquire("Pool/16", &work, programs).expect("our own worker");
        let boosts: Option<f64> = enquire("boost::pool/16", &work, programs).map(|[chunks]| chunks);
        let bookkeeping: f64 = 100.0 * (bytes / (chunks * CHUNK) - 1.0);
        let verdict: &str = match boosts {
            None => "Boost not run",
            Some(boosts) if boosts == chunks && bookkeeping < 2.0 => "met",
            Some(_) => "**missed**",
        };
        let boosts: String = boosts.map(|chunks| chunks.to_string()).unwrap_or_default();
        println!(
            "| {title} | {chunks} | {boosts} | {bookkeeping:.2}% | the same chunks, under 2%: {verdict} |"
        );
    }
}

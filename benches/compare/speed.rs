//! The timed rows beside the peers: a table for each section.

use std::collections::HashMap;

use crate::measure::{self, Score};
use crate::report::{mib, print_heading, print_line, ratio, rough, time};
use crate::rows::Section;
use crate::workers::{Workers, is_peer};

/// What a section's rows have scored, by their titles.
pub struct Table {
    pub title: &'static str,
    pub rows: HashMap<String, Vec<Option<Score>>>,
}

/// The time, and in brackets the MiB resident and perhaps the page faults in 1,000 operations.
fn cell(score: Score, shows_faults: bool) -> String {
    let faults = score.faults.filter(|_| shows_faults);
    let memory = [
        score.peak_kib.map(mib),
        faults.map(|faults| faults * 1000.0),
    ];
    let memory = Vec::from_iter(memory.into_iter().flatten().map(rough));
    format!("{} ({})", time(score.nanoseconds), memory.join(", "))
}

pub fn report(section: &Section, workers: &Workers) -> Table {
    let mut contestants = section.rows.iter().flat_map(|row| &row.contestants);
    let has_peers: bool = contestants.any(|contestant| is_peer(contestant));
    let last = has_peers.then_some("Ratio");
    print_heading(
        section.title,
        "Work",
        &[section.columns, last.as_slice()].concat(),
    );

    let mut rows = HashMap::new();
    for row in &section.rows {
        let scores = measure::scores(&row.contestants, &(row.work)(), workers);
        let cells = scores
            .iter()
            .map(|score| score.map(|score| cell(score, section.shows_faults)));
        let peers = scores
            .iter()
            .zip(&row.contestants)
            .filter(|(_, name)| is_peer(name));
        let times = peers.filter_map(|(score, _)| Some((*score)?.nanoseconds));
        let both = scores[0].zip(times.reduce(f64::min));
        let last = last.map(|_| both.map(|(ours, quickest)| ratio(ours.nanoseconds, quickest)));
        let cells = Vec::from_iter(cells.chain(last).map(Option::unwrap_or_default));
        print_line(&row.title, &cells);
        rows.insert(row.title.clone(), scores);
    }
    Table {
        title: section.title,
        rows,
    }
}

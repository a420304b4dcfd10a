//! The timed rows beside the peers: a table for each section, with a column for each contestant.

use crate::measure::{self, Score};
use crate::report::{figure, name, print_heading, print_line, ratio};
use crate::rows::Section;
use crate::workers::Workers;

pub fn report(section: &Section, workers: &Workers) {
    let mut columns: Vec<&str> = Vec::new();
    for contestant in section.rows.iter().flat_map(|row| &row.contestants) {
        if !columns.contains(&name(contestant)) && workers.command(contestant).is_some() {
            columns.push(name(contestant));
        }
    }
    let (unit, nanoseconds_each) = section.unit;
    let mut headings: Vec<String> = vec![String::new()];
    headings.extend(columns.iter().map(|name| format!("`{name}`")));
    print_heading(section.title, "Work", &headings);

    for row in &section.rows {
        let scores = measure::scores(&row.contestants, &(row.work)(), workers);
        let mut times: Vec<String> = vec![unit.into()];
        let mut peaks: Vec<String> = vec!["KiB".into()];
        for column in &columns {
            let index = row.contestants.iter().position(|one| name(one) == *column);
            let score: Option<Score> = index.and_then(|index| scores[index]);
            let time = score.map(|Score { nanoseconds, .. }| {
                let time: String = figure(nanoseconds / nanoseconds_each);
                match scores[0].filter(|_| index != Some(0)) {
                    Some(ours) => format!("{time} ({})", ratio(ours.nanoseconds, nanoseconds)),
                    None => time,
                }
            });
            let peak = score.and_then(|score| score.peak_kib);
            times.push(time.unwrap_or_default());
            peaks.push(peak.map(|kib| kib.to_string()).unwrap_or_default());
        }
        print_line(&row.title, &times);
        print_line("", &peaks);
    }
}

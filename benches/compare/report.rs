//! The results as Markdown tables.

use crate::measure::Score;
use crate::rows::{Row, Target};

pub fn name(contestant: &str) -> &str {
    contestant.split('/').next().unwrap_or(contestant)
}

/// `value` to about three figures.
pub fn figure(value: f64) -> String {
    let decimals: usize = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

pub fn print_heading(section: &str) {
    println!("\n### {section}\n");
    println!("| Work | Contestant | ns | Peak KiB | Ours against it | Target |");
    println!("|---|---|--:|--:|---|---|");
}

pub fn print_row(row: &Row, scores: &[Score]) {
    for (index, score) in scores.iter().enumerate() {
        let ratio: f64 = scores[0].nanoseconds / score.nanoseconds;
        let (title, comparison): (&str, String) = match index {
            0 => (&row.title, String::new()),
            _ if ratio < 0.5 => ("", format!("{} × faster", figure(1.0 / ratio))),
            _ => ("", format!("{} × its time", figure(ratio))),
        };
        let target = row
            .targets
            .iter()
            .find(|(peer, _)| *peer == score.contestant);
        println!(
            "| {title} | `{}` | {} | {} | {comparison} | {} |",
            name(score.contestant),
            figure(score.nanoseconds),
            score
                .peak_kib
                .map(|kib| kib.to_string())
                .unwrap_or_default(),
            target
                .map(|&(_, target)| verdict(target, ratio))
                .unwrap_or_default(),
        );
    }
}

fn verdict(target: Target, ratio: f64) -> String {
    let (wanted, met): (String, bool) = match target {
        Target::Within(limit) => (format!("at most {limit} ×"), ratio <= limit),
        Target::Faster(factor) => (format!("{factor} × faster"), ratio * factor <= 1.0),
    };
    format!("{wanted}: {}", if met { "met" } else { "**missed**" })
}

//! The time of a buffer against how full its budget is.

use super::svg::{self, Axis, Curve, Panel};
use crate::rows::budgets::{COLUMNS, ONE_BYTE, PERCENTS, THREADS, WRITTEN, fullness_title};
use crate::speed::Table;

/// `None` unless all its rows have been measured.
fn panel(tables: &[Table], section: &str, title: &str) -> Option<Panel> {
    let table: &Table = tables.iter().find(|table| table.title == section)?;
    let mut curves: Vec<Curve> = COLUMNS.map(Curve::new).into();
    for percent in PERCENTS {
        let scores = table.rows.get(&fullness_title(THREADS[0].0, percent))?;
        for (curve, score) in curves.iter_mut().zip(scores) {
            let point = score.map(|score| (percent.into(), score.nanoseconds));
            curve.points.extend(point);
        }
    }
    Some(Panel {
        title: title.into(),
        x_title: "how full the limit of 8 MiB is",
        x: Axis::linear(PERCENTS.map(f64::from), "%"),
        y: Axis::from_zero(&curves, " ns"),
        curves,
    })
}

pub fn draw(tables: &[Table]) {
    let panels = [
        (WRITTEN, "Every byte written"),
        (ONE_BYTE, "One byte written"),
    ]
    .into_iter()
    .map(|(section, title)| panel(tables, section, title));
    let caption: &str =
        "Time to make and drop a buffer of up to 64 KiB, on one thread; lower is better.";
    if let Some(panels) = panels.collect::<Option<Vec<Panel>>>() {
        svg::save("fullness.svg", &panels, caption);
    }
}

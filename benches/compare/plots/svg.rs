//! Draws line plots side by side, as SVG.

const PANEL_WIDTH: f64 = 470.0;
const HEIGHT: f64 = 400.0;
/// The edges of the plotted area in a panel.
const LEFT: f64 = 88.0;
const RIGHT: f64 = 426.0;
const TOP: f64 = 45.0;
const BOTTOM: f64 = 305.0;
const CENTRED: &str = r#"text-anchor="middle""#;

pub struct Curve {
    label: &'static str,
    pub points: Vec<(f64, f64)>,
}

impl Curve {
    pub fn new(label: &'static str) -> Self {
        Self {
            label: label.trim_matches('`'),
            points: Vec::new(),
        }
    }
}

/// It runs from its first tick to its last.
pub struct Axis {
    ticks: Vec<(f64, String)>,
    scale: fn(f64) -> f64,
}

pub struct Panel {
    pub title: String,
    pub x_title: &'static str,
    pub x: Axis,
    pub y: Axis,
    pub curves: Vec<Curve>,
}

impl Axis {
    /// Its ticks are whole numbers of `unit`.
    pub fn linear(ticks: impl IntoIterator<Item = f64>, unit: &str) -> Self {
        let labelled = ticks
            .into_iter()
            .map(|tick| (tick, with_commas(tick as u64) + unit));
        Self {
            ticks: labelled.collect(),
            scale: |value| value,
        }
    }

    pub fn logarithmic(ticks: impl IntoIterator<Item = f64>, unit: &str) -> Self {
        Self {
            scale: f64::log10,
            ..Self::linear(ticks, unit)
        }
    }

    /// A linear axis that is just high enough for `curves`.
    pub fn from_zero(curves: &[Curve], unit: &str) -> Self {
        let points = curves.iter().flat_map(|curve| &curve.points);
        let most: f64 = points.fold(10.0, |most, point| point.1.max(most));
        let decade: f64 = 10f64.powi(most.log10() as i32 - 1);
        let steps = [2.0, 5.0, 10.0, 20.0].map(|factor| factor * decade);
        let step: f64 = steps
            .into_iter()
            .find(|step| most / step <= 7.0)
            .unwrap_or(most);
        Self::linear(
            (0..=(most / step).ceil() as u32).map(|n| f64::from(n) * step),
            unit,
        )
    }

    /// Where `value` falls when the axis is drawn from `start` to `end`.
    fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        let (first, last) = (self.ticks[0].0, self.ticks[self.ticks.len() - 1].0);
        let [first, last, value] = [first, last, value].map(self.scale);
        start + (end - start) * (value - first) / (last - first)
    }
}

fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content: String = content.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{content}</text>"#)
}

fn line(points: impl IntoIterator<Item = (f64, f64)>, stroke: &str) -> String {
    let points: Vec<String> = points
        .into_iter()
        .map(|(x, y)| format!("{x:.1},{y:.1}"))
        .collect();
    format!(
        r#"<polyline points="{}" fill="none" {stroke}/>"#,
        points.join(" ")
    )
}

fn stroke(label: &str) -> String {
    let (colour, width, dashes): (&str, f64, &str) = match label {
        "Budget" | "segpool, plain" => ("#0072b2", 3.5, "none"),
        "segpool, ordered" => ("#56b4e9", 3.5, "none"),
        "Boost" | "BytesMut" => ("#d55e00", 2.0, "none"),
        "mimalloc 2" => ("#009e73", 1.5, "7 3"),
        "mimalloc 3" => ("#cc79a7", 1.5, "none"),
        "glibc" => ("#555555", 1.5, "none"),
        _ => ("#56b4e9", 1.5, "5 3"),
    };
    format!(r#"stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}""#)
}

fn panel(panel: &Panel) -> Vec<String> {
    let x = |value: f64| panel.x.place(value, LEFT, RIGHT);
    let y = |value: f64| panel.y.place(value, BOTTOM, TOP);
    let middle: f64 = (LEFT + RIGHT) / 2.0;
    let bold: &str = r#"text-anchor="middle" font-weight="bold""#;
    let mut parts: Vec<String> = vec![
        text(middle, 25.0, bold, &panel.title),
        text(middle, BOTTOM + 38.0, CENTRED, panel.x_title),
    ];
    for (value, label) in &panel.y.ticks {
        let height: f64 = y(*value);
        parts.push(line(
            [(LEFT, height), (RIGHT, height)],
            r##"stroke="#dddddd""##,
        ));
        parts.push(text(
            LEFT - 8.0,
            height + 4.0,
            r#"text-anchor="end""#,
            label,
        ));
    }
    for (value, label) in &panel.x.ticks {
        parts.push(text(x(*value), BOTTOM + 18.0, CENTRED, label));
    }
    // Ours goes under the thinner lines, which would otherwise vanish where they agree.
    for Curve { label, points } in &panel.curves {
        let points = points.iter().map(|point| (x(point.0), y(point.1)));
        parts.push(line(points, &stroke(label)));
    }
    parts
}

fn legend(panels: &[Panel], width: f64) -> Vec<String> {
    let mut labels: Vec<&str> = Vec::new();
    for curve in panels.iter().rev().flat_map(|panel| &panel.curves) {
        if !labels.contains(&curve.label) {
            labels.push(curve.label);
        }
    }
    let room = |label: &str| 50.0 + 6.5 * label.len() as f64;
    let mut left: f64 = (width - labels.iter().copied().map(room).sum::<f64>()) / 2.0 + 10.0;
    let mut parts: Vec<String> = Vec::new();
    for label in labels {
        let sample = [left, left + 24.0].map(|x| (x, HEIGHT - 34.0));
        parts.push(line(sample, &stroke(label)));
        parts.push(text(left + 30.0, HEIGHT - 30.0, "", label));
        left += room(label);
    }
    parts
}

fn svg(panels: &[Panel], caption: &str) -> String {
    // The legend needs more room than one panel has.
    let width: f64 = PANEL_WIDTH * (panels.len() as f64).max(1.4);
    let margin: f64 = (width - PANEL_WIDTH * panels.len() as f64) / 2.0;
    let mut parts: Vec<String> = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (index, one) in panels.iter().enumerate() {
        parts.push(format!(
            r#"<g transform="translate({})">"#,
            margin + PANEL_WIDTH * index as f64
        ));
        parts.extend(panel(one));
        parts.push("</g>".into());
    }
    parts.extend(legend(panels, width));
    let grey: &str = r##"text-anchor="middle" fill="#555555""##;
    parts.push(text(width / 2.0, HEIGHT - 8.0, grey, caption));
    parts.join("\n") + "\n</svg>\n"
}

/// Writes `panels` to `file` in the target folder.
pub fn save(file: &str, panels: &[Panel], caption: &str) {
    let path: String = format!("{}/{file}", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, svg(panels, caption)).expect("a writable target folder");
    eprintln!("The plot is in {path}");
}

//! Draws time against live allocations as SVG, both on logarithmic axes.

pub struct Curve {
    pub label: &'static str,
    /// Live allocations and nanoseconds.
    pub points: Vec<(f64, f64)>,
}

pub struct Panel {
    pub title: &'static str,
    pub curves: Vec<Curve>,
}

const PANEL_WIDTH: f64 = 440.0;
const HEIGHT: f64 = 400.0;
const LIVE_TICKS: [&str; 4] = ["1,000", "10,000", "100,000", "1,000,000"];
const TIME_TICKS: [&str; 6] = ["1 ns", "10 ns", "100 ns", "1 µs", "10 µs", "100 µs"];

fn x(live: f64) -> f64 {
    62.0 + (live.log10() - 3.0) * 108.0
}

fn y(nanoseconds: f64) -> f64 {
    305.0 - nanoseconds.log10() * 52.0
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
        "segpool" => ("#0072b2", 3.5, "none"),
        "Boost" => ("#d55e00", 3.5, "none"),
        "mimalloc" => ("#009e73", 1.5, "none"),
        "jemalloc" => ("#cc79a7", 1.5, "none"),
        "glibc" => ("#555555", 1.5, "none"),
        "rlsf" => ("#e69f00", 1.5, "none"),
        _ => ("#0072b2", 1.5, "5 3"),
    };
    format!(r#"stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}""#)
}

fn panel(Panel { title, curves }: &Panel) -> Vec<String> {
    const CENTRED: &str = r#"text-anchor="middle""#;
    let middle: f64 = (x(1e3) + x(1e6)) / 2.0;
    let mut parts: Vec<String> = vec![
        text(
            middle,
            25.0,
            r#"text-anchor="middle" font-weight="bold""#,
            title,
        ),
        text(middle, y(1.0) + 38.0, CENTRED, "live allocations"),
    ];
    for (power, tick) in (0..).zip(TIME_TICKS) {
        let height: f64 = y(10f64.powi(power));
        parts.push(line(
            [(x(1e3), height), (x(1e6), height)],
            r##"stroke="#dddddd""##,
        ));
        parts.push(text(
            x(1e3) - 8.0,
            height + 4.0,
            r#"text-anchor="end""#,
            tick,
        ));
    }
    parts.extend(
        (3..)
            .zip(LIVE_TICKS)
            .map(|(power, tick)| text(x(10f64.powi(power)), y(1.0) + 18.0, CENTRED, tick)),
    );
    // Backwards, so that ours is on top.
    parts.extend(curves.iter().rev().map(|curve| {
        line(
            curve.points.iter().map(|&(live, time)| (x(live), y(time))),
            &stroke(curve.label),
        )
    }));
    parts
}

pub fn svg(panels: &[Panel]) -> String {
    let width: f64 = PANEL_WIDTH * panels.len() as f64;
    let mut parts: Vec<String> = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (index, one) in panels.iter().enumerate() {
        parts.push(format!(
            r#"<g transform="translate({})">"#,
            PANEL_WIDTH * index as f64
        ));
        parts.extend(panel(one));
        parts.push("</g>".into());
    }
    let mut left: f64 = 45.0;
    for Curve { label, .. } in &panels[0].curves {
        parts.push(line(
            [(left, HEIGHT - 34.0), (left + 24.0, HEIGHT - 34.0)],
            &stroke(label),
        ));
        parts.push(text(left + 30.0, HEIGHT - 30.0, "", label));
        left += 56.0 + 7.0 * label.len() as f64;
    }
    parts.push(text(
        width / 2.0,
        HEIGHT - 8.0,
        r##"text-anchor="middle" fill="#555555""##,
        "Time to allocate and free; lower is better. Only segpool and Boost keep address order.",
    ));
    parts.join("\n") + "\n</svg>\n"
}

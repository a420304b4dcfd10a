//! Figures and tables in Markdown.

/// `value` to about three figures.
pub fn figure(value: f64) -> String {
    let decimals: usize = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

/// `value` to about two figures, and none after the first decimal.
pub fn rough(value: f64) -> String {
    let decimals: usize = usize::from((0.05..9.95).contains(&value));
    format!("{value:.decimals$}")
}

pub fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}

/// In nanoseconds with no unit, unless it is long.
pub fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        1e6.. => format!("{} ms", figure(nanoseconds / 1e6)),
        _ => figure(nanoseconds),
    }
}

/// `ours` over `theirs`, as a fraction once decimals would hide it.
pub fn ratio(ours: f64, theirs: f64) -> String {
    match ours / theirs {
        ratio if !ratio.is_normal() => "–".into(),
        ratio if ratio < 0.1 => format!("1/{:.0}", 1.0 / ratio),
        ratio => figure(ratio),
    }
}

/// Starts a table with a column of text and then `columns` of figures.
pub fn print_heading(section: &str, first: &str, columns: &[impl AsRef<str>]) {
    println!("\n### {section}\n");
    print_line(first, columns);
    println!("|---|{}", "--:|".repeat(columns.len()));
}

pub fn print_line(title: &str, cells: &[impl AsRef<str>]) {
    let cells: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
    println!("| {title} | {} |", cells.join(" | "));
}

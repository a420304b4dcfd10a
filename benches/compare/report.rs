//! Figures and tables in Markdown.

/// What a table calls `contestant`.
pub fn name(contestant: &str) -> &str {
    match contestant.split_once('/') {
        Some(("Pool", chunk)) if chunk.parse::<usize>().is_ok() => "ordered_malloc_n",
        Some((name, _)) => name,
        None => contestant,
    }
}

/// `value` to about three figures.
pub fn figure(value: f64) -> String {
    let decimals: usize = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

/// `ours` over `theirs`, as a fraction once decimals would hide it.
pub fn ratio(ours: f64, theirs: f64) -> String {
    match ours / theirs {
        ratio if !ratio.is_normal() => "–".into(),
        ratio if ratio < 1e-4 => "< 1/10000".into(),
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

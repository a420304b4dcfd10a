//! Times segpool and its peers on the same seeded work, and prints Markdown.
//!
//! ```text
//! cargo bench --features allocator-api2
//! cargo bench -- Runs trace          only the sections and rows with one of these words
//! cargo bench -- --without=boost     leave out boost, glibc, mimalloc or jemalloc
//! ```
//!
//! Each contestant runs in a process of its own. They take turns, so drift hits all alike.

mod growth;
mod measure;
mod memory;
mod peers;
mod plot;
#[path = "../../examples/support/random.rs"]
mod random;
mod report;
mod rows;
mod slowest;
#[path = "../../examples/replay/trace.rs"]
mod trace;
mod work;
mod worker;

use measure::Score;
use peers::Programs;
use rows::Row;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, contestant, shape] = &arguments[..] {
        if flag == "--worker" {
            return worker::serve(contestant, shape);
        }
    }
    // `cargo test --benches` runs this too, unoptimised and without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let words: Vec<&String> = arguments
        .iter()
        .filter(|word| !word.starts_with("--"))
        .collect();
    let wanted = |title: &str| words.is_empty() || words.iter().any(|word| title.contains(*word));

    let without: Vec<&str> = arguments
        .iter()
        .filter_map(|word| word.strip_prefix("--without="))
        .collect();

    let programs: Programs = Programs::build(&without);
    for (section, rows) in rows::sections() {
        let rows: Vec<Row> = rows
            .into_iter()
            .filter(|row| wanted(&format!("{section}: {}", row.title)))
            .collect();
        if !rows.is_empty() {
            report::print_heading(section);
        }
        for row in rows {
            let scores: Vec<Score> = measure::row(&row, &programs);
            report::print_row(&row, &scores);
        }
    }
    if wanted("Growth") {
        growth::report(&programs);
    }
    if wanted("Memory on the traces") {
        memory::report(&programs);
    }
    if wanted("Slowest call") {
        slowest::report();
    }
}

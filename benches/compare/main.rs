//! Measures segpool and its peers on the same seeded work, and prints Markdown.
//!
//! ```text
//! cargo bench --features allocator-api2,tokio
//! cargo bench --bench compare -- --quick "Plain runs" syn    one launch of the rows so named
//! cargo bench --bench compare -- --against=d9e9299           today's times over that revision's
//! cargo bench --bench compare -- --help
//! ```
//!
//! Each contestant runs in a process of its own. They take turns, so drift hits all alike.
//!
//! `--against` builds this same program on the earlier library.

mod fixed_heap;
mod growth;
mod handle_rows;
mod held;
mod limits;
mod measure;
mod options;
mod plot;
mod process;
#[path = "../../examples/support/random.rs"]
mod random;
mod ranges;
mod recipes;
mod report;
mod resident;
mod revision;
mod rows;
mod slowest;
mod speed;
mod stalls;
mod texts;
#[path = "../../examples/replay/trace.rs"]
mod trace;
mod turns;
mod work;
mod worker;
mod workers;

use options::Options;
use rows::Section;
use workers::Workers;

fn selected(mut sections: Vec<Section>, options: &Options) -> Vec<Section> {
    sections.retain_mut(|section| {
        let mut rows = std::mem::take(&mut section.rows);
        rows.retain(|row| options.select(&section.name_of(row)));
        section.rows = rows;
        !section.rows.is_empty()
    });
    sections
}

/// The tables that are not made of timed rows.
fn report_other_tables(options: &Options, workers: &Workers) {
    if options.select("Ranges") {
        ranges::report();
    }
    if options.select("Fixed heap") {
        fixed_heap::report();
    }
    resident::report(options, workers);
    if options.select(held::SECTION) {
        held::report(workers);
    }
    limits::report_held(options, workers);
    limits::report_filling(options, workers);
    slowest::report(options);
    stalls::report(options);
}

fn report(options: &Options) {
    let workers: Workers = Workers::new(options);
    let sections: Vec<Section> = rows::sections();
    if let Some(revision) = &options.against {
        let sections = sections.into_iter().chain([growth::section()]).collect();
        revision::report_rows(revision, &selected(sections, options), &workers);
        return revision::report_other_tables(revision, options, &workers);
    }
    if !options.other_tables {
        for section in &selected(sections, options) {
            speed::report(section, &workers);
        }
        growth::report(options, &workers);
    }
    report_other_tables(options, &workers);
}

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
    let options: Options = Options::parse();
    report(&options);
    if !options.matched_a_row() && !options.other_tables {
        eprintln!("No row has such a name; --list prints them.");
        std::process::exit(2);
    }
}

//! Measures segpool and its peers on the same seeded work, and prints the tables of `docs/performance.md`.
//!
//! ```text
//! cargo bench --features allocator-api2,tokio
//! cargo bench --bench compare -- --quick "Raw runs" cache    one launch of the rows so named
//! cargo bench --bench compare -- --against=REVISION          today's times over that revision's
//! ```
//!
//! Each contestant runs in a process of its own. They take turns, so drift hits all alike.
//!
//! `--against` builds this same program on the earlier library.

mod filling;
mod json;
mod measure;
mod options;
mod plots;
mod process;
#[path = "../../examples/support/random.rs"]
mod random;
mod recipes;
mod report;
mod resident;
mod revision;
mod rows;
mod slowest;
mod speed;
#[path = "../../examples/replay/trace.rs"]
mod trace;
mod work;
mod worker;
mod workers;

use options::Options;
use rows::Section;
use speed::Table;
use workers::Workers;

fn selected(options: &Options) -> Vec<Section> {
    let mut sections: Vec<Section> = rows::sections();
    sections.retain_mut(|section| {
        let mut rows = std::mem::take(&mut section.rows);
        rows.retain(|row| options.select(&section.name_of(row)));
        section.rows = rows;
        !section.rows.is_empty()
    });
    sections
}

fn report(options: &Options) {
    let (sections, workers) = (selected(options), Workers::new(options.launches));
    if let Some(revision) = &options.against {
        return revision::report(revision, &sections, &workers);
    }
    let tables = sections
        .iter()
        .map(|section| speed::report(section, &workers));
    plots::fullness::draw(&tables.collect::<Vec<Table>>());
    plots::kept_frames::report(options, &workers);
    plots::growth::draw(options, &workers);
    filling::report(options);
    resident::report(options, &workers);
    slowest::report(options);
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
    if !options.matched_a_row() {
        eprintln!("No row has such a name; --list prints them.");
        std::process::exit(2);
    }
}

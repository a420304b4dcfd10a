//! What is timed, and against whom. Each section is a table of `docs/performance.md`.

pub mod budgets;
mod handles;
pub mod pools;
mod singleton;

use crate::work::Work;

/// Stands in a row for a column that it leaves empty.
pub const NOBODY: &str = "";

pub struct Section {
    pub title: &'static str,
    /// Ours come first. With peers after them, a last column has the first over the quickest peer.
    pub columns: &'static [&'static str],
    pub shows_faults: bool,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub title: String,
    pub work: Box<dyn Fn() -> Work>,
    /// Who fills each column, named as `workers` describes.
    pub contestants: Vec<&'static str>,
}

impl Section {
    pub fn new(title: &'static str, columns: &'static [&'static str], rows: Vec<Row>) -> Self {
        Self {
            title,
            columns,
            shows_faults: false,
            rows,
        }
    }

    pub fn name_of(&self, row: &Row) -> String {
        format!("{}: {}", self.title, row.title)
    }
}

impl Row {
    pub fn new(
        title: impl Into<String>,
        work: impl Fn() -> Work + 'static,
        contestants: &[&'static str],
    ) -> Self {
        Self {
            title: title.into(),
            work: Box::new(work),
            contestants: contestants.into(),
        }
    }
}

pub fn sections() -> Vec<Section> {
    if !cfg!(all(feature = "allocator-api2", feature = "tokio")) {
        eprintln!("Some contestants are left out; add --features allocator-api2,tokio");
    }
    let mut sections: Vec<Section> = budgets::sections();
    sections.push(singleton::section());
    sections.extend(pools::sections());
    sections
}

/// `contestant`, if this build has the feature that it needs.
fn only_with(has_feature: bool, contestant: &'static str) -> &'static str {
    if has_feature { contestant } else { NOBODY }
}

//! The command line.

use std::cell::Cell;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::recipes::LIBRARIES;

pub struct Options {
    words: Vec<String>,
    exact: bool,
    pub list: bool,
    matched: Cell<bool>,
    /// How often each contestant starts afresh, since memory layout differs each time.
    pub launches: usize,
    pub without: Vec<String>,
    pub against: Option<String>,
    pub build: bool,
    /// Whether this is one side of `--against`, asked for the tables that are not timed rows.
    pub other_tables: bool,
}

fn command() -> Command {
    let switch = |name, help| {
        Arg::new(name)
            .long(name)
            .action(ArgAction::SetTrue)
            .help(help)
    };
    let option = |name, value, help| Arg::new(name).long(name).value_name(value).help(help);
    Command::new("compare")
        .bin_name("cargo bench --bench compare --")
        .about("Measures segpool beside its peers, and prints Markdown")
        .args([
            Arg::new("WORD")
                .num_args(1..)
                .action(ArgAction::Append)
                .help("Measure only the rows whose names contain one of these"),
            switch("exact", "A word must be a row's whole name"),
            switch("list", "Print the rows' names and measure nothing"),
            switch("quick", "Launch each contestant once, not five times"),
            option(
                "without",
                "NAME",
                "Leave out the contestants whose names start so",
            )
            .action(ArgAction::Append),
            option(
                "against",
                "REVISION",
                "Compare with this git revision, not the peers",
            ),
            switch("no-build", "Use the other workers as they were last built"),
            switch("other-tables", "--against passes this to each side").hide(true),
            switch("bench", "Cargo adds this").hide(true),
        ])
}

impl Options {
    /// Reads the arguments, or ends the program with the help or an error.
    pub fn parse() -> Self {
        let matches: ArgMatches = command().get_matches();
        let all = |name| {
            matches
                .get_many(name)
                .into_iter()
                .flatten()
                .cloned()
                .collect()
        };
        Self {
            words: all("WORD"),
            exact: matches.get_flag("exact"),
            list: matches.get_flag("list"),
            matched: Cell::new(false),
            launches: if matches.get_flag("quick") { 1 } else { 5 },
            without: all("without"),
            against: matches.get_one("against").cloned(),
            build: !matches.get_flag("no-build"),
            other_tables: matches.get_flag("other-tables"),
        }
    }

    /// Whether to measure the row called `name`. Under `--list` it prints the name instead.
    pub fn select(&self, name: &str) -> bool {
        let matches = |word: &String| name == word || !self.exact && name.contains(word);
        let wanted: bool = self.words.is_empty() || self.words.iter().any(matches);
        self.matched.set(self.matched.get() || wanted);
        if wanted && self.list {
            println!("{name}");
        }
        wanted && !self.list
    }

    /// The arguments with which another build of this program measures the same other tables.
    pub fn for_other_tables(&self) -> Vec<String> {
        let switches = [
            ("--bench", true),
            ("--other-tables", true),
            ("--exact", self.exact),
            ("--list", self.list),
            ("--quick", self.launches == 1),
            ("--no-build", !self.build),
        ];
        let set = switches.into_iter().filter(|&(_, on)| on);
        let mut arguments: Vec<String> = set.map(|(name, _)| name.into()).collect();
        arguments.extend(LIBRARIES.map(|peer| format!("--without={peer}")));
        arguments.push("--".into());
        [arguments, self.words.clone()].concat()
    }

    pub fn note_a_match(&self) {
        self.matched.set(true);
    }

    pub fn matched_a_row(&self) -> bool {
        self.matched.get()
    }
}

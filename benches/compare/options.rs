//! The command line.

use std::cell::Cell;

use clap::{Arg, ArgAction, ArgMatches, Command};

pub struct Options {
    words: Vec<String>,
    list: bool,
    matched: Cell<bool>,
    /// How often each contestant starts afresh, since memory layout differs each time.
    pub launches: usize,
    pub against: Option<String>,
}

fn command() -> Command {
    let switch = |name, help| {
        Arg::new(name)
            .long(name)
            .action(ArgAction::SetTrue)
            .help(help)
    };
    Command::new("compare")
        .bin_name("cargo bench --bench compare --")
        .about("Measures segpool beside its peers, and prints Markdown")
        .args([
            Arg::new("WORD")
                .num_args(1..)
                .action(ArgAction::Append)
                .help("Measure only the rows whose names contain one of these"),
            switch("list", "Print the rows' names and measure nothing"),
            switch("quick", "Launch each contestant once, not five times"),
            Arg::new("against")
                .long("against")
                .value_name("REVISION")
                .help("Compare the timed rows with this git revision, not the peers"),
            switch("bench", "Cargo adds this").hide(true),
        ])
}

impl Options {
    /// Reads the arguments, or ends the program with the help or an error.
    pub fn parse() -> Self {
        let matches: ArgMatches = command().get_matches();
        let words = matches.get_many("WORD").into_iter().flatten();
        Self {
            words: words.cloned().collect(),
            list: matches.get_flag("list"),
            matched: Cell::new(false),
            launches: if matches.get_flag("quick") { 1 } else { 5 },
            against: matches.get_one("against").cloned(),
        }
    }

    /// Whether to measure the row called `name`. Under `--list` it prints the name instead.
    pub fn select(&self, name: &str) -> bool {
        let matches = |word: &String| name.contains(word);
        let wanted: bool = self.words.is_empty() || self.words.iter().any(matches);
        self.matched.set(self.matched.get() || wanted);
        if wanted && self.list {
            println!("{name}");
        }
        wanted && !self.list
    }

    pub fn matched_a_row(&self) -> bool {
        self.matched.get()
    }
}

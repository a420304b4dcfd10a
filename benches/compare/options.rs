//! The command line.

use argh::FromArgs;

/// Measures segpool beside its peers, and prints Markdown.
#[derive(FromArgs)]
pub struct Options {
    /// measure only the rows whose names contain one of these
    #[argh(positional)]
    words: Vec<String>,
    /// a word must be a row's whole name
    #[argh(switch)]
    exact: bool,
    /// print the rows' names and measure nothing
    #[argh(switch)]
    list: bool,
    /// one launch of each contestant instead of five, for tuning
    #[argh(switch)]
    quick: bool,
    /// leave out the contestants whose names start with this, such as boost
    #[argh(option)]
    pub without: Vec<String>,
    /// time segpool against this git revision of itself, instead of the peers
    #[argh(option)]
    pub against: Option<String>,
    /// use the peers' and the global allocators' workers as they were last built
    #[argh(switch)]
    pub no_build: bool,
}

impl Options {
    /// Reads `arguments`, or ends the program with the help or an error.
    pub fn parse(arguments: &[String]) -> Self {
        // Cargo adds `--bench`, and argh does not split `--option=value`.
        let words: Vec<&str> = arguments
            .iter()
            .filter(|word| *word != "--bench")
            .flat_map(|word| word.splitn(2, '='))
            .collect();
        Self::from_args(&["cargo bench --"], &words).unwrap_or_else(|exit| {
            eprintln!("{}", exit.output);
            std::process::exit(exit.status.is_err().into())
        })
    }

    /// Whether to measure the row called `name`. Under `--list` it prints the name instead.
    pub fn select(&self, name: &str) -> bool {
        let matches = |word: &String| name == word || !self.exact && name.contains(word);
        let wanted: bool = self.words.is_empty() || self.words.iter().any(matches);
        if wanted && self.list {
            println!("{name}");
        }
        wanted && !self.list
    }

    /// How often each contestant starts afresh, since memory layout differs each time.
    pub fn launches(&self) -> usize {
        if self.quick { 1 } else { 5 }
    }
}

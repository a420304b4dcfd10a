//! Finds the program that serves a contestant, building it on first use.
//!
//! In a contestant's name, what follows a `/` picks a set-up and is not shown. `/global` makes it
//! the global allocator, and a leading `REVISION@` takes it from that git revision.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use crate::options::Options;
use crate::recipes::{LIBRARIES, Recipe};

pub struct Workers<'a> {
    pub launches: usize,
    options: &'a Options,
    /// `None` for a worker that did not build.
    built: RefCell<HashMap<Recipe, Option<PathBuf>>>,
}

/// `None` for a contestant that this program serves itself.
fn recipe(contestant: &str) -> Option<Recipe> {
    if let Some((revision, _)) = contestant.rsplit_once('@') {
        return Some(Recipe::Revision(revision.into()));
    }
    let library: Option<&str> = LIBRARIES
        .into_iter()
        .find(|library| contestant.starts_with(library));
    match library {
        _ if contestant.ends_with("/global") => Some(Recipe::Global(library.unwrap_or("segpool"))),
        _ if contestant == "__pool_alloc" => Some(Recipe::Cpp("glibc")),
        _ => library.map(Recipe::Cpp),
    }
}

impl<'a> Workers<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            launches: options.launches,
            options,
            built: RefCell::default(),
        }
    }

    /// The command that starts `contestant`, unless it is left out or did not build.
    pub fn command(&self, contestant: &str) -> Option<Command> {
        let without = &self.options.without;
        if without.iter().any(|start| contestant.starts_with(start)) {
            return None;
        }
        let program: PathBuf = match recipe(contestant) {
            None => std::env::current_exe().expect("this program"),
            Some(recipe) => (self.built.borrow_mut().entry(recipe))
                .or_insert_with_key(|recipe| recipe.program(self.options.build))
                .clone()?,
        };
        let mut command: Command = Command::new(program);
        command.arg("--worker").args(contestant.rsplit('@').next());
        Some(command)
    }
}

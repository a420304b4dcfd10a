//! Finds the program that serves a contestant, building it on first use.
//!
//! In a contestant's name, what follows a `/` picks a set-up. `/global` makes it
//! the global allocator, and a leading `REVISION@` takes it from that git revision.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use crate::recipes::{LIBRARIES, Recipe};
use crate::rows::NOBODY;

/// The peers that this program serves itself.
const CRATES: [&str; 7] = [
    "Box",
    "Semaphore",
    "System",
    "offset-allocator",
    "rlsf",
    "shared_arena",
    "slab",
];

pub struct Workers {
    pub launches: usize,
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
        _ => library.map(Recipe::Cpp),
    }
}

pub fn is_peer(contestant: &str) -> bool {
    (LIBRARIES.iter().chain(&CRATES)).any(|peer| contestant.starts_with(peer))
}

impl Workers {
    pub fn new(launches: usize) -> Self {
        Self {
            launches,
            built: RefCell::default(),
        }
    }

    /// The command that starts `contestant`, unless it is left out or did not build.
    pub fn command(&self, contestant: &str) -> Option<Command> {
        if contestant == NOBODY {
            return None;
        }
        let program: PathBuf = match recipe(contestant) {
            None => std::env::current_exe().expect("this program"),
            Some(recipe) => (self.built.borrow_mut().entry(recipe))
                .or_insert_with_key(Recipe::program)
                .clone()?,
        };
        let mut command: Command = Command::new(program);
        command.arg("--worker").args(contestant.rsplit('@').next());
        Some(command)
    }
}

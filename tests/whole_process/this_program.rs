//! Starting the test program again. `tests/suite` shares this file.

use std::process::Command;

/// This program under `wrapper`, and under the emulator that CI names, which a child does not inherit.
pub fn this_program(wrapper: &[&str]) -> Command {
    let emulator = std::env::var("SEGPOOL_EMULATOR").unwrap_or_default();
    let program = std::env::current_exe().unwrap();
    let mut words = (emulator.split_whitespace())
        .chain(wrapper.iter().copied())
        .chain([program.to_str().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

//! From a command of the config to the program that runs it.

use std::path::Path;
use std::process;

use crate::plan::Command;

/// A command ready to start in `dir`.
pub fn prepared(command: &Command, dir: &Path) -> process::Command {
    let words: Vec<&str> = match command {
        Command::Shell(line) if command.has_pipeline() => {
            vec!["bash", "-c", include_str!("pipelines.sh"), "sh", line]
        }
        Command::Shell(line) => vec!["sh", "-c", line],
        Command::Argv(words) => words.iter().map(String::as_str).collect(),
    };
    let mut words = words.into_iter();
    let program = words.next().unwrap_or_default();
    // Whether a relative program is found from the old folder or the new one is otherwise unspecified.
    let in_dir = program
        .contains('/')
        .then(|| std::path::absolute(dir.join(program)).ok())
        .flatten();
    let mut child = process::Command::new(in_dir.unwrap_or_else(|| program.into()));
    child.args(words).current_dir(dir);
    child
}

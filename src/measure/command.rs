//! Benchmarks that are programs.

use std::io::ErrorKind;
use std::path::Path;
use std::process;
use std::time::Duration;

use super::Failure;
use super::capture::{Spool, read_result, scratch_folder};
use super::process::Launcher;
use crate::formats;
use crate::model::{Better, Command, MetricId, Output, Readings, Unit};

/// One process run of a command.
pub fn measure(
    command: &Command,
    output: &Output,
    timeout: Duration,
    dir: &Path,
    launcher: &Launcher,
) -> Result<Readings, Failure> {
    // A fresh folder each time, so that an old result can never be taken for a new one.
    let scratch = scratch_folder()?;
    let file = scratch.path().join("results.json");
    let reads_stdout = !command.names_output() && !matches!(output, Output::Wall);
    let mut spool = reads_stdout.then(Spool::new).transpose()?;
    let child = prepared(command, dir, &file.to_string_lossy());
    let finished = launcher.run(child, timeout, spool.as_mut())?.success("it")?;

    let written = || {
        spool.map_or_else(|| read_result(&file), Spool::into_bytes).map_err(|error| match error.kind() {
            ErrorKind::NotFound => finished.failure("it exited with code 0, but wrote nothing to {output}"),
            _ => finished.failure(&format!("its output cannot be read: {error}")),
        })
    };
    match output {
        Output::Wall => {
            let reading = formats::reading(&[finished.took.as_secs_f64()], &Unit::seconds(), Better::Lower);
            Ok([(MetricId::new("", "time"), reading)].into_iter().collect())
        }
        Output::Patterns(patterns) => {
            Ok(formats::patterns::read(&String::from_utf8_lossy(&written()?), patterns))
        }
        Output::Results(format) => match formats::read(&written()?, *format) {
            Ok(results) => Ok(results.readings),
            Err(error) => Err(finished.failure(&format!("its output cannot be read: {error}"))),
        },
    }
}

/// A command ready to start in `dir`, with `output` in place of `{output}`.
pub fn prepared(command: &Command, dir: &Path, output: &str) -> process::Command {
    let words: Vec<&str> = match command {
        Command::Shell(line) => vec!["sh", "-c", line],
        Command::Argv(words) => words.iter().map(String::as_str).collect(),
    };
    let mut words = words.into_iter().map(|word| word.replace(Command::OUTPUT, output));
    let program = words.next().unwrap_or_default();
    // Whether a relative program is found from the old folder or the new one is otherwise unspecified.
    let in_dir = program.contains('/').then(|| std::path::absolute(dir.join(&program)).ok()).flatten();
    let mut child = process::Command::new(in_dir.unwrap_or_else(|| program.into()));
    child.args(words).current_dir(dir);
    child
}

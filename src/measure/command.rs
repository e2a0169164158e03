//! Benchmarks that are programs.

use std::fmt::Display;
use std::path::Path;
use std::process;
use std::time::Duration;

use super::capture::{Spool, read_result, scratch_folder};
use super::process::Launcher;
use super::{Failure, files};
use crate::formats::{self, Results, Surroundings};
use crate::model::{Better, Command, Format, MetricId, Output, Unit, text};

/// One process run of a command.
pub fn measure(
    command: &Command,
    output: &Output,
    timeout: Duration,
    dir: &Path,
    launcher: &Launcher,
) -> Result<Results, Failure> {
    // A fresh folder each time, so that an old result can never be taken for a new one.
    let scratch = scratch_folder()?;
    let file = scratch.path().join("results.json");
    let mut child = prepared(command, dir, &file.to_string_lossy());
    let is_criterion = matches!(output, Output::Results(reader) if reader.format == Some(Format::Criterion));
    if is_criterion {
        child.env("CRITERION_HOME", &file);
    }
    let reads_stdout = !command.names_output() && !matches!(output, Output::Wall);
    let mut spool = reads_stdout.then(Spool::new).transpose()?;
    let finished = launcher.run(child, timeout, spool.as_mut())?.success("it")?;

    let spool = spool.filter(|_| !(is_criterion && file.is_dir()));
    if spool.is_none() && !file.exists() && !matches!(output, Output::Wall) {
        return Err(finished.failure("it exited with code 0, but wrote nothing to {output}"));
    }
    let unreadable = |cause: &dyn Display| finished.failure(&format!("its output cannot be read: {cause}"));
    let readings = match (output, spool) {
        (Output::Wall, _) => {
            let reading = formats::reading(&[finished.took.as_secs_f64()], &Unit::seconds(), Better::Lower);
            [(MetricId::new("", "time"), reading)].into_iter().collect()
        }
        (Output::Patterns(patterns), spool) => {
            let bytes = spool
                .map_or_else(|| read_result(&file), Spool::into_bytes)
                .map_err(|error| unreadable(&error))?;
            formats::patterns::read(&text::decode_log(&bytes), patterns)
        }
        (Output::Results(reader), None) => {
            return files::read(&file, reader, None).map_err(|cause| unreadable(&cause));
        }
        (Output::Results(reader), Some(spool)) => {
            let bytes = spool.into_bytes().map_err(|error| unreadable(&error))?;
            return formats::read(&bytes, reader, Surroundings::NONE).map_err(|error| unreadable(&error));
        }
    };
    Ok(Results { readings, ..Results::default() })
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

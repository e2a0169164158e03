//! The command line: a file for each subcommand, which parses, calls, prints and exits.

mod actions;
mod bisect;
#[cfg(feature = "github")]
mod bot;
mod build;
mod check;
mod choices;
mod compare;
mod completions;
mod console;
mod device;
mod diff;
mod exit;
mod fetch_base;
mod flags;
#[cfg(feature = "history")]
mod history;
mod import;
mod init;
mod inputs;
mod location;
mod loss;
mod matrix;
mod merge;
mod output;
#[cfg(feature = "github")]
mod publish;
mod reading;
mod rebaseline;
#[cfg(feature = "github")]
mod repository;
mod schema;
mod unlock;
#[cfg(feature = "history")]
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::measure::{watchdog, worker};
use crate::session::{Error, signals};
use exit::Exit;

/// A CI performance gate for GPU code
#[derive(Parser)]
#[command(name = "perf-gate", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure, compare with the baselines, and exit by the verdict
    Check(Box<check::Args>),
    /// Measure, and write this subtype's baselines
    Rebaseline(rebaseline::Args),
    /// Show each GPU's subtype, clocks and other users; change nothing
    Device(device::Args),
    /// Write a starter config
    Init(init::Args),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Compare two result files or saved reports; informs, and needs no config
    Compare(compare::Args),
    /// Compare the kernels of two CUDA binaries; informs, and needs no GPU or toolkit
    Diff(diff::Args),
    /// Show each metric's trend, with its steps and drift; add, share and export recorded runs
    #[cfg(feature = "history")]
    History(history::Args),
    /// Find the commit that made a benchmark slower
    Bisect(bisect::Args),
    /// Compare tonight's commit with the last one examined, and name the culprit of each slowdown
    #[cfg(feature = "history")]
    Watch(Box<watch::Args>),
    /// Turn TensorRT-LLM's CSV of baselines into YAML baselines
    Import(import::Args),
    /// Run the benchmarks' build steps, and nothing else
    Build(build::Args),
    /// Write the job matrix of the config's stages
    Matrix(matrix::Args),
    /// Give one verdict for the reports of shards, stages and subtypes
    Merge(merge::Args),
    /// Keep a pull request's comment and the commit status up to date
    #[cfg(feature = "github")]
    Publish(publish::Args),
    /// Answer a GitHub event: a command in a comment, or a new commit
    #[cfg(feature = "github")]
    Bot(bot::Args),
    /// Undo a clock lock left by a killed perf-gate
    Unlock,
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    #[command(hide = true)]
    FetchBase,
    #[command(name = worker::SUBCOMMAND, hide = true)]
    KernelWorker { job: PathBuf, reply: PathBuf },
    #[command(name = watchdog::SUBCOMMAND, hide = true)]
    Watchdog { owner: String },
}

/// Runs the subcommand that the arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| console::exit_with(&error));
    console::install();
    signals::survive_file_size_limit();
    let result = match cli.command {
        Command::Check(args) => check::run(&args),
        Command::Rebaseline(args) => rebaseline::run(&args),
        Command::Device(args) => device::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Schema => schema::run(),
        Command::Compare(args) => compare::run(&args),
        Command::Diff(args) => diff::run(&args),
        #[cfg(feature = "history")]
        Command::History(args) => history::run(&args),
        Command::Bisect(args) => bisect::run(&args),
        #[cfg(feature = "history")]
        Command::Watch(args) => watch::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Matrix(args) => matrix::run(&args),
        Command::Merge(args) => merge::run(&args),
        #[cfg(feature = "github")]
        Command::Publish(args) => publish::run(&args),
        #[cfg(feature = "github")]
        Command::Bot(args) => bot::run(&args),
        Command::Unlock => unlock::run(),
        Command::Completions(args) => completions::run(&args, &Cli::command()),
        Command::FetchBase => Ok(fetch_base::run()),
        Command::Watchdog { owner } => {
            crate::measure::serve_watchdog(&owner);
            Ok(Exit::Success)
        }
        Command::KernelWorker { job, reply } => worker::serve(&job, &reply)
            .map(|()| Exit::Success)
            .map_err(|error| Error::Usage(error.to_string())),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        log::error!("{error}");
        Exit::from(&error)
    }))
}

/// A flag as it was given: once before each of its values.
fn flag(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    values
        .into_iter()
        .flat_map(|value| [name.into(), value.to_string()])
        .collect()
}

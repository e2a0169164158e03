//! The flags that the commands which measure share.

use std::path::PathBuf;
use std::time::Duration;

use super::reading::ReadingArgs;
use super::{console, flag};
use crate::config::ad_hoc;
use crate::model::{ClockMode, Shard, Subtype};
use crate::session::{Error, Options};

/// What to run, and on what.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct MeasuringArgs {
    /// The config [default: perf-gate.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The folder of baselines [default: baselines, beside the config]
    #[arg(long, value_name = "DIR")]
    pub baselines: Option<PathBuf>,
    /// Only benchmarks whose config name or id matches; may be repeated
    #[arg(long, value_name = "GLOB", allow_hyphen_values = true)]
    pub filter: Vec<String>,
    /// Only benchmarks with this tag; may be repeated
    #[arg(long, value_name = "T")]
    pub tag: Vec<String>,
    /// The GPU to use, among the visible ones or those of a result file [default: the first]
    #[arg(long, value_name = "INDEX|UUID")]
    pub device: Option<String>,
    /// Use this subtype's baselines, whatever the device is
    #[arg(long, value_name = "NAME")]
    pub subtype: Option<Subtype>,
    /// What to do to the GPU's clocks [default: the config's]
    #[arg(long, value_name = "MODE")]
    pub clocks: Option<ClockMode>,
    /// How long to wait for another perf-gate to finish with a GPU
    #[arg(long, value_name = "TIME", env = "PERF_GATE_GPU_WAIT", default_value = "30m", value_parser = humantime::parse_duration)]
    pub gpu_wait: Duration,
    /// How often to look at a GPU during a run
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = humantime::parse_duration, hide = true)]
    pub watch_period: Duration,
    /// Where to keep what each benchmark printed last [default: .perf-gate/logs, beside the config]
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,
    /// Show what builds and benchmarks print, as it comes
    #[arg(long)]
    pub verbose: bool,
    /// A Python timer of the project's own, for a command after `--`; may be repeated
    #[arg(long = "timer", value_name = "MODULE:FUNCTION", requires = "command")]
    pub timers: Vec<String>,
    /// A command to measure in place of the config's benchmarks
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

/// Those, and what else a command takes that is one job of a fleet or reads result files.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub measuring: MeasuringArgs,
    /// Only the benchmarks of this [[stage]]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Only this part of the selection, counted from 1; config entries are dealt out in turn
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Take result files or saved reports, one process run each, and run nothing
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "command")]
    pub results: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

impl From<MeasuringArgs> for Args {
    fn from(measuring: MeasuringArgs) -> Self {
        Self {
            measuring,
            stage: None,
            shard: None,
            results: Vec::new(),
            reading: ReadingArgs::default(),
        }
    }
}

impl Args {
    /// The session's options. This also turns on `--verbose`.
    pub fn options(&self) -> Result<Options, Error> {
        let measuring = self.measuring.clone();
        if measuring.verbose {
            console::be_verbose();
        }
        if self.results.is_empty()
            && measuring.command.is_empty()
            && let Some(flag) = self.reading.as_typed().first()
        {
            return Err(Error::Usage(format!(
                "{flag} is for --results, or for a command after `--`; a [[benchmark]] has a key for it"
            )));
        }
        let reader = self.reading.reader();
        let has_command = !measuring.command.is_empty();
        Ok(Options {
            ad_hoc: has_command
                .then(|| ad_hoc::table(&measuring.command, &reader, &measuring.timers)),
            config: measuring.config,
            baselines: measuring.baselines,
            filters: measuring.filter,
            tags: measuring.tag,
            stage: self.stage.clone(),
            shard: self.shard,
            device: measuring.device,
            subtype: measuring.subtype,
            clocks: measuring.clocks,
            gpu_wait: measuring.gpu_wait,
            watch_period: measuring.watch_period,
            logs: measuring.logs,
            results: self.results.clone(),
            reader,
        })
    }

    /// The flags that say where the config, baselines and figures are.
    pub fn project_flags(&self) -> Vec<String> {
        let shown = |path: &PathBuf| path.display().to_string();
        [
            flag("--config", self.measuring.config.iter().map(shown)),
            flag("--baselines", self.measuring.baselines.iter().map(shown)),
            flag("--subtype", &self.measuring.subtype),
            flag("--clocks", self.measuring.clocks),
            self.reading.as_typed(),
            flag("--timer", &self.measuring.timers),
            flag(
                "--device",
                self.measuring
                    .device
                    .iter()
                    .filter(|_| !self.results.is_empty()),
            ),
            flag("--results", self.results.iter().map(shown)),
        ]
        .concat()
    }

    /// The flags that narrow the selection.
    pub fn selection_flags(&self) -> Vec<String> {
        [
            flag("--filter", &self.measuring.filter),
            flag("--tag", &self.measuring.tag),
            flag("--stage", &self.stage),
            flag("--shard", self.shard),
        ]
        .concat()
    }
}

/// The flag that `check` and `build` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct TrustArgs {
    /// Take thresholds, run limits and stages from this commit, and show what the change edits
    #[arg(long, value_name = "REV")]
    pub thresholds_from: Option<String>,
}

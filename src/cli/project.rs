//! What `check` and `rebaseline` share: their flags, the files that those name, and the way to a run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::console::{self, Round};
use super::exit::Error;
use super::{results, signals};
use crate::device::{self, Device, Permission, Terms};
use crate::gate::Gate;
use crate::measure::{BaseSetup, Rig, Setup};
use crate::model::text::clipped;
use crate::model::{Cancel, ClockMode, Output, Plan, Reader, Run, Selection, Shard, Subtype, Workload};
use crate::{config, store};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The config [default: perf-gate.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder of baselines [default: baselines, beside the config]
    #[arg(long, value_name = "DIR")]
    baselines: Option<PathBuf>,
    /// Only benchmarks whose config name or id matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Only benchmarks with this tag; may be repeated
    #[arg(long, value_name = "T")]
    tag: Vec<String>,
    /// Only the benchmarks of this [[stage]]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Only this part of the selection, counted from 1; config entries are dealt out in turn
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// The GPU to use, among the visible ones or those of a result file [default: the first]
    #[arg(long, value_name = "INDEX|UUID")]
    pub device: Option<String>,
    /// Use this subtype's baselines, whatever the device is
    #[arg(long, value_name = "NAME")]
    pub subtype: Option<Subtype>,
    /// What to do to the GPU's clocks [default: the config's]
    #[arg(long, value_name = "MODE")]
    clocks: Option<ClockMode>,
    /// Take result files or saved reports, one process run each, and run nothing
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub results: Vec<PathBuf>,
    /// How long to wait for another perf-gate to finish with a GPU
    #[arg(long, value_name = "TIME", env = "PERF_GATE_GPU_WAIT", default_value = "30m", value_parser = humantime::parse_duration)]
    gpu_wait: Duration,
    /// How often to look at a GPU during a run
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = humantime::parse_duration, hide = true)]
    watch_period: Duration,
    /// Where to keep what each benchmark printed last [default: .perf-gate/logs, beside the config]
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// Show what builds and benchmarks print, as it comes
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    pub reader: Reader,
}

impl Args {
    /// The flags that say where the config, baselines and figures are.
    pub fn project_flags(&self) -> Vec<String> {
        let shown = |path: &PathBuf| path.display().to_string();
        [
            flag("--config", self.config.iter().map(shown)),
            flag("--baselines", self.baselines.iter().map(shown)),
            flag("--subtype", &self.subtype),
            flag("--clocks", self.clocks),
            self.reading_flags(),
            flag("--device", self.device.iter().filter(|_| !self.results.is_empty())),
            flag("--results", self.results.iter().map(shown)),
        ]
        .concat()
    }

    fn reading_flags(&self) -> Vec<String> {
        let reader = &self.reader;
        [
            flag("--format", reader.format),
            flag("--unit", &reader.unit),
            flag("--better", reader.better),
            flag("--include", &reader.include),
            flag("--exclude", &reader.exclude),
            flag("--rename", reader.rename.iter().map(|(old, new)| format!("{old}={new}"))),
            flag("--key", &reader.keys),
            flag("--decimal", reader.decimal),
        ]
        .concat()
    }

    /// The flags that narrow the selection.
    pub fn selection_flags(&self) -> Vec<String> {
        [
            flag("--filter", &self.filter),
            flag("--tag", &self.tag),
            flag("--stage", &self.stage),
            flag("--shard", self.shard),
        ]
        .concat()
    }
}

/// A flag as it was given: once before each of its values.
pub fn flag(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    values.into_iter().flat_map(|value| [name.into(), value.to_string()]).collect()
}

/// How many process runs each benchmark gets.
pub enum Schedule<'a, 'g> {
    /// So many.
    Fixed(usize),
    /// As many as this gate asks for.
    UntilSettled(&'a mut Gate<'g>),
}

/// A config and a selection from it, validated before anything is measured.
pub struct Project<'a> {
    args: &'a Args,
    permission: Permission,
    pub plan: Plan,
    pub selection: Selection,
    pub baselines_dir: PathBuf,
    pub cancel: Cancel,
}

impl<'a> Project<'a> {
    /// `runs_nothing` says that the command can do without a config, as it can with `--results`.
    pub fn load(args: &'a Args, runs_nothing: bool) -> Result<Self, Error> {
        if args.verbose {
            console::be_verbose();
        }
        let optional = args.config.is_none() && (runs_nothing || !args.results.is_empty());
        if let Some(flag) = args.reading_flags().first().filter(|_| args.results.is_empty()) {
            return Err(Error::Usage(format!("{flag} is for --results; a [[benchmark]] has a key for it")));
        }
        let mut plan = match config::load(args.config.as_deref().unwrap_or(Path::new(config::FILE_NAME))) {
            Err(config::Error::Absent(_)) if optional => Plan::empty(".".into()),
            other => other?,
        };
        for entry in &mut plan.benchmarks {
            if let Workload::Command(_, Output::Results(reader)) = &mut entry.workload {
                reader.all_metrics = args.reader.all_metrics;
            }
        }
        let beside_config = || plan.dir.strip_prefix(".").unwrap_or(&plan.dir).join("baselines");
        Ok(Self {
            args,
            permission: device::permission()?,
            selection: Selection::new(args.filter.clone(), args.tag.clone())?,
            baselines_dir: args.baselines.clone().unwrap_or_else(beside_config),
            cancel: Cancel::default(),
            plan,
        })
    }

    /// Narrows the selection to the stage and the shard, once the plan is final.
    pub fn narrow(&mut self) -> Result<(), Error> {
        if let Some(name) = &self.args.stage {
            self.selection = std::mem::take(&mut self.selection).within(self.plan.stage(name)?);
        }
        if let Some(shard) = self.args.shard {
            self.selection = std::mem::take(&mut self.selection).dealt_to(shard, &self.plan);
        }
        Ok(())
    }

    /// The folder of logs.
    pub fn logs(&self) -> PathBuf {
        self.args.logs.clone().unwrap_or_else(|| self.plan.dir.join(".perf-gate/logs"))
    }

    /// The config's file name.
    pub fn config_name(&self) -> &Path {
        let given = self.args.config.as_deref().and_then(Path::file_name);
        given.map_or(Path::new(config::FILE_NAME), Path::new)
    }

    /// Reads the result files, or else measures: every entry once, then round after round until
    /// the schedule wants no more.
    pub fn run(&self, base: Option<BaseSetup>, mut schedule: Schedule) -> Result<Run, Error> {
        if !self.args.results.is_empty() {
            let mut run = results::read(self.args)?;
            run.readings.retain(|id| self.selection.includes(id, &self.plan));
            return Ok(run);
        }
        let (device, mut run) = this_machine(self.args);
        run.conditions.facts.commit = store::git::head(&self.plan.dir);
        let Some(device) = device else { return Ok(run) };
        let (mode, sm) = self.plan.clocks.resolve(run.subtype.as_ref());
        let mut devices = vec![device];
        if self.selection.entries(&self.plan).iter().any(|entry| entry.gpus.is_some()) {
            match device::beside(&devices[0]) {
                Ok(others) => devices.extend(others),
                Err(fault) => run.conditions.faults.push(fault.to_string()),
            }
        }
        let (logs, cache) = (self.logs(), store::cache_dir());
        let terms = Terms {
            clocks: (self.args.clocks.unwrap_or(mode), sm),
            permission: self.permission,
            patience: self.args.gpu_wait,
            period: self.args.watch_period,
            cancel: &self.cancel,
        };
        let setup = Setup {
            plan: &self.plan,
            selection: &self.selection,
            devices: &devices,
            terms,
            logs: &logs,
            cache: &cache,
        };
        signals::divert(&self.cancel);
        let screened = match (&schedule, &base) {
            (Schedule::UntilSettled(gate), Some(_)) => gate.screened(&run),
            _ => BTreeSet::new(),
        };
        let mut rig = Rig::start(setup, run, base, screened);
        let (mut entries, mut done) = (rig.live(), 0);
        while !entries.is_empty() {
            done += 1;
            let groups = Rig::groups(entries);
            let round = Round::new(done, groups.len());
            for mut group in groups {
                group.retain(|entry| rig.is_live(entry));
                let names: Vec<_> = group.iter().map(|entry| entry.name.as_str()).collect();
                if !group.is_empty() {
                    round.step(&clipped(&names.join(", "), 100), || rig.measure(&group));
                }
            }
            entries = match &mut schedule {
                Schedule::Fixed(runs) if done >= *runs => Vec::new(),
                Schedule::Fixed(_) => rig.live(),
                Schedule::UntilSettled(gate) => rig.affordable(&gate.suspects(rig.run())),
            };
        }
        Ok(rig.finish())
    }
}

/// A run on this machine with nothing measured yet. Without a device, the run says why.
pub fn this_machine(args: &Args) -> (Option<Device>, Run) {
    let mut run = Run { subtype: args.subtype.clone(), ..Run::default() };
    let found =
        device::select(args.device.as_deref()).map_err(|error| error.to_string()).and_then(|device| {
            run.conditions = device.conditions.clone();
            let own = device.subtype.as_ref().map(|(subtype, _)| subtype.clone());
            let unnamed = "neither a PCI ID nor its name says which product this GPU is; give --subtype";
            run.subtype = Some(run.subtype.take().or(own).ok_or(unnamed)?);
            Ok(device)
        });
    (found.map_err(|fault| run.conditions.faults.push(fault)).ok(), run)
}

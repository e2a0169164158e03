//! What the commands that measure share: the files that their flags name, and the way to a run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::console::{self, Round};
use super::exit::Error;
use super::flags::{Args, RigArgs};
use super::{results, signals};
use crate::device::{self, Device, LeaseOptions, Permission};
use crate::gate::Gate;
use crate::measure::{BaseSetup, BuildPolicy, Rig, Setup};
use crate::model::text::clipped;
use crate::model::{Cancel, Measurements, Output, Plan, Selection, Workload};
use crate::{config, store};

/// How many process runs each benchmark gets.
pub enum Schedule<'a, 'g> {
    /// So many.
    Fixed(usize),
    /// As many as this gate asks for.
    UntilSettled(&'a mut Gate<'g>),
}

/// A config and a selection from it, validated before anything is measured.
#[derive(Clone)]
pub struct Project<'a> {
    args: &'a Args,
    permission: Permission,
    logs: PathBuf,
    pub plan: Plan,
    pub building: BuildPolicy,
    pub selection: Selection,
    pub baselines_dir: PathBuf,
    pub cancel: Cancel,
}

impl<'a> Project<'a> {
    /// `runs_nothing` says that the command can do without a config, as it can with `--results`.
    pub fn load(args: &'a Args, runs_nothing: bool) -> Result<Self, Error> {
        if args.rig.verbose {
            console::be_verbose();
        }
        let optional = args.rig.config.is_none() && (runs_nothing || !args.results.is_empty());
        if let Some(flag) = args
            .reading_flags()
            .first()
            .filter(|_| args.results.is_empty())
        {
            return Err(Error::Usage(format!(
                "{flag} is for --results; a [[benchmark]] has a key for it"
            )));
        }
        let mut plan = match config::load(
            args.rig
                .config
                .as_deref()
                .unwrap_or(Path::new(config::FILE_NAME)),
        ) {
            Err(config::Error::Absent(_)) if optional => Plan::empty(".".into()),
            other => other?,
        };
        for benchmark in &mut plan.benchmarks {
            if let Workload::Command(_, Output::Results(reader)) = &mut benchmark.workload {
                reader.all_metrics = args.reader.all_metrics;
            }
        }
        let beside_config = || {
            plan.dir
                .strip_prefix(".")
                .unwrap_or(&plan.dir)
                .join("baselines")
        };
        Ok(Self {
            args,
            permission: device::permission()?,
            selection: Selection::new(args.rig.filter.clone(), args.rig.tag.clone())?,
            baselines_dir: args.rig.baselines.clone().unwrap_or_else(beside_config),
            logs: args
                .rig
                .logs
                .clone()
                .unwrap_or_else(|| plan.dir.join(".perf-gate/logs")),
            building: BuildPolicy::Always,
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

    /// Makes the folder of logs, or says why it cannot be used.
    pub fn logs(&self) -> Option<PathBuf> {
        let usable = store::ignored_folder(&self.logs);
        usable
            .map_err(|error| log::warn!("no logs are kept in {}: {error}", self.logs.display()))
            .ok()?;
        Some(self.logs.clone())
    }

    /// The config's file name.
    pub fn config_name(&self) -> &Path {
        let given = self.args.rig.config.as_deref().and_then(Path::file_name);
        given.map_or(Path::new(config::FILE_NAME), Path::new)
    }

    /// Reads the result files, or else measures: every entry once, then round after round until
    /// the schedule wants no more.
    pub fn run(
        &self,
        base: Option<BaseSetup>,
        mut schedule: Schedule,
    ) -> Result<Measurements, Error> {
        if !self.args.results.is_empty() {
            let mut run = results::read(self.args)?;
            run.readings
                .retain(|id| self.selection.includes(id, &self.plan));
            return Ok(run);
        }
        let (device, mut run) = this_machine(&self.args.rig);
        run.conditions.facts.commit = store::git::head(&self.plan.dir);
        let Some(device) = device else { return Ok(run) };
        let (mode, sm) = self.plan.clocks.resolve(run.subtype.as_ref());
        let mut devices = vec![device];
        if self
            .selection
            .benchmarks(&self.plan)
            .iter()
            .any(|benchmark| benchmark.gpus.is_some())
        {
            match device::beside(&devices[0]) {
                Ok(others) => devices.extend(others),
                Err(fault) => run.conditions.faults.push(fault.to_string()),
            }
        }
        let (logs, cache) = (self.logs(), store::cache_dir());
        let lease_options = LeaseOptions {
            clocks: (self.args.rig.clocks.unwrap_or(mode), sm),
            permission: self.permission,
            patience: self.args.rig.gpu_wait,
            period: self.args.rig.watch_period,
            cancel: &self.cancel,
        };
        let setup = Setup {
            plan: &self.plan,
            selection: &self.selection,
            devices: &devices,
            lease_options,
            building: &self.building,
            logs: logs.as_deref(),
            cache: &cache,
        };
        signals::divert(&self.cancel);
        let screened = match (&schedule, &base) {
            (Schedule::UntilSettled(gate), Some(_)) => gate.screened(&run),
            _ => BTreeSet::new(),
        };
        let mut rig = Rig::start(setup, run, base, screened);
        let (mut benchmarks, mut done) = (rig.live(), 0);
        while !benchmarks.is_empty() {
            done += 1;
            let groups = Rig::groups(benchmarks);
            let round = Round::new(done, groups.len());
            for mut group in groups {
                group.retain(|benchmark| rig.is_live(benchmark));
                let names: Vec<_> = group
                    .iter()
                    .map(|benchmark| benchmark.name.as_str())
                    .collect();
                if !group.is_empty() {
                    round.step(&clipped(&names.join(", "), 100), || rig.measure(&group));
                }
            }
            benchmarks = match &mut schedule {
                Schedule::Fixed(runs) if done >= *runs => Vec::new(),
                Schedule::Fixed(_) => rig.live(),
                Schedule::UntilSettled(gate) => rig.affordable(&gate.suspects(rig.run())),
            };
        }
        Ok(rig.finish())
    }
}

/// A run on this machine with nothing measured yet. Without a device, the run says why.
pub fn this_machine(args: &RigArgs) -> (Option<Device>, Measurements) {
    let mut run = Measurements {
        subtype: args.subtype.clone(),
        ..Measurements::default()
    };
    let found = device::select(args.device.as_deref())
        .map_err(|error| error.to_string())
        .and_then(|device| {
            run.conditions = device.conditions.clone();
            let own = device.subtype.as_ref().map(|(subtype, _)| subtype.clone());
            let unnamed =
                "neither a PCI ID nor its name says which product this GPU is; give --subtype";
            run.subtype = Some(run.subtype.take().or(own).ok_or(unnamed)?);
            Ok(device)
        });
    (
        found
            .map_err(|fault| run.conditions.faults.push(fault))
            .ok(),
        run,
    )
}

//! Runs benchmarks: commands and CUDA kernels, each process run in a fresh process.

mod capture;
mod command;
mod kernel;
mod process;
mod reaper;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::device::{Claim, Device, Permission};
use crate::model::{
    Benchmark, Cancel, ClockMode, Plan, Reading, Readings, Run, Selection, SmClock, Workload,
};
pub use capture::read_result;
pub use kernel::worker;
use process::Launcher;

/// A spoiled run is tried this often in all before the runner is called unfit.
const ATTEMPTS: u32 = 3;

/// Why a process run gave no readings.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// The benchmark's fault. The first line is a summary.
    #[error("{0}")]
    Benchmark(String),
    /// The runner's fault.
    #[error("{0}")]
    Runner(String),
    #[error("cancelled")]
    Cancelled,
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Runner(format!("cannot use a temporary file or a pipe: {error}"))
    }
}

impl From<crate::device::Error> for Failure {
    fn from(error: crate::device::Error) -> Self {
        match error {
            crate::device::Error::Cancelled => Self::Cancelled,
            other => Self::Runner(other.to_string()),
        }
    }
}

/// Everything that a series of measurements depends on.
#[derive(Debug, Clone, Copy)]
pub struct Setup<'a> {
    /// The config.
    pub plan: &'a Plan,
    /// Which of its benchmarks to run, and which of their results to keep.
    pub selection: &'a Selection,
    /// Where to run them.
    pub device: &'a Device,
    /// What to do to the clocks.
    pub clocks: (ClockMode, SmClock),
    /// Whether they may be changed at all.
    pub permission: Permission,
    /// The request to stop.
    pub cancel: &'a Cancel,
}

/// What one config entry has cost so far.
#[derive(Debug, Default)]
struct Spent {
    runs: usize,
    time: Duration,
}

/// Measurements in progress on a claimed device.
pub struct Rig<'a> {
    setup: Setup<'a>,
    launcher: Launcher<'a>,
    claim: Option<Claim>,
    /// The entries that can still be run.
    live: BTreeMap<&'a str, Spent>,
    run: Run,
}

impl<'a> Rig<'a> {
    /// Builds the selected benchmarks, and only then claims the GPU: a build needs none.
    pub fn start(setup: Setup<'a>, run: Run) -> Self {
        let launcher = Launcher::new(setup.device.gpu.as_ref().map(|gpu| gpu.uuid()), setup.cancel);
        let mut rig = Self { setup, launcher, claim: None, live: BTreeMap::new(), run };
        if let Err(failure) = rig.prepare() {
            rig.abort(&failure);
        }
        rig
    }

    fn prepare(&mut self) -> Result<(), Failure> {
        let Setup { plan, selection, device, clocks, permission, cancel } = self.setup;
        let mut builds = command::Builds::default();
        for entry in selection.entries(plan) {
            if device.gpu.is_none() && entry.optional {
                self.retire(entry, Reading::Skipped("no GPU".into()));
            } else if device.gpu.is_none() && matches!(entry.workload, Workload::Kernel(_)) {
                let fault = format!("`{}` needs a GPU, and there is no NVIDIA driver here", entry.name);
                self.run.conditions.faults.push(format!("{fault}; `optional = true` would skip it"));
            } else {
                match builds.ensure(entry, &plan.dir, &self.launcher) {
                    Ok(()) => drop(self.live.insert(&entry.name, Spent::default())),
                    Err(Failure::Benchmark(cause)) => self.retire(entry, Reading::Failed(cause)),
                    Err(other) => return Err(other),
                }
            }
        }
        match &device.gpu {
            Some(gpu) if !self.live.is_empty() => {
                self.claim = Some(Claim::take(gpu, clocks, permission, cancel)?)
            }
            None if clocks.0 == ClockMode::Require && permission != Permission::Vetoed => {
                return Err(Failure::Runner("locked clocks are required, but there is no GPU here".into()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether an entry can be run: neither it nor the runner has failed.
    pub fn is_live(&self, entry: &Benchmark) -> bool {
        self.live.contains_key(entry.name.as_str())
    }

    /// The entries that can be run, in the config's order.
    pub fn live(&self) -> Vec<&'a Benchmark> {
        self.setup.plan.benchmarks.iter().filter(|entry| self.is_live(entry)).collect()
    }

    /// Those of `wanted` that can be run and have time left.
    pub fn affordable(&self, wanted: &BTreeSet<&str>) -> Vec<&'a Benchmark> {
        let has_time = |entry: &Benchmark| self.live[entry.name.as_str()].time < entry.budget.max_time;
        self.live()
            .into_iter()
            .filter(|entry| wanted.contains(entry.name.as_str()) && has_time(entry))
            .collect()
    }

    /// Gives a live entry one more process run.
    pub fn measure(&mut self, entry: &Benchmark) {
        let start = Instant::now();
        match self.valid_run(entry) {
            Ok(readings) => self.keep(entry, readings, start.elapsed()),
            Err(Failure::Benchmark(cause)) => self.retire(entry, Reading::Failed(cause)),
            Err(failure) => self.abort(&failure),
        }
    }

    /// The measurements so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Gives the device back.
    pub fn finish(mut self) -> Run {
        if let Some(claim) = self.claim.take() {
            self.run.warnings.extend(claim.release(&mut self.run.conditions));
        }
        self.run
    }

    /// Repeats a run that the card spoiled. The figures play no part in that, so it biases nothing.
    fn valid_run(&mut self, entry: &Benchmark) -> Result<Readings, Failure> {
        let (dir, launcher) = (&self.setup.plan.dir, &self.launcher);
        let once = || match &entry.workload {
            Workload::Command(command, output) => {
                command::measure(command, output, entry.timeout, dir, launcher)
            }
            Workload::Kernel(kernel) => kernel::measure(kernel, entry.timeout, dir, launcher),
        };
        let Some(claim) = &mut self.claim else { return once() };
        for _ in 1..ATTEMPTS {
            match claim.watch(once)? {
                (Ok(_), Some(spoiled)) => log::warn!("repeating a run of {}: {spoiled}", entry.name),
                (result, _) => return result,
            }
        }
        match claim.watch(once)? {
            (Ok(_), Some(spoiled)) => Err(spoiled.into()),
            (result, _) => result,
        }
    }

    fn keep(&mut self, entry: &Benchmark, readings: Readings, took: Duration) {
        let Setup { plan, selection, .. } = self.setup;
        let Some(spent) = self.live.get_mut(entry.name.as_str()) else { return };
        (spent.runs, spent.time) = (spent.runs + 1, spent.time + took);
        let mut readings = readings.under(&entry.name);
        readings.retain(|id| selection.includes(id, plan));
        self.run.readings.absorb(readings);
        self.run.readings.require_runs(&entry.name, spent.runs);
        if let Some(claim) = &self.claim {
            self.run.conditions.clocks = claim.clocks();
        }
    }

    /// Ends an entry. Its earlier figures go too: a benchmark that fails now and then is broken.
    fn retire(&mut self, entry: &Benchmark, reading: Reading) {
        self.live.remove(entry.name.as_str());
        self.run.readings.retain(|id| id.owners().all(|owner| owner != entry.name));
        self.run.readings.absorb(Readings::whole(&entry.name, reading));
    }

    fn abort(&mut self, failure: &Failure) {
        self.live.clear();
        if !matches!(failure, Failure::Cancelled) {
            self.run.conditions.faults.push(failure.to_string());
        }
    }
}

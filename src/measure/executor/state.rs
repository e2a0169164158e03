//! What the executor holds during a check, from its start to its end.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::Instant;

use super::pair_history::PairHistory;
use crate::device::{Device, LeaseOptions, LeasedGpus};
use crate::measure::Trees;
use crate::measure::batch::Kept;
use crate::measure::inputs::Stale;
use crate::measure::process::Launcher;
use crate::measure::progress::Progress;
use crate::measure::sides::{Sides, Starter};
use crate::model::{Cancel, Cost, Measurements, Side};
use crate::plan::{Abort, Benchmark};

/// A spoiled run is tried this many times in all before the runner is called unfit.
pub const ATTEMPTS: u32 = 3;

/// Everything that the executor needs to know.
#[derive(Debug, Clone)]
pub struct Setup<'a> {
    /// The checkouts of the two sides.
    pub trees: Trees<'a>,
    /// The chosen device, then the other visible ones if any benchmark wants them.
    pub devices: &'a [Device],
    /// How the GPUs are to be taken.
    pub lease_options: LeaseOptions<'a>,
    /// The folder of logs, if any are kept.
    pub logs: Option<&'a Path>,
    /// The folder in which compiled kernels are kept.
    pub cache: &'a Path,
    /// When the time budget ends, if there is one.
    pub deadline: Option<Instant>,
    /// What the check has cost so far.
    pub cost: Cost,
}

/// Runs benchmarks as child processes of this one.
pub struct ProcessExecutor<'a> {
    pub(super) kept: Kept,
    /// This is declared before the launcher, so that clocks are restored while the watchdog lives.
    pub leased: Option<LeasedGpus>,
    pub launcher: Launcher,
    pub setup: Setup<'a>,
    pub uuids: Vec<String>,
    pub sides: Sides<'a>,
    /// The benchmarks whose head side hits the power cap in every run under a clock lock.
    pub(super) power_capped: BTreeSet<String>,
    /// The benchmarks that have run on each side.
    pub(super) have_run: HashSet<(Side, String)>,
    pub cost: Cost,
    pub pairs: PairHistory,
    pub(super) progress: Progress,
}

impl<'a> ProcessExecutor<'a> {
    /// Starts the watchdog. No GPU is taken yet.
    pub fn new(setup: Setup<'a>) -> Result<Self, Abort> {
        let gpus = setup
            .devices
            .iter()
            .filter_map(|device| device.gpu.as_ref());
        let mut launcher = Launcher::new(setup.lease_options.cancel, setup.logs)?;
        launcher.deadline = setup.deadline;
        Ok(Self {
            kept: Kept::default(),
            leased: None,
            launcher,
            uuids: gpus.map(|gpu| gpu.uuid().into()).collect(),
            sides: Sides::new(setup.trees.clone()),
            power_capped: BTreeSet::new(),
            have_run: HashSet::new(),
            cost: setup.cost.clone(),
            pairs: PairHistory::default(),
            progress: Progress::default(),
            setup,
        })
    }

    /// Gives the GPUs and the user's environment back, and adds what was seen to the measurements.
    ///
    /// Gives the side whose stale build has stopped the check, if one has.
    pub fn finish(mut self, measurements: &mut Measurements) -> Option<Stale> {
        // Undoing what the base did to the user's environment is owed whatever the budget.
        self.launcher.deadline = None;
        self.kept = Kept::default();
        measurements.cost = Some(self.cost);
        if !measurements.cut_short {
            for name in &self.power_capped {
                measurements.warnings.insert(format!(
                    "{name}: this change hits the power cap under the clock lock, which counts against it"
                ));
            }
        }
        let faults = self.pairs.warnings(measurements);
        measurements.warnings.extend(faults);
        if let Some(leased) = self.leased.take() {
            let warnings = leased.release(&mut measurements.conditions);
            measurements.warnings.extend(warnings);
        }
        measurements.inputs = self.sides.inputs.summary();
        let stale = self.sides.inputs.stale.clone();
        measurements
            .warnings
            .extend(self.sides.finish(&self.launcher));
        stale
    }
}

/// Runs the build steps of some benchmarks in the working tree, and gives a message for each that failed.
pub fn build(
    benchmarks: &[&Benchmark],
    trees: Trees,
    logs: Option<&Path>,
    cancel: &Cancel,
) -> Result<Vec<String>, Abort> {
    let launcher = Launcher::new(cancel, logs)?;
    let starter = Starter {
        launcher: &launcher,
        gpus: &[],
    };
    let mut sides = Sides::new(trees);
    let mut failures = Vec::new();
    let built = benchmarks.iter().try_for_each(|benchmark| {
        if let Some(cause) = sides.build(Side::Head, benchmark, starter)? {
            failures.push(format!("{}: {cause}", benchmark.name));
        }
        Ok(())
    });
    for warning in sides.finish(&launcher) {
        log::warn!("{warning}");
    }
    built.map(|()| failures)
}

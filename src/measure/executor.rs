//! The real [`Executor`]: it starts processes on leased GPUs, and repeats runs that a GPU spoiled.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::Measured;
use super::batch::BatchRun;
use super::inputs::Stale;
use super::kernel_pair::PairHistory;
use super::prepared::{Prepared, Purpose};
use super::process::Launcher;
use super::progress::Progress;
use super::sides::{Reviewed, Sides, Starter, Trees};
use crate::device::{Device, LeaseOptions, LeasedGpus, Permission, Spoiled};
use crate::model::{
    Abort, Batch, Benchmark, Cancel, ClockMode, Clocks, Cost, Executor, Gpus, KernelPair,
    Measurements, ProcessRun, Side, Step, Together, Unavailable,
};

/// A spoiled run is tried this many times in all before the runner is called unfit.
pub(super) const ATTEMPTS: u32 = 3;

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
    /// This is declared before the launcher, so that clocks are restored while the watchdog lives.
    pub(super) leased: Option<LeasedGpus>,
    pub(super) launcher: Launcher,
    pub(super) setup: Setup<'a>,
    pub(super) uuids: Vec<String>,
    pub(super) sides: Sides<'a>,
    /// The benchmarks whose head side hits the power cap in every run under a clock lock.
    power_capped: BTreeSet<String>,
    /// The benchmarks that have run on each side.
    have_run: HashSet<(Side, String)>,
    pub(super) cost: Cost,
    pub(super) pairs: PairHistory,
    progress: Progress,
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

    /// Runs a batch on its side's code, and judges its record.
    fn run_recorded(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort> {
        let first = batch.benchmarks[0];
        let starter = Starter {
            launcher: &self.launcher,
            gpus: &self.uuids[..batch.gpus],
        };
        if let Some(failure) = self.sides.activate(batch.side, first, starter)? {
            return Ok(vec![Err(failure); batch.benchmarks.len()]);
        }
        let is_warm = !self.have_run.insert((batch.side, first.name.clone()));
        let mut records = self.sides.wants_record(batch);
        let mut is_repeated = false;
        let (measured, refusals) = loop {
            let recorders = self.sides.recorders(batch.side, first, records)?;
            let mut prepared = Prepared::new(
                batch,
                Purpose::Measure,
                &self.sides,
                starter,
                &recorders,
                self.setup.cache,
            )?;
            for context in &mut prepared.contexts {
                context.wants_extras = batch.is_paired && !is_warm;
            }
            let mut run = BatchRun {
                batch,
                starter,
                sides: &mut self.sides,
                prepared: &prepared,
                traced: None,
                cost: &mut self.cost,
                is_warm: is_warm || is_repeated,
            };
            let mut measured = match &mut self.leased {
                Some(leased) => run_watched(leased, &mut run, &mut self.power_capped)?,
                None => run.once()?,
            };
            let variables = std::mem::take(&mut prepared.contexts[0].variables);
            match self
                .sides
                .review(recorders, batch, &variables, &mut measured)?
            {
                Reviewed::Stands(refusals) => break (measured, refusals),
                Reviewed::RepeatUnrecorded => (records, is_repeated) = (false, true),
                Reviewed::Repeat => {}
            }
        };

        let mut runs = Vec::new();
        for ((results, refusal), benchmark) in
            measured.into_iter().zip(refusals).zip(&batch.benchmarks)
        {
            let results = results.map_err(super::visibility::with_advice);
            runs.push(results.map(|mut results| {
                // An option that matches none of a few cases may well match one of the others.
                if batch.cases.is_some() {
                    results
                        .warnings
                        .retain(|it| !results.unmatched.contains(it));
                }
                ProcessRun {
                    readings: results.readings,
                    extras: results.extras,
                    reread: results.reread,
                    format: results.format,
                    warnings: results.warnings,
                    refusal,
                    is_unchanged: self.sides.is_unchanged(benchmark),
                    took: Duration::ZERO,
                }
            }));
        }
        Ok(runs)
    }
}

impl Executor for ProcessExecutor<'_> {
    fn gpus_for(&self, benchmark: &Benchmark) -> Result<usize, Unavailable> {
        let visible = self.uuids.len();
        if visible == 0 {
            let needs_gpu = benchmark.gpus.is_some() || benchmark.optional || benchmark.is_kernel();
            return if needs_gpu {
                Err(Unavailable::NoGpu)
            } else {
                Ok(0)
            };
        }
        let wanted = match benchmark.gpus {
            Some(Gpus::Exactly(count)) => count,
            Some(Gpus::All) => visible,
            None => 1,
        };
        if visible < wanted {
            return Err(Unavailable::TooFewGpus { wanted, visible });
        }
        let name = |device: &Device| match &device.subtype {
            Some((subtype, _)) => subtype.to_string(),
            None => "an unknown one".into(),
        };
        let subtypes: BTreeSet<String> = self.setup.devices[..wanted].iter().map(name).collect();
        if subtypes.len() > 1 {
            return Err(Unavailable::MixedSubtypes(subtypes.into_iter().collect()));
        }
        Ok(wanted)
    }

    fn build(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        gpus: usize,
    ) -> Result<Option<String>, Abort> {
        let starter = Starter {
            launcher: &self.launcher,
            gpus: &self.uuids[..gpus],
        };
        let start = Instant::now();
        let built = self.sides.build(side, benchmark, starter);
        if benchmark.build.is_some() {
            let (cost, seconds) = (
                self.cost.of(&benchmark.entry),
                start.elapsed().as_secs_f64(),
            );
            cost.build_seconds += seconds;
            cost.seconds += seconds;
        }
        built
    }

    fn acquire(&mut self, gpus: usize) -> Result<(), Abort> {
        let mut options = self.setup.lease_options;
        if let Some(left) = self.time_left() {
            options.patience = options.patience.min(Duration::from_secs(left.as_secs()));
        }
        let needs_lock =
            options.clocks.0 == ClockMode::Require && options.permission != Permission::Vetoed;
        if needs_lock && self.uuids.is_empty() {
            return Err(Abort::Runner(
                "locked clocks are required, but there is no GPU here".into(),
            ));
        }
        let devices = self.setup.devices.iter().take(gpus);
        let gpus: Vec<_> = devices.filter_map(|device| device.gpu.clone()).collect();
        if !gpus.is_empty() {
            self.leased = Some(LeasedGpus::take(&gpus, options)?);
            // The job that we waited for may have been killed.
            super::orphans::stop_abandoned();
        }
        Ok(())
    }

    fn announce(&mut self, step: &Step) {
        self.progress.show(step);
    }

    fn run(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort> {
        let start = Instant::now();
        let mut result = self.run_recorded(batch);
        let took = start.elapsed() / batch.benchmarks.len() as u32;
        for benchmark in &batch.benchmarks {
            self.cost.of(&benchmark.entry).seconds += took.as_secs_f64();
        }
        for run in result.iter_mut().flatten().flatten() {
            run.took = took;
        }
        result
    }

    fn run_together(&mut self, pair: &KernelPair) -> Result<Vec<Together>, Abort> {
        self.run_kernel_pair(pair)
    }

    fn time_left(&self) -> Option<Duration> {
        self.launcher.time_left()
    }

    fn clocks(&self) -> Clocks {
        self.leased
            .as_ref()
            .map_or(Clocks::Unknown, LeasedGpus::clocks)
    }
}

/// Runs a batch while watching its GPUs, and repeats it if they spoiled the run.
///
/// The figures play no part in that decision, so it cannot bias them.
fn run_watched(
    leased: &mut LeasedGpus,
    run: &mut BatchRun,
    power_capped: &mut BTreeSet<String>,
) -> Result<Vec<Measured>, Abort> {
    let (batch, launcher) = (run.batch, run.starter.launcher);
    let first = batch.benchmarks[0];
    let names = || {
        batch
            .benchmarks
            .iter()
            .map(|benchmark| benchmark.name.clone())
    };
    // Drawing more power is the change's own doing, unless the base turns out to hit the cap too.
    let mut is_capped_by_change = batch.side == Side::Head && batch.is_paired;
    let mut attempts = 0;
    loop {
        let work = || run.once();
        let (result, spoiled) =
            leased.watch(batch.gpus, first.shared_gpu, &launcher.alarm, work)?;
        let measured = result?;
        let Some(Spoiled {
            error,
            by_power_cap,
        }) = spoiled
        else {
            return Ok(measured);
        };
        attempts += 1;
        is_capped_by_change &= by_power_cap;
        let was_capped_before = names().any(|name| power_capped.contains(&name));
        if is_capped_by_change && (attempts == ATTEMPTS || was_capped_before) {
            power_capped.extend(names());
            return Ok(measured);
        }
        if attempts == ATTEMPTS {
            return Err(error.into());
        }
        log::warn!("repeating a run of {}: {error}", first.name);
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

//! The real [`Executor`]: it starts processes on leased GPUs, and repeats runs that a GPU spoiled.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use super::build::{BuildPolicy, Builds};
use super::process::{Launcher, RunContext};
use super::progress::Progress;
use super::{Measured, command, kernel};
use crate::device::{Device, LeaseOptions, LeasedGpus, Permission, Spoiled};
use crate::model::{
    Abort, Batch, Benchmark, ClockMode, Clocks, Executor, Gpus, Measurements, ProcessRun, Side,
    Step, Unavailable, Workload,
};

/// A spoiled run is tried this many times in all before the runner is called unfit.
const ATTEMPTS: u32 = 3;

/// Where one side's benchmarks are built and run.
#[derive(Debug, Clone)]
pub struct SideSetup<'a> {
    /// The folder of its config, in which commands start.
    pub dir: &'a Path,
    /// When its build steps run.
    pub build_policy: BuildPolicy,
}

/// Everything that the executor needs to know.
#[derive(Debug, Clone)]
pub struct Setup<'a> {
    /// The change under test.
    pub head: SideSetup<'a>,
    /// The base side of a paired check.
    pub base: Option<SideSetup<'a>>,
    /// The chosen device, then the other visible ones if any benchmark wants them.
    pub devices: &'a [Device],
    /// The name of their subtype.
    pub subtype: &'a str,
    /// How the GPUs are to be taken.
    pub lease_options: LeaseOptions<'a>,
    /// The folder of logs, if any are kept.
    pub logs: Option<&'a Path>,
    /// The folder in which compiled kernels are kept.
    pub cache: &'a Path,
}

/// Runs benchmarks as child processes of this one.
pub struct ProcessExecutor<'a> {
    /// This is declared before the launcher, so that clocks are restored while the watchdog lives.
    leased: Option<LeasedGpus>,
    launcher: Launcher,
    setup: Setup<'a>,
    uuids: Vec<String>,
    builds: Builds,
    /// The benchmarks whose head side hits the power cap in every run under a clock lock.
    power_capped: BTreeSet<String>,
    progress: Progress,
}

impl<'a> ProcessExecutor<'a> {
    /// Starts the watchdog. No GPU is taken yet.
    pub fn new(setup: Setup<'a>) -> Result<Self, Abort> {
        let gpus = setup
            .devices
            .iter()
            .filter_map(|device| device.gpu.as_ref());
        Ok(Self {
            leased: None,
            launcher: Launcher::new(setup.lease_options.cancel, setup.logs)?,
            uuids: gpus.map(|gpu| gpu.uuid().into()).collect(),
            builds: Builds::new(setup.subtype.into()),
            power_capped: BTreeSet::new(),
            progress: Progress::default(),
            setup,
        })
    }

    /// Gives the GPUs back, and adds what was seen of them to the measurements.
    pub fn finish(mut self, measurements: &mut Measurements) {
        if !measurements.cut_short {
            for name in &self.power_capped {
                measurements.warnings.insert(format!(
                    "{name}: this change hits the power cap under the clock lock, which counts against it"
                ));
            }
        }
        if let Some(leased) = self.leased.take() {
            let warnings = leased.release(&mut measurements.conditions);
            measurements.warnings.extend(warnings);
        }
    }

    fn side(&self, side: Side) -> &SideSetup<'a> {
        match (side, &self.setup.base) {
            (Side::Base, Some(base)) => base,
            _ => &self.setup.head,
        }
    }

    fn context(&self, side: Side, name: &str, gpus: usize) -> RunContext<'_> {
        let log = match side {
            Side::Head => name.into(),
            Side::Base => format!("{name}.base"),
        };
        RunContext {
            launcher: &self.launcher,
            dir: self.side(side).dir,
            gpus: &self.uuids[..gpus],
            cache: self.setup.cache,
            log,
        }
    }

    /// Runs a batch while watching its GPUs, and repeats it if they spoiled the run.
    ///
    /// The figures play no part in that decision, so it cannot bias them.
    fn run_watched(
        &mut self,
        leased: &mut LeasedGpus,
        batch: &Batch,
    ) -> Result<Vec<Measured>, Abort> {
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
            let work = || self.run_once(batch);
            let (result, spoiled) =
                leased.watch(batch.gpus, first.shared_gpu, &self.launcher.alarm, work)?;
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
            let was_capped_before = names().any(|name| self.power_capped.contains(&name));
            if is_capped_by_change && (attempts == ATTEMPTS || was_capped_before) {
                self.power_capped.extend(names());
                return Ok(measured);
            }
            if attempts == ATTEMPTS {
                return Err(error.into());
            }
            log::warn!("repeating a run of {}: {error}", first.name);
        }
    }

    fn run_once(&self, batch: &Batch) -> Result<Vec<Measured>, Abort> {
        let first = batch.benchmarks[0];
        match &first.workload {
            Workload::Command(command, output) => {
                let context = self.context(batch.side, &first.name, batch.gpus);
                Ok(vec![command::measure(first, command, output, &context)?])
            }
            Workload::Kernel(_) => self.run_kernels(batch),
        }
    }

    fn run_kernels(&self, batch: &Batch) -> Result<Vec<Measured>, Abort> {
        let mut kernels = Vec::new();
        let mut failures = Vec::new();
        for (index, benchmark) in batch.benchmarks.iter().enumerate() {
            let Workload::Kernel(kernel) = &benchmark.workload else {
                unreachable!("a command never shares a batch");
            };
            match kernel.on(batch.gpus) {
                Ok(kernel) => kernels.push((kernel, benchmark.timeout)),
                Err(cause) => failures.push((index, cause)),
            }
        }
        let mut measured =
            kernel::measure(&kernels, &self.context(batch.side, "kernels", batch.gpus))?;
        for (index, cause) in failures {
            measured.insert(index, Err(cause));
        }
        Ok(measured)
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
        let mut builds = std::mem::take(&mut self.builds);
        let context = self.context(side, &benchmark.name, gpus);
        let result = builds.ensure(benchmark, &self.side(side).build_policy, &context);
        self.builds = builds;
        result
    }

    fn acquire(&mut self, gpus: usize) -> Result<(), Abort> {
        let options = self.setup.lease_options;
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
        let measured = match self.leased.take() {
            Some(mut leased) => {
                let measured = self.run_watched(&mut leased, batch);
                self.leased = Some(leased);
                measured?
            }
            None => self.run_once(batch)?,
        };
        let took = start.elapsed() / batch.benchmarks.len() as u32;
        let as_run = |results: crate::formats::Results| ProcessRun {
            readings: results.readings,
            warnings: results.warnings,
            took,
        };
        Ok(measured.into_iter().map(|it| it.map(as_run)).collect())
    }

    fn clocks(&self) -> Clocks {
        self.leased
            .as_ref()
            .map_or(Clocks::Unknown, LeasedGpus::clocks)
    }
}

//! What the executor does at each of the schedule's requests.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::state::{ATTEMPTS, ProcessExecutor};
use crate::device::{Device, LeasedGpus, Permission, Spoiled};
use crate::measure::batch::BatchRun;
use crate::measure::prepared::Purpose;
use crate::measure::sides::{Reviewed, Starter};
use crate::measure::{Measured, orphans, visibility, ways};
use crate::model::{ClockMode, Clocks, Side};
use crate::plan::{
    Abort, Batch, Benchmark, Executor, Gpus, KernelPair, ProcessRun, Together, Turn, Unavailable,
};

impl ProcessExecutor<'_> {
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
            let mut prepared = ways::prepare(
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
                kept: &mut self.kept,
                prepared: &prepared,
                traced: None,
                cost: &mut self.cost,
                is_warm: is_warm || is_repeated,
            };
            let mut measured = match &mut self.leased {
                Some(leased) => run_watched(leased, &mut run, &mut self.power_capped)?,
                None => ways::of(first).run(&mut run)?,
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
            let results = results.map_err(visibility::with_advice);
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
                    is_timed_by_call: results.is_timed_by_call,
                    outputs: results.outputs,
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
            let needs_gpu =
                benchmark.gpus.is_some() || benchmark.optional || benchmark.traits.needs_gpu;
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
            orphans::stop_abandoned();
        }
        Ok(())
    }

    fn announce(&mut self, step: &Turn) {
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
        ways::of(pair.head.benchmarks[0]).run_together(self, pair)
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
        let work = || ways::of(first).run(run);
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

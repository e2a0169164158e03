//! Runs both sides of some kernels in one worker, where that is possible.
//!
//! Such a run cannot tell which side caused a fault, drew too much power or used a file. In any of
//! those cases the benchmark goes back to a process for each side, for the rest of the check.

use std::time::Instant;

use super::{self as kernel, Fault, Task, kernel_of};
use crate::device::LeasedGpus;
use crate::formats::Results;
use crate::measure::executor::state::{ATTEMPTS, ProcessExecutor};
use crate::measure::prepared::Purpose;
use crate::measure::process::RunContext;
use crate::measure::sides::Starter;
use crate::model::Side;
use crate::plan::{Abort, KernelPair, ProcessRun, Together};

/// The results of each side of a task.
type Outcome = Result<Vec<Results>, Fault>;

impl ProcessExecutor<'_> {
    /// See [`crate::plan::Executor::run_together`].
    pub fn run_kernel_pair(&mut self, pair: &KernelPair) -> Result<Vec<Together>, Abort> {
        let start = Instant::now();
        let mut results = vec![Together::Impossible; pair.head.benchmarks.len()];
        let (indices, tasks): (Vec<usize>, Vec<Task>) = (0..results.len())
            .filter_map(|index| Some((index, self.task(pair, index)?)))
            .unzip();
        let outcomes = if tasks.is_empty() {
            Vec::new()
        } else {
            self.run_tasks(pair, &tasks)?
        };

        let took = start.elapsed() / outcomes.len().max(1) as u32;
        for (index, (outcome, is_attributable)) in indices.into_iter().zip(outcomes) {
            let benchmark = pair.head.benchmarks[index];
            let cost = self.cost.of(&benchmark.entry);
            cost.seconds += took.as_secs_f64();
            cost.process_runs += 1;
            match outcome {
                Err(Fault::WrongOutput(cause)) => results[index] = Together::WrongOutput(cause),
                Err(Fault::Kernel(cause) | Fault::Runner(cause)) => {
                    self.pairs.faults.insert(benchmark.name.clone(), cause);
                }
                Ok(by_side) => {
                    self.pairs.compared.insert(benchmark.name.clone());
                    cost.case_runs += by_side
                        .iter()
                        .map(|it| it.readings.case_count())
                        .sum::<usize>();
                    let run = |results: Results| ProcessRun {
                        readings: results.readings,
                        warnings: results.warnings,
                        outputs: results.outputs,
                        took: took / 2,
                        is_unchanged: self.sides.is_unchanged(benchmark),
                        ..ProcessRun::default()
                    };
                    if is_attributable && let Ok(both) = <[Results; 2]>::try_from(by_side) {
                        results[index] = Together::Ran(both.map(run).into());
                    }
                }
            }
        }

        for (benchmark, result) in pair.head.benchmarks.iter().zip(&results) {
            let name = &benchmark.name;
            if matches!(result, Together::Impossible)
                && self.pairs.apart.insert(name.clone())
                && !self.pairs.compared.contains(name)
                && kernel_of(benchmark).has_outputs()
            {
                self.sides.warnings.push(format!(
                    "{name}: its output was not compared with the base's, since the two could not run in one process"
                ));
            }
        }
        Ok(results)
    }

    /// The task for the nth benchmark of a pair, unless its sides need a process each.
    fn task(&self, pair: &KernelPair, index: usize) -> Option<Task> {
        let (head, base) = (pair.head.benchmarks[index], pair.base.benchmarks[index]);
        let [ours, theirs] =
            [pair.head.side, pair.base.side].map(|side| &self.sides.trees.of(side).plan.env);
        let has_one_environment =
            ours == theirs && head.shares_worker_with(base) && head.activate.is_none();
        if !has_one_environment || self.pairs.apart.contains(&head.name) {
            return None;
        }
        let on_cards = |benchmark| kernel_of(benchmark).on(pair.head.gpus).ok();
        Some(Task {
            kernels: vec![on_cards(head)?, on_cards(base)?],
            limit: head.timeout.saturating_add(base.timeout),
            outputs: head.workload.outputs,
            tolerance: head.workload.tolerance,
            compares_outputs: !self.pairs.compared.contains(&head.name),
        })
    }

    /// Gives each task's outcome, and whether its figures can be charged to their sides. Gives none if
    /// the sides have different toolkits.
    fn run_tasks(
        &mut self,
        pair: &KernelPair,
        tasks: &[Task],
    ) -> Result<Vec<(Outcome, bool)>, Abort> {
        let starter = Starter {
            launcher: &self.launcher,
            gpus: &self.uuids[..pair.head.gpus],
        };
        let first = pair.head.benchmarks[0];
        let recorders = self.sides.recorders(Side::Base, first, true)?;
        let prepare = |batch| {
            crate::measure::ways::prepare(
                batch,
                Purpose::Measure,
                &self.sides,
                starter,
                &recorders,
                self.setup.cache,
            )
        };
        let (head, base) = (prepare(&pair.head)?, prepare(&pair.base)?);
        let contexts = [&head.contexts[0], &base.contexts[0]];
        let Some(leased) = &mut self.leased else {
            return Ok(Vec::new());
        };
        if !kernel::can_share_worker(contexts[0], contexts[1]) {
            return Ok(Vec::new());
        }
        let (outcomes, is_power_capped) = run_watched(leased, pair, tasks, &contexts)?;
        self.cost.process_runs += 1;
        let variables = contexts[0].variables.clone();
        let is_attributable = self
            .sides
            .review_together(recorders, &pair.head, &variables)?
            && !is_power_capped;
        Ok(outcomes
            .into_iter()
            .map(|it| (it, is_attributable))
            .collect())
    }
}

/// Runs the tasks, again if their GPUs spoiled the run. Also says whether they hit the power cap.
fn run_watched(
    leased: &mut LeasedGpus,
    pair: &KernelPair,
    tasks: &[Task],
    contexts: &[&RunContext],
) -> Result<(Vec<Outcome>, bool), Abort> {
    let first = pair.head.benchmarks[0];
    let mut attempts = 0;
    loop {
        let work = || kernel::run(tasks, contexts, pair.leader);
        let (outcomes, spoiled) = leased.watch(
            pair.head.gpus,
            first.shared_gpu,
            &contexts[0].launcher.alarm,
            work,
        )?;
        let outcomes = outcomes?;
        attempts += 1;
        match spoiled {
            None => return Ok((outcomes, false)),
            Some(spoiled) if spoiled.by_power_cap => return Ok((outcomes, true)),
            Some(spoiled) if attempts == ATTEMPTS => return Err(spoiled.error.into()),
            Some(spoiled) => log::warn!("repeating a run of {}: {}", first.name, spoiled.error),
        }
    }
}

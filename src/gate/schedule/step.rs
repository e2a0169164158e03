//! One step of a round: its batches, the order of its sides, and the recording of what they give.

use std::collections::BTreeSet;

use super::{Request, Scheduler, Wanted};
use crate::gate::kept_names::keep_names;
use crate::model::{Reading, Side};
use crate::plan::{Abort, Batch, KernelPair, ProcessRun, Together, Turn};

/// Each command is a step of its own, and the clients of one server share one. All kernels share the
/// last step, and so a worker process.
pub fn grouped(mut wanted: Vec<Wanted>) -> Vec<Vec<Wanted>> {
    wanted.sort_by_key(|it| it.benchmark.traits.shares_worker);
    let mut steps: Vec<Vec<Wanted>> = Vec::new();
    for next in wanted {
        let can_join = |step: &&mut Vec<Wanted>| {
            let first = step[0].benchmark;
            first.traits.shares_worker || next.benchmark.shares_server_with(first)
        };
        match steps.iter_mut().find(can_join) {
            Some(step) => step.push(next),
            None => steps.push(vec![next]),
        }
    }
    steps
}

/// The order of the two sides in a pair, after this many pairs.
///
/// Pairs follow the Thue-Morse sequence (HB BH BH HB ...). Every two of them cancel a linear drift,
/// and every four a quadratic one, such as that of a machine which is warming up (Prouhet 1851).
fn order_in_pair(earlier_pairs: usize) -> [Side; 2] {
    if earlier_pairs.count_ones().is_multiple_of(2) {
        [Side::Head, Side::Base]
    } else {
        [Side::Base, Side::Head]
    }
}

impl<'a> Scheduler<'a> {
    /// Tells the executor of a step that is about to run.
    pub fn announce(&mut self, round: usize, steps: usize, step: &[Wanted]) {
        let names: Vec<&str> = step.iter().map(|it| it.benchmark.name.as_str()).collect();
        let mut in_doubt: Vec<_> = step.iter().flat_map(|it| &it.unsettled.results).collect();
        in_doubt.sort_by(|a, b| b.1.total_cmp(a.1));
        let in_doubt: Vec<&str> = in_doubt.into_iter().map(|(id, _)| id.as_str()).collect();
        self.executor.announce(&Turn {
            round,
            steps,
            benchmarks: &names,
            in_doubt: &in_doubt,
        });
    }

    /// Gives each of these benchmarks one more process run, or one more pair of them.
    pub fn run_step(&mut self, step: &[Wanted<'a>]) -> Result<(), Abort> {
        if let Some(cases) = &step[0].cases {
            return self.run_narrowed(step[0].benchmark, cases);
        }
        let done = self.run_kernels_together(step)?;
        let pairs_of =
            |wanted: &Wanted| Some(self.base.get(wanted.benchmark.name.as_str())?.whole.count);
        let mut first = Vec::new();
        let mut second = Vec::new();
        for wanted in step {
            let name = wanted.benchmark.name.as_str();
            if done.contains(name) {
                continue;
            }
            // The clients of a server take one order, or it would have to start twice on each side.
            let pairs = if wanted.benchmark.service.is_some() {
                pairs_of(wanted).and(step.iter().filter_map(pairs_of).max())
            } else {
                pairs_of(wanted)
            };
            match pairs.map(order_in_pair) {
                None => first.push((name, Side::Head)),
                Some([leader, follower]) => {
                    first.push((name, leader));
                    second.push((name, follower));
                }
            }
        }
        for wanted in [first, second] {
            for batch in self.batches(&wanted) {
                let results = self.executor.run(&batch)?;
                for (benchmark, result) in batch.benchmarks.iter().zip(results) {
                    let name = &benchmark.name;
                    match result {
                        Ok(ProcessRun {
                            refusal: Some(cause),
                            ..
                        }) => {
                            self.retire(Side::Head, name, Reading::Failed(cause));
                        }
                        Ok(run) => self.record(&batch, name, run),
                        Err(cause) => self.retire(batch.side, name, Reading::Failed(cause)),
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives a pair in one process to each kernel that can have that, and returns their names.
    fn run_kernels_together(&mut self, step: &[Wanted<'a>]) -> Result<BTreeSet<&'a str>, Abort> {
        let mut paired = Vec::new();
        for Wanted { benchmark, .. } in step {
            let name = benchmark.name.as_str();
            if let (Some(head), Some(base)) = (self.head.get(name), self.base.get(name))
                && head.benchmark.traits.shares_worker
                && base.benchmark.traits.shares_worker
                && head.gpus == base.gpus
            {
                paired.push((name, Side::Head));
            }
        }
        let mut done = BTreeSet::new();
        for head in self.batches(&paired) {
            let on_base: Vec<_> = head
                .benchmarks
                .iter()
                .map(|it| &self.base[it.name.as_str()])
                .collect();
            let pair = KernelPair {
                leader: order_in_pair(on_base[0].whole.count)[0],
                base: Batch {
                    side: Side::Base,
                    benchmarks: on_base.iter().map(|it| it.benchmark).collect(),
                    ..head.clone()
                },
                head,
            };
            let results = self.executor.run_together(&pair)?;
            for (&benchmark, result) in pair.head.benchmarks.iter().zip(results) {
                let name = benchmark.name.as_str();
                match result {
                    Together::Impossible => continue,
                    Together::WrongOutput(cause) => {
                        self.retire(Side::Head, name, Reading::Failed(cause))
                    }
                    Together::Ran(runs) => {
                        let [head, base] = *runs;
                        self.record(&pair.head, name, head);
                        self.record(&pair.base, name, base);
                    }
                }
                done.insert(name);
            }
        }
        Ok(done)
    }

    /// The sides of a benchmark's next narrowed run, in their order.
    pub fn sides_of_narrowed_run(&self, name: &str) -> Vec<Side> {
        match self.base.get(name) {
            Some(base) => order_in_pair(base.narrowed.count).into(),
            None => vec![Side::Head],
        }
    }

    /// The fewest batches that run each of these benchmarks on its side.
    pub fn batches(&self, wanted: &[(&str, Side)]) -> Vec<Batch<'a>> {
        let mut batches: Vec<Batch> = Vec::new();
        for &(name, side) in wanted {
            let runnable = match side {
                Side::Head => &self.head,
                Side::Base => &self.base,
            };
            let Some(progress) = runnable.get(name) else {
                continue;
            };
            // Once the head has failed, a run of the base would have nothing to be compared with.
            if !self.head.contains_key(name) {
                continue;
            }
            let (benchmark, gpus) = (progress.benchmark, progress.gpus);
            let is_paired = self.base.contains_key(name);
            let can_join = |batch: &&mut Batch| {
                let other = batch.benchmarks[0];
                (benchmark.shares_worker_with(other) || benchmark.shares_server_with(other))
                    && (batch.side, batch.gpus, batch.is_paired) == (side, gpus, is_paired)
            };
            match batches.iter_mut().find(can_join) {
                Some(batch) => batch.benchmarks.push(benchmark),
                None => batches.push(Batch {
                    side,
                    benchmarks: vec![benchmark],
                    gpus,
                    is_paired,
                    cases: None,
                }),
            }
        }
        batches
    }

    /// Takes in what any process run tells beside its figures.
    pub fn note(&mut self, name: &str, run: &ProcessRun) {
        for warning in &run.warnings {
            self.measurements
                .warnings
                .insert(format!("{name}: {warning}"));
        }
        if run.is_timed_by_call {
            self.measurements.timed_by_call.insert(name.into());
        }
        if let Some(head) = self.head.get(name) {
            let prefix = head.benchmark.prefix(head.gpus);
            for (case, check) in &run.outputs {
                let id = if case.is_empty() {
                    prefix.clone()
                } else {
                    format!("{prefix}/{case}")
                };
                self.measurements.outputs.insert(id, check.clone());
            }
        }
        if run.is_unchanged {
            self.measurements.unchanged.insert(name.into());
        } else {
            self.measurements.unchanged.remove(name);
        }
        self.measurements.conditions.clocks = self.executor.clocks();
    }

    /// Adds a whole run to the measurements.
    fn record(&mut self, batch: &Batch, name: &str, run: ProcessRun) {
        let side = batch.side;
        self.note(name, &run);
        if let (Side::Head, Some(format)) = (side, run.format) {
            self.measurements.formats.insert(name.into(), format);
        }
        let Request {
            plan,
            selection,
            baselines,
            ..
        } = self.request;
        let progress = self.runnable_mut(side).get_mut(name);
        let progress = progress.expect("only runnable benchmarks are run");
        progress.whole.add(run.took, batch.benchmarks.len());
        progress.case_count = run.readings.case_count();
        let runs = progress.whole.count;
        let prefix = progress.benchmark.prefix(progress.gpus);
        let extras = match (side, &mut self.measurements.base) {
            (Side::Base, Some(base)) => &mut base.extras,
            _ => &mut self.measurements.extras,
        };
        extras.absorb(run.extras.under(&prefix));
        if let Some(base) = &mut self.measurements.base {
            base.reread.absorb(run.reread.under(&prefix));
        }
        let mut readings = run.readings.under(&prefix);
        let other_side = match side {
            Side::Head => self.measurements.base.as_ref().map(|it| &it.readings),
            Side::Base => Some(&self.measurements.readings),
        };
        keep_names(
            &mut readings,
            &prefix,
            baselines,
            self.measurements.subtype.as_ref(),
            other_side,
        );
        readings.retain(|id| selection.includes(id, plan));
        let all = self.readings_mut(side);
        all.absorb(readings);
        all.require_runs(name, runs);
    }
}

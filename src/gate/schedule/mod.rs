//! The main loop: which benchmark runs next, on which side, and when to stop.
//!
//! Measuring goes in rounds. In each round, every benchmark that still needs evidence gets one
//! process run, or one pair of them. An [`Executor`] does the work, so this file has no I/O.

mod prepare;

use std::collections::BTreeMap;
use std::time::Duration;

use super::Gate;
use crate::model::{
    Abort, Base, Batch, Benchmark, Executor, Measurements, Plan, ProcessRun, Reading, Readings,
    Selection, Side, Step,
};

/// What is to be measured.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The config of the head side.
    pub plan: &'a Plan,
    /// Which of its benchmarks to run, and which of their results to keep.
    pub selection: &'a Selection,
    /// The base side of a paired check.
    pub base: Option<BaseSide<'a>>,
}

/// The commit that a change is compared with.
#[derive(Debug, Clone, Copy)]
pub struct BaseSide<'a> {
    /// Its commit id, or its folder.
    pub name: &'a str,
    /// The config by which it runs.
    pub plan: &'a Plan,
    /// Whether that is the head's config, because it has none of its own.
    pub borrows_config: bool,
}

/// How many process runs each benchmark gets.
pub enum RunCount<'a, 'g> {
    /// A fixed number of process runs for each benchmark.
    Fixed(usize),
    /// As many as this gate needs for its verdicts, within each benchmark's limits.
    UntilSettled(&'a mut Gate<'g>),
}

/// Builds and runs the selected benchmarks, and adds what they report to `measurements`.
pub fn measure(
    request: Request,
    count: RunCount,
    executor: &mut dyn Executor,
    measurements: Measurements,
) -> Measurements {
    let mut scheduler = Scheduler::new(request, executor, measurements);
    if let Err(abort) = scheduler.run(count) {
        scheduler.measurements.cut_short = true;
        if let Abort::Runner(fault) = abort {
            scheduler.measurements.conditions.faults.push(fault);
        }
    }
    scheduler.finish()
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

/// A benchmark that is built and has not failed, on one side.
struct Progress<'a> {
    benchmark: &'a Benchmark,
    gpus: usize,
    runs: usize,
    time: Duration,
}

struct Scheduler<'a> {
    request: Request<'a>,
    executor: &'a mut dyn Executor,
    /// The benchmarks that can run on the head side, by name.
    head: BTreeMap<&'a str, Progress<'a>>,
    /// Those that can run on the base side.
    base: BTreeMap<&'a str, Progress<'a>>,
    measurements: Measurements,
}

impl<'a> Scheduler<'a> {
    fn new(
        request: Request<'a>,
        executor: &'a mut dyn Executor,
        mut measurements: Measurements,
    ) -> Self {
        measurements.base = request.base.map(|base| Base {
            name: base.name.into(),
            borrows_config: base.borrows_config,
            ..Base::default()
        });
        Self {
            request,
            executor,
            head: BTreeMap::new(),
            base: BTreeMap::new(),

            measurements,
        }
    }

    fn run(&mut self, mut count: RunCount) -> Result<(), Abort> {
        self.prepare()?;
        let mut benchmarks = self.runnable();
        let mut round = 0;
        while !benchmarks.is_empty() {
            round += 1;
            self.run_round(round, benchmarks)?;
            benchmarks = self.runnable();
            match &mut count {
                RunCount::Fixed(runs) if round >= *runs => break,
                RunCount::Fixed(_) => {}
                RunCount::UntilSettled(gate) => {
                    let unsettled = gate.unsettled(&self.measurements);
                    benchmarks.retain(|it| {
                        round < it.budget.min_runs as usize
                            || (unsettled.contains(it.name.as_str()) && self.has_time(it))
                    });
                }
            }
        }
        Ok(())
    }

    /// Whether a benchmark's runs on both sides have taken less than its `max_time`.
    fn has_time(&self, benchmark: &Benchmark) -> bool {
        let sides = [&self.head, &self.base];
        let times = sides
            .iter()
            .filter_map(|side| Some(side.get(benchmark.name.as_str())?.time));
        times.sum::<Duration>() < benchmark.budget.max_time
    }

    /// The benchmarks that can run on the head side, in the config's order.
    fn runnable(&self) -> Vec<&'a Benchmark> {
        let all = self.request.plan.benchmarks.iter();
        all.filter(|benchmark| self.head.contains_key(benchmark.name.as_str()))
            .collect()
    }

    /// Each command is a step of its own, and the clients of one server share one. All kernels share
    /// the last step, and so a worker process.
    fn run_round(&mut self, round: usize, mut benchmarks: Vec<&'a Benchmark>) -> Result<(), Abort> {
        benchmarks.sort_by_key(|benchmark| benchmark.is_kernel());
        let mut groups: Vec<Vec<&Benchmark>> = Vec::new();
        for benchmark in benchmarks {
            let can_join = |group: &&mut Vec<&Benchmark>| {
                group[0].is_kernel() || benchmark.shares_server_with(group[0])
            };
            match groups.iter_mut().find(can_join) {
                Some(group) => group.push(benchmark),
                None => groups.push(vec![benchmark]),
            }
        }
        let names_of =
            |group: Vec<&'a Benchmark>| group.iter().map(|it| it.name.as_str()).collect();
        let steps: Vec<Vec<&str>> = groups.into_iter().map(names_of).collect();
        for names in &steps {
            self.executor.announce(&Step {
                round,
                steps: steps.len(),
                benchmarks: names,
            });
            self.run_step(names)?;
        }
        Ok(())
    }

    /// Gives each of these benchmarks one more process run, or one more pair of them.
    fn run_step(&mut self, names: &[&'a str]) -> Result<(), Abort> {
        let mut first = Vec::new();
        let mut second = Vec::new();
        for &name in names {
            match self.base.get(name) {
                None => first.push((name, Side::Head)),

                Some(base) => {
                    let [leader, follower] = order_in_pair(base.runs);
                    first.push((name, leader));
                    second.push((name, follower));
                }
            }
        }
        for wanted in [first, second] {
            for batch in self.batches(&wanted) {
                let results = self.executor.run(&batch)?;
                for (benchmark, result) in batch.benchmarks.iter().zip(results) {
                    match result {
                        Ok(ProcessRun {
                            same_code: Some(cause),
                            ..
                        }) => self.retire(Side::Head, &benchmark.name, Reading::Failed(cause)),
                        Ok(run) => self.record(batch.side, &benchmark.name, run),
                        Err(cause) => {
                            self.retire(batch.side, &benchmark.name, Reading::Failed(cause))
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The fewest batches that run each of these benchmarks on its side.
    fn batches(&self, wanted: &[(&str, Side)]) -> Vec<Batch<'a>> {
        let mut batches: Vec<Batch> = Vec::new();
        for &(name, side) in wanted {
            let runnable = if side == Side::Head {
                &self.head
            } else {
                &self.base
            };
            let Some(&Progress {
                benchmark, gpus, ..
            }) = runnable.get(name)
            else {
                continue;
            };
            // Once the head has failed, a run of the base would have nothing to be compared with.
            if !self.head.contains_key(name) {
                continue;
            }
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
                }),
            }
        }
        batches
    }

    /// Adds a process run to the measurements.
    fn record(&mut self, side: Side, name: &str, run: ProcessRun) {
        for warning in &run.warnings {
            self.measurements
                .warnings
                .insert(format!("{name}: {warning}"));
        }
        self.measurements.conditions.clocks = self.executor.clocks();
        let Request {
            plan, selection, ..
        } = self.request;
        let (runnable, all) = self.side_mut(side);
        let progress = runnable
            .get_mut(name)
            .expect("only runnable benchmarks are run");
        progress.runs += 1;
        progress.time += run.took;
        let mut readings = run
            .readings
            .under(&progress.benchmark.prefix(progress.gpus));
        readings.retain(|id| selection.includes(id, plan));
        all.absorb(readings);
        all.require_runs(name, progress.runs);
    }

    /// Stops running a benchmark on one side, and puts `reading` in place of its figures.
    ///
    /// Its earlier figures go too, since a benchmark that fails now and then is broken.
    fn retire(&mut self, side: Side, name: &str, reading: Reading) {
        let (runnable, all) = self.side_mut(side);
        runnable.remove(name);
        all.retain(|id| id.owners().all(|owner| owner != name));
        all.absorb(Readings::whole(name, reading));
    }

    /// One side's runnable benchmarks and its readings.
    fn side_mut(&mut self, side: Side) -> (&mut BTreeMap<&'a str, Progress<'a>>, &mut Readings) {
        match side {
            Side::Head => (&mut self.head, &mut self.measurements.readings),
            Side::Base => {
                let base = self
                    .measurements
                    .base
                    .as_mut()
                    .expect("only a paired check has a base side");
                (&mut self.base, &mut base.readings)
            }
        }
    }

    fn finish(mut self) -> Measurements {
        for (name, progress) in self.head {
            if progress.runs > 0 {
                let mean = progress.time / progress.runs as u32;
                self.measurements.pace.insert(name.into(), mean);
            }
        }
        self.measurements
    }
}

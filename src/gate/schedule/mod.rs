//! The main loop: which benchmark runs next, on which side, and when to stop.
//!
//! Measuring goes in rounds. In each round, every benchmark that still needs evidence gets one
//! process run, or one pair of them. An [`Executor`] does the work, so this file has no I/O.

mod budget;
mod narrowing;
mod prepare;
mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Gate;
use super::unsettled::UnsettledResults;
use crate::model::{Base, Baselines, Measurements, Reading, Readings, Side};
use crate::plan::{Abort, Benchmark, Executor, Plan, Selection};

/// What is to be measured.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The config of the head side.
    pub plan: &'a Plan,
    /// Which of its benchmarks to run, and which of their results to keep.
    pub selection: &'a Selection,
    /// The baselines, whose names the results keep.
    pub baselines: Option<&'a Baselines>,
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
    match scheduler.run(count) {
        Ok(()) => {}
        Err(Abort::OutOfTime) => scheduler.run_out_of_time(),
        Err(Abort::Cancelled | Abort::StaleBuild) => scheduler.measurements.cut_short = true,
        Err(Abort::Runner(fault)) => {
            scheduler.measurements.cut_short = true;
            scheduler.measurements.conditions.faults.push(fault);
        }
    }
    scheduler.finish()
}

/// A benchmark that is built and has not failed, on one side.
struct Progress<'a> {
    benchmark: &'a Benchmark,
    gpus: usize,
    /// Its whole runs.
    whole: Runs,
    /// Its runs that were narrowed to some cases.
    narrowed: Runs,
    /// How many cases a whole run has, selected or not.
    case_count: usize,
}

/// Some process runs of a benchmark.
#[derive(Clone, Copy, Default)]
struct Runs {
    count: usize,
    time: Duration,
    /// How long the whole batch of the last of them took.
    last: Duration,
}

impl Runs {
    /// Adds a run, which took an equal share of the time of a batch of this size.
    fn add(&mut self, took: Duration, batch_size: usize) {
        self.count += 1;
        self.time += took;
        self.last = took * batch_size as u32;
    }
}

/// The next process run, or pair of them, of one benchmark.
struct Wanted<'a> {
    benchmark: &'a Benchmark,
    /// The ids of the cases that it is narrowed to. A whole run has none.
    cases: Option<BTreeSet<String>>,
    unsettled: UnsettledResults,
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
        for round in 1.. {
            let wanted = match &mut count {
                RunCount::Fixed(runs) => self.short_of(*runs),
                RunCount::UntilSettled(gate) => self.in_doubt(gate),
            };
            let steps = self.within_budget(step::grouped(wanted));
            if steps.is_empty() {
                break;
            }
            for step in &steps {
                self.announce(round, steps.len(), step);
                let result = self.run_step(step);
                if matches!(result, Err(Abort::OutOfTime)) {
                    let name = &step[0].benchmark.name;
                    let warning = format!(
                        "{name}: a run was stopped at the end of --budget; if it should have ended by then, it hangs"
                    );
                    self.measurements.warnings.insert(warning);
                }
                result?;
            }
        }
        Ok(())
    }

    /// The next run of each benchmark that has fewer than `runs` of them.
    fn short_of(&mut self, runs: usize) -> Vec<Wanted<'a>> {
        let mut wanted = Vec::new();
        for benchmark in self.runnable() {
            let name = benchmark.name.as_str();
            if self.head[name].narrowed.count == runs && self.adopt_narrowed_runs(benchmark) {
                continue;
            }
            if self.head[name].whole.count < runs {
                wanted.push(Wanted {
                    benchmark,
                    cases: self.cases_for_baselines(benchmark, runs),
                    unsettled: UnsettledResults::default(),
                });
            }
        }
        wanted
    }

    /// The next run of each benchmark that is short of `min_runs`, or is not settled and has time left.
    fn in_doubt(&mut self, gate: &mut Gate) -> Vec<Wanted<'a>> {
        let mut by_benchmark = gate.unsettled(&self.measurements);
        let mut wanted = Vec::new();
        for benchmark in self.runnable() {
            let unsettled = by_benchmark
                .remove(benchmark.name.as_str())
                .unwrap_or_default();
            let cases = if self.is_short_of_min_runs(benchmark) {
                self.cases_known_ahead(benchmark)
            } else if !unsettled.results.is_empty() && self.has_time(benchmark) {
                self.cases_in_doubt(benchmark, &unsettled)
            } else {
                continue;
            };
            wanted.push(Wanted {
                benchmark,
                cases,
                unsettled,
            });
        }
        wanted
    }

    /// The runs that a benchmark's `readings` hold.
    fn main_runs(&self, progress: &Progress) -> usize {
        if self
            .measurements
            .only_narrowed
            .contains(&progress.benchmark.name)
        {
            progress.narrowed.count
        } else {
            progress.whole.count
        }
    }

    fn is_short_of_min_runs(&self, benchmark: &Benchmark) -> bool {
        self.main_runs(&self.head[benchmark.name.as_str()]) < benchmark.budget.min_runs as usize
    }

    /// A benchmark's progress on each side that can run it.
    fn sides_of(&self, benchmark: &Benchmark) -> impl Iterator<Item = &Progress<'a>> {
        let name = benchmark.name.as_str();
        [self.head.get(name), self.base.get(name)]
            .into_iter()
            .flatten()
    }

    /// Whether a benchmark's runs on both sides have taken less than its `max_time`.
    fn has_time(&self, benchmark: &Benchmark) -> bool {
        let times = self
            .sides_of(benchmark)
            .map(|it| it.whole.time + it.narrowed.time);
        times.sum::<Duration>() < benchmark.budget.max_time
    }

    /// The benchmarks that can run on the head side, in the config's order.
    fn runnable(&self) -> Vec<&'a Benchmark> {
        let all = self.request.plan.benchmarks.iter();
        all.filter(|benchmark| self.head.contains_key(benchmark.name.as_str()))
            .collect()
    }

    /// Stops running a benchmark on one side, and puts `reading` in place of its figures.
    ///
    /// Its earlier figures go too, since a benchmark that fails now and then is broken.
    fn retire(&mut self, side: Side, name: &str, reading: Reading) {
        self.runnable_mut(side).remove(name);
        self.narrowed_mut(side).remove_below(name);
        let all = self.readings_mut(side);
        all.remove_below(name);
        all.absorb(Readings::whole(name, reading));
    }

    fn runnable_mut(&mut self, side: Side) -> &mut BTreeMap<&'a str, Progress<'a>> {
        match side {
            Side::Head => &mut self.head,
            Side::Base => &mut self.base,
        }
    }

    fn readings_mut(&mut self, side: Side) -> &mut Readings {
        match (side, &mut self.measurements.base) {
            (Side::Base, Some(base)) => &mut base.readings,
            _ => &mut self.measurements.readings,
        }
    }

    fn narrowed_mut(&mut self, side: Side) -> &mut Readings {
        match (side, &mut self.measurements.base) {
            (Side::Base, Some(base)) => &mut base.narrowed,
            _ => &mut self.measurements.narrowed,
        }
    }

    fn finish(mut self) -> Measurements {
        for (name, Progress { whole, .. }) in self.head {
            if whole.count > 0 {
                let mean = whole.time / whole.count as u32;
                self.measurements.pace.insert(name.into(), mean);
            }
        }
        self.measurements
    }
}

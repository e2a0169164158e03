//! An executor that gives each process run the figure that a test has scripted for it.

use std::collections::HashMap;
use std::time::Duration;

use crate::gate::schedule::{self, BaseSide, Request, RunCount};
use crate::gate::{Gate, Policy};
use crate::model::*;
use crate::plan::*;

/// A noise of about 1%, with no trend. Each side starts at another place in it.
const NOISE: [f64; 7] = [0.0, 1.2, -0.7, 0.4, -1.4, 0.9, -0.3];

/// Gives the time of a benchmark's nth process run on a side, or `None` to fail that run.
pub type Times<'a> = &'a dyn Fn(&str, Side, usize) -> Option<f64>;

/// `time`, off by a noise of about `percent`.
pub fn noisy(time: f64, percent: f64, side: Side, run: usize) -> Option<f64> {
    let noise = NOISE[(run + 3 * side as usize) % NOISE.len()];
    Some(time * (1.0 + noise * percent / 100.0))
}

pub struct Scripted<'a> {
    times: Times<'a>,
    runs: HashMap<(String, usize), usize>,
    /// Each batch, as its benchmarks' names: in capitals on the head side.
    pub batches: Vec<String>,
    /// After this many batches the runner fails.
    pub lost_after: usize,
    /// The time budget, in minutes.
    pub budget: Option<u64>,
}

impl<'a> Scripted<'a> {
    pub fn new(times: Times<'a>) -> Self {
        Self {
            times,
            runs: HashMap::new(),
            batches: Vec::new(),
            lost_after: usize::MAX,
            budget: None,
        }
    }

    /// A check in which both sides have this config, and every process run takes a minute.
    pub fn check(&mut self, config: &Plan, baselines: &Baselines) -> Report {
        self.check_by(Policy::new(config, &Selection::default()), baselines)
    }

    /// The same, by a policy that says more than its config does.
    pub fn check_by(&mut self, policy: Policy, baselines: &Baselines) -> Report {
        let config = policy.plan;
        let mut gate = Gate::new(baselines, policy);
        let base = BaseSide {
            name: "base",
            plan: config,
            borrows_config: false,
        };
        let request = Request {
            plan: config,
            selection: policy.selection,
            baselines: None,
            base: Some(base),
        };
        let count = RunCount::UntilSettled(&mut gate);
        let measurements = schedule::measure(request, count, self, Measurements::default());
        gate.report(&measurements)
    }
}

impl Executor for Scripted<'_> {
    fn gpus_for(&self, _: &Benchmark) -> Result<usize, Unavailable> {
        Ok(1)
    }

    fn build(&mut self, _: Side, _: &Benchmark, _: usize) -> Result<Option<String>, Abort> {
        Ok(None)
    }

    fn acquire(&mut self, _: usize) -> Result<(), Abort> {
        Ok(())
    }

    fn announce(&mut self, _: &Turn) {}

    fn run(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort> {
        if self.batches.len() == self.lost_after {
            return Err(Abort::Runner("the GPU is lost".into()));
        }
        let names: String = batch.benchmarks.iter().map(|it| it.name.as_str()).collect();
        self.batches.push(if batch.side == Side::Head {
            names.to_uppercase()
        } else {
            names
        });
        let mut results = Vec::new();
        for benchmark in &batch.benchmarks {
            let runs = self
                .runs
                .entry((benchmark.name.clone(), batch.side as usize))
                .or_default();
            let time = (self.times)(&benchmark.name, batch.side, *runs);
            *runs += 1;
            results.push(time.map(process_run).ok_or("it crashed".into()));
        }
        Ok(results)
    }

    fn time_left(&self) -> Option<Duration> {
        let minutes = self.budget?.saturating_sub(self.batches.len() as u64);
        Some(Duration::from_secs(60 * minutes))
    }

    fn clocks(&self) -> Clocks {
        Clocks::Unknown
    }
}

fn process_run(time: f64) -> ProcessRun {
    let series = Series::new(&Unit::seconds(), Better::Lower, vec![Figure::single(time)]);
    let readings = [(MetricId::new("", "time"), Reading::Measured(series))];
    ProcessRun {
        readings: readings.into_iter().collect(),
        took: Duration::from_secs(60),
        ..ProcessRun::default()
    }
}

/// A config with a benchmark for each letter of `names`. Those from `x` on are kernels.
pub fn config(names: &str, max_runs: u32) -> Plan {
    let benchmark = |name: char| {
        let budget = Budget {
            min_runs: 1,
            max_runs,
            max_time: Duration::MAX,
        };
        Benchmark {
            budget,
            traits: Traits {
                shares_worker: name >= 'x',
                cases: Some(vec![String::new()]),
                ..Traits::default()
            },
            ..Benchmark::new(name.into(), Workload::default())
        }
    };
    Plan {
        benchmarks: names.chars().map(benchmark).collect(),
        ..Plan::empty(".".into())
    }
}

/// A baseline in seconds for the benchmark `a`, on every device.
pub fn baseline_of_a(baseline: Baseline) -> Baselines {
    let mut baselines = Baselines::default();
    let entries = [(MetricId::new("a", "time"), baseline)].into();
    baselines.add(BaselineSet {
        entries,
        ..BaselineSet::default()
    });
    baselines
}

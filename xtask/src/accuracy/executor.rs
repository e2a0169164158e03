//! An executor whose process runs are random draws. The product's own schedule drives it.

use std::time::Duration;

use fastrand::Rng;
use perf_gate::internals::{
    Abort, Batch, Benchmark, Better, Clocks, Executor, Figure, MetricId, ProcessRun, Reading,
    Series, Side, Turn, Unavailable, Unit,
};

use super::replay::{Circumstances, Suite};

/// How long every replayed process run takes, so that `max_time` applies as it would on a runner.
const RUN_TIME: Duration = Duration::from_secs(10);

/// A case that runs alone takes this share of its time, which is too far off for its runs to be pooled.
pub const WHEN_ALONE: f64 = 0.85;

/// One check or rebaseline of a suite, on one card.
pub struct ReplayExecutor<'a> {
    pub suite: &'a Suite,
    pub card: usize,
    /// The index of each benchmark whose time the head side changes, and the factor on it.
    pub slowed: &'a [(usize, f64)],
    /// How many process runs there have been.
    pub elapsed: usize,
    pub rng: &'a mut Rng,
}

impl ReplayExecutor<'_> {
    /// One process run: of one benchmark, or of those that are the cases of the suite's one command.
    fn run_process(&mut self, batch: &Batch, benchmark: &Benchmark) -> ProcessRun {
        let mut readings = Vec::new();
        for (index, bench) in self.suite.benches.iter().enumerate() {
            match &batch.cases {
                _ if !self.suite.is_one_command => {
                    if bench.name == benchmark.name {
                        readings.extend(self.draw(batch.side, index, "", 1.0));
                    }
                }
                None => readings.extend(self.draw(batch.side, index, &bench.name, 1.0)),
                Some(cases) if cases.names.contains(&bench.name) => {
                    readings.extend(self.draw(batch.side, index, &bench.name, WHEN_ALONE));
                }
                Some(_) => {}
            }
        }
        ProcessRun {
            readings: readings.into_iter().collect(),
            took: RUN_TIME,
            ..ProcessRun::default()
        }
    }

    fn draw(
        &mut self,
        side: Side,
        bench: usize,
        case: &str,
        scale: f64,
    ) -> Vec<(MetricId, Reading)> {
        let factors = self
            .slowed
            .iter()
            .filter(|it| it.0 == bench && side == Side::Head);
        let factor = factors.map(|it| it.1).product();
        let circumstances = Circumstances {
            card: self.card,
            bench,
            elapsed: self.elapsed,
            factor,
        };
        self.elapsed += 1;
        let values = (self.suite.draw)(&circumstances, self.rng);
        let readings = values.into_iter().enumerate();
        readings
            .map(|(metric, value)| {
                (
                    MetricId::new(case, format!("m{metric}")),
                    time(scale * value),
                )
            })
            .collect()
    }
}

/// A process run's reading of a time.
pub fn time(seconds: f64) -> Reading {
    let figures = vec![Figure::single(seconds)];
    Reading::Measured(Series::new(&Unit::seconds(), Better::Lower, figures))
}

impl Executor for ReplayExecutor<'_> {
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
        let benchmarks = batch.benchmarks.iter();
        Ok(benchmarks
            .map(|it| Ok(self.run_process(batch, it)))
            .collect())
    }

    fn time_left(&self) -> Option<Duration> {
        None
    }

    fn clocks(&self) -> Clocks {
        Clocks::Unknown
    }
}

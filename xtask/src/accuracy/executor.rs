//! An executor whose process runs are random draws. The product's own schedule drives it.

use std::time::Duration;

use fastrand::Rng;
use perf_gate::internals::{
    Abort, Batch, Benchmark, Better, Clocks, Executor, Figure, MetricId, ProcessRun, Reading,
    Series, Side, Step, Unavailable, Unit,
};

use super::replay::{Circumstances, Suite};

/// How long every replayed process run takes, so that `max_time` applies as it would on a runner.
const RUN_TIME: Duration = Duration::from_secs(10);

/// One check or rebaseline of a suite, on one card.
pub struct ReplayExecutor<'a> {
    pub suite: &'a Suite,
    pub card: usize,
    /// The index of the benchmark that the head side slows, and the factor on its time.
    pub slowed: Option<(usize, f64)>,
    /// How many process runs there have been.
    pub elapsed: usize,
    pub rng: &'a mut Rng,
}

impl ReplayExecutor<'_> {
    fn draw(&mut self, side: Side, benchmark: &Benchmark) -> ProcessRun {
        let bench = self
            .suite
            .benches
            .iter()
            .position(|it| it.name == benchmark.name)
            .expect("the plan is the suite's");
        let factor = match self.slowed {
            Some((slowed, factor)) if slowed == bench && side == Side::Head => factor,
            _ => 1.0,
        };
        let circumstances = Circumstances {
            card: self.card,
            bench,
            elapsed: self.elapsed,
            factor,
        };
        self.elapsed += 1;
        let values = (self.suite.draw)(&circumstances, self.rng);
        let readings = values.into_iter().enumerate().map(|(metric, value)| {
            let series = Series::new(&Unit::seconds(), Better::Lower, vec![Figure::single(value)]);
            (
                MetricId::new("", format!("m{metric}")),
                Reading::Measured(series),
            )
        });
        ProcessRun {
            readings: readings.collect(),
            format: None,
            warnings: Vec::new(),
            same_code: None,
            took: RUN_TIME,
        }
    }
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

    fn announce(&mut self, _: &Step) {}

    fn run(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort> {
        let benchmarks = batch.benchmarks.iter();
        Ok(benchmarks.map(|it| Ok(self.draw(batch.side, it))).collect())
    }

    fn time_left(&self) -> Option<Duration> {
        None
    }

    fn clocks(&self) -> Clocks {
        Clocks::Unknown
    }
}

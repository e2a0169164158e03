//! One attempt at a batch, with all that a way to measure needs for it.

use super::Measured;
use super::prepared::Prepared;
use super::sides::{Sides, Starter};
use crate::formats::trace;
use crate::model::{Cost, TracedRun};
use crate::plan::{Batch, Benchmark};

/// A batch, with all that it takes to run it.
pub struct BatchRun<'r, 'a> {
    pub batch: &'r Batch<'r>,
    pub prepared: &'r Prepared<'r>,
    pub starter: Starter<'r>,
    pub sides: &'r mut Sides<'a>,
    /// The check's cost so far.
    pub cost: &'r mut Cost,
    /// Whether this side has run the batch before, and so needs no warm-up unless it starts a server.
    pub is_warm: bool,
    /// The trace of the last command, in a run for an explanation.
    pub traced: Option<Result<TracedRun, trace::Error>>,
}

impl BatchRun<'_, '_> {
    /// Adds a process run to the cost of a benchmark that took part in it.
    pub fn count_run(&mut self, benchmark: &Benchmark, measured: &Measured) {
        let cost = self.cost.of(&benchmark.entry);
        cost.process_runs += 1;
        cost.case_runs += measured.as_ref().map_or(0, |it| it.readings.case_count());
    }
}

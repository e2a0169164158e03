//! One attempt at a batch, with all that a way to measure needs for it.

use std::any::Any;

use super::Measured;
use super::prepared::Prepared;
use super::sides::{Sides, Starter};
use crate::formats::trace;
use crate::model::{Cost, TracedRun};
use crate::plan::{Batch, Benchmark};

/// What the ways keep from one process run to the next, each as a type of its own.
#[derive(Default)]
pub struct Kept(Vec<Box<dyn Any>>);

impl Kept {
    /// Takes out what has been put here of a type, or else makes it anew.
    pub fn take<T: Any + Default>(&mut self) -> Box<T> {
        let found = self.0.extract_if(.., |it| it.is::<T>()).next();
        found.and_then(|it| it.downcast().ok()).unwrap_or_default()
    }

    pub fn put(&mut self, state: Box<dyn Any>) {
        self.0.push(state);
    }
}

/// A batch, with all that it takes to run it.
pub struct BatchRun<'r, 'a> {
    pub batch: &'r Batch<'r>,
    pub prepared: &'r Prepared<'r>,
    pub starter: Starter<'r>,
    pub sides: &'r mut Sides<'a>,
    pub kept: &'r mut Kept,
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

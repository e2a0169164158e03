//! What the gate tells the schedule of a benchmark that is not settled.

use std::collections::BTreeMap;

use super::comparison::Comparison;
use super::reference::Compared;
use crate::model::Reference;

/// The results of one benchmark that need more runs.
#[derive(Debug, Clone, Default)]
pub struct UnsettledResults {
    /// The id of each, and how likely it is to be a regression. More is likelier.
    pub results: BTreeMap<String, f64>,
    /// Whether one of them can only be settled by whole runs.
    pub needs_whole_runs: bool,
}

impl UnsettledResults {
    /// Adds a metric that is not settled.
    pub fn add(&mut self, metric: &Compared, comparison: &Comparison) {
        // A baseline was made from whole runs, and says nothing of a case that runs alone.
        self.needs_whole_runs |= metric.is_disputed || comparison.against != Reference::Base;
        let suspicion = suspicion(comparison);
        let known = self.results.entry(metric.id.benchmark.to_string());
        known
            .and_modify(|it| *it = it.max(suspicion))
            .or_insert(suspicion);
    }

    /// How likely the likeliest is to be a regression.
    pub fn highest_suspicion(&self) -> f64 {
        self.results
            .values()
            .copied()
            .fold(f64::NEG_INFINITY, f64::max)
    }
}

/// How many standard errors a change lies beyond its threshold.
///
/// A few runs can agree by chance, so the error is never taken to be below the threshold over their count.
fn suspicion(comparison: &Comparison) -> f64 {
    let shift = comparison.worst_shift();
    let seen = shift
        .noise
        .around(0.0)
        .next()
        .map_or(0.0, |it| it.error.variance.sqrt());
    let limit = comparison.limit.clamp(1e-6, 1.0);
    (shift.value - limit) / seen.hypot(limit / comparison.runs as f64)
}

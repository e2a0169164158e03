//! How strict a check is, and about what.

use std::collections::HashMap;

use crate::model::{
    Baseline, Baselines, CommitSettings, MetricId, OnUnclear, Percent, Plan, Selection,
};
use crate::stats::{SequentialTest, Variance};

/// Everything but the measurements and the baselines that a verdict depends on.
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    /// The thresholds and run limits. It may have no benchmarks if the results came from files.
    pub plan: &'a Plan,
    /// Baselines outside this selection are not expected to have results.
    pub selection: &'a Selection,
    /// The config from before the change, by which removed benchmarks are noticed.
    pub earlier_plan: Option<&'a Plan>,
    /// The baselines from before the change. Without them, nothing counts as accepted by it.
    pub earlier_baselines: Option<&'a Baselines>,
    /// The base branch's settings, whose baselines set the thresholds in place of the change's own.
    pub trusted: Option<&'a CommitSettings>,
    /// The variance between process runs of each metric, as the history shows it.
    pub recorded_noise: Option<&'a HashMap<MetricId, Variance>>,
    /// A threshold that outranks every other.
    pub threshold: Option<Percent>,
    /// Whether any `unclear` verdict or dropped result fails the check.
    pub strict: bool,
    /// Whether the runs came from files, so that no more can be made.
    pub fixed_runs: bool,
    /// How many jobs of a fleet share the one budget of false alarms.
    pub jobs: usize,
}

impl<'a> Policy<'a> {
    /// What the config says, and no more.
    pub fn new(plan: &'a Plan, selection: &'a Selection) -> Self {
        Self {
            plan,
            selection,
            earlier_plan: None,
            earlier_baselines: None,
            trusted: None,
            recorded_noise: None,
            threshold: None,
            strict: plan.unclear == OnUnclear::Fail,
            fixed_runs: false,
            jobs: 1,
        }
    }

    /// A metric's threshold: the flag's, else its baseline's, else its benchmark's, else the config's.
    pub fn threshold(&self, id: &MetricId, baseline: Option<&Baseline>) -> Percent {
        let of_benchmark = || self.plan.owner(id)?.threshold;
        self.threshold
            .or(baseline.and_then(|it| it.threshold))
            .or_else(of_benchmark)
            .unwrap_or(self.plan.threshold)
    }

    /// The most process runs that a metric can get on each side.
    pub(super) fn max_runs(&self, id: &MetricId) -> u32 {
        match self.plan.owner(id) {
            Some(benchmark) if !self.fixed_runs => benchmark.budget.max_runs,
            _ => 1,
        }
    }

    /// The test for one metric of a job that has `metrics` of them.
    pub(super) fn test(&self, id: &MetricId, metrics: usize) -> SequentialTest {
        SequentialTest::new(metrics * self.jobs, self.max_runs(id))
    }
}

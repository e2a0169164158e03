//! How strict a check is, and about what.

use std::collections::{BTreeMap, HashMap};

use super::constants::{BESIDE_GPU_TIME, FALSE_ALARMS};
use super::decision::Test;
use super::peers::Peers;
use crate::model::{Baseline, Baselines, Method, MetricId, Percent};
use crate::plan::{CommitSettings, OnUnclear, Plan, Rule, Selection};
use crate::stats::Variance;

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
    /// The same for single metrics, which outranks even that.
    pub thresholds: Option<&'a BTreeMap<MetricId, Percent>>,
    /// Whether a change to how output is read goes unquestioned, because both sides are long since merged.
    pub trusts_reading: bool,
    /// Whether an apparent gain gets more runs, because a culprit may be closed on the strength of it.
    pub confirms_gains: bool,
    /// Whether it goes on after a regression to find every other, as it must for commits that are not compared again.
    pub finds_all: bool,
    /// The config's rules that are in force on this subtype and this day.
    pub rules: &'a [Rule],
    /// Whether any `unclear` verdict fails the check, whatever the config says.
    pub strict: bool,
    /// Whether the runs came from files, so that no more can be made.
    pub fixed_runs: bool,
    /// How many jobs of a fleet share the one budget of false alarms.
    pub jobs: usize,
}

impl<'a> Policy<'a> {
    /// What the config says, apart from its rules.
    pub fn new(plan: &'a Plan, selection: &'a Selection) -> Self {
        Self {
            plan,
            selection,
            earlier_plan: None,
            earlier_baselines: None,
            trusted: None,
            recorded_noise: None,
            threshold: None,
            thresholds: None,
            trusts_reading: false,
            confirms_gains: false,
            finds_all: false,
            rules: &[],
            strict: false,
            fixed_runs: false,
            jobs: 1,
        }
    }

    /// A metric's threshold: the flag's, else its baseline's, else a rule's, else its benchmark's, else the config's.
    ///
    /// Where the GPU's own time gates too, only a baseline or a rule can hold a call's time to less than the host's noise.
    pub fn threshold(
        &self,
        id: &MetricId,
        baseline: Option<&Baseline>,
        method: Option<&str>,
    ) -> Percent {
        if let Some(given) = self.thresholds.and_then(|it| it.get(id)) {
            return *given;
        }
        let of_metric = baseline
            .and_then(|it| it.threshold)
            .or_else(|| self.by_rule(id, |rule| rule.threshold));
        let of_benchmark = || self.plan.owner(id)?.threshold;
        let chosen = self
            .threshold
            .or(of_metric)
            .or_else(of_benchmark)
            .unwrap_or(self.plan.threshold);
        if method == Some(Method::CALL_WITH_GPU_WORK) && of_metric.is_none() {
            return Percent::from_fraction(chosen.fraction().max(BESIDE_GPU_TIME));
        }
        chosen
    }

    /// A setting of the last rule that has it and matches the metric.
    fn by_rule<T>(&self, id: &MetricId, setting: impl Fn(&'a Rule) -> Option<T>) -> Option<T> {
        let mut last_first = self.rules.iter().rev();
        last_first.find_map(|rule| setting(rule).filter(|_| rule.matches(id)))
    }

    /// Whether an `unclear` verdict of this metric fails the check.
    pub fn fails_if_unclear(&self, id: &MetricId) -> bool {
        let by_rule = self.by_rule(id, |rule| rule.unclear);
        self.strict || by_rule.unwrap_or(self.plan.unclear) == OnUnclear::Fail
    }

    /// Whether no `unclear` verdict at all is allowed, but for those that a rule excepts.
    pub fn is_strict(&self) -> bool {
        self.strict || self.plan.unclear == OnUnclear::Fail
    }

    /// The note for a metric that is in quarantine, if it is.
    pub fn quarantine(&self, id: &MetricId) -> Option<String> {
        let (reason, until) =
            self.by_rule(id, |rule| rule.quarantine.as_ref().zip(rule.until.as_ref()))?;
        Some(format!("in quarantine until {until}: {reason}"))
    }

    /// The test for one metric of a job in which `metrics` of them share the false alarms.
    pub fn test(&self, id: &MetricId, metrics: usize, peers: Peers) -> Test {
        let benchmark = self.plan.owner(id).filter(|_| !self.fixed_runs);
        Test {
            level: FALSE_ALARMS / (metrics * self.jobs).max(1) as f64,
            max_runs: benchmark.map_or(1, |it| it.budget.max_runs as usize),
            peers,
        }
    }
}

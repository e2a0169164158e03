//! Turns a run, baselines and a policy into a report, or asks for more runs. No I/O.

mod comparison;
mod noise;
mod outcome;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use crate::model::{
    Baselines, Finding, MetricId, Percent, Plan, Reading, Report, Run, Selection, Series, Verdict,
};
use crate::stats::{Answer, Look, Moments, Rule, median};
use comparison::{Comparison, Refusal};

/// How strict a check is, and about what.
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    /// Thresholds and run budgets. Has no benchmarks where the results came from files.
    pub plan: &'a Plan,
    /// Baselines outside it are not expected to have results.
    pub selection: &'a Selection,
    /// Outranks every other threshold.
    pub threshold: Option<Percent>,
    /// Whether a single `unclear` makes the check unfit.
    pub strict: bool,
    /// Whether the runs are all that there will ever be.
    pub fixed_runs: bool,
}

/// The judge of one check.
#[derive(Debug)]
pub struct Gate<'a> {
    baselines: &'a Baselines,
    policy: Policy<'a>,
    /// Metrics that have passed. Among hundreds from one process, some would otherwise always
    /// drift back into doubt and keep it running.
    cleared: HashSet<MetricId>,
}

impl<'a> Gate<'a> {
    /// A judge that has seen nothing yet.
    pub fn new(baselines: &'a Baselines, policy: Policy<'a>) -> Self {
        Self { baselines, policy, cleared: HashSet::new() }
    }

    /// The config entries that another process run could help to settle.
    pub fn suspects(&mut self, run: &Run) -> BTreeSet<&'a str> {
        let metrics = run.readings.measured().count();
        let mut suspects = BTreeSet::new();
        for (id, series) in run.readings.measured() {
            let Some(entry) = self.policy.plan.owner(id) else { continue };
            if series.figures.len() >= entry.budget.max_runs as usize {
                continue;
            }
            let Ok(comparison) = self.compare(run, id, series) else { continue };
            if comparison.is_within_threshold() && self.cleared.contains(id) {
                continue;
            }
            match comparison.early_answer(&self.rule(id, metrics)) {
                Some(Answer::Within | Answer::Better) => drop(self.cleared.insert(id.clone())),
                Some(Answer::Worse | Answer::Open) => {}
                None => drop(suspects.insert(entry.name.as_str())),
            }
        }
        suspects
    }

    /// The verdicts on everything measured so far.
    pub fn report(&self, run: &Run) -> Report {
        let metrics = run.readings.measured().count();
        let mut notes = outcome::Notes::of(run);
        let mut results = Vec::new();
        for (id, series) in run.readings.measured() {
            let mut finding = described(id, series);
            match self.compare(run, id, series) {
                Ok(comparison) => {
                    let rule = self.rule(id, metrics);
                    comparison.conclude(&mut finding, &rule, rule.answer(&comparison.evidence, Look::Last));
                }
                Err(refusal) => notes.refused(&mut finding, refusal),
            }
            if let Some(found) = self.baselines.lookup(run.subtype.as_ref(), id) {
                finding.baseline_subtype = found.set.subtype.clone();
                notes.used(found);
            }
            results.push(finding);
        }
        results.extend(self.unmeasured(run));
        notes.into_report(results, self.baselines, self.policy.strict)
    }

    /// Findings for baselines without a figure, then for failures and skips without a baseline.
    fn unmeasured(&self, run: &Run) -> Vec<Finding> {
        let finding = |id: &MetricId, reading: Option<&Reading>| {
            let (verdict, note) = match reading {
                Some(Reading::Measured(_)) => return None,
                Some(Reading::Skipped(reason)) => (Verdict::Skipped, reason.as_str()),
                Some(Reading::Failed(cause)) => (Verdict::Failed, cause.lines().next().unwrap_or_default()),
                None if run.conditions.faults.is_empty() => {
                    (Verdict::Missing, "it has a baseline, but no result")
                }
                None => (Verdict::Missing, "it was not measured"),
            };
            let mut finding = Finding { note: Some(note.into()), ..Finding::new(id.clone(), verdict) };
            if let Some(found) = self.baselines.lookup(run.subtype.as_ref(), id) {
                finding.unit = Some(found.entry.unit.base());
                finding.baseline = Some(found.entry.base_value());
                finding.baseline_subtype = found.set.subtype.clone();
            }
            Some(finding)
        };
        let mut findings = Vec::new();
        let mut listed = HashSet::new();
        for id in self.baselines.ids(run.subtype.as_ref()) {
            if self.policy.selection.includes(id, self.policy.plan) {
                let covering = run.readings.covering(id);
                listed.extend(covering.map(|(id, _)| id));
                findings.extend(finding(id, covering.map(|(_, reading)| reading)));
            }
        }
        let rest = run.readings.iter().filter(|(id, _)| !listed.contains(id));
        findings.extend(rest.filter_map(|(id, reading)| finding(id, Some(reading))));
        findings
    }

    fn compare(&self, run: &Run, id: &MetricId, series: &Series) -> Result<Comparison, Refusal> {
        let entry = self.baselines.lookup(run.subtype.as_ref(), id).ok_or(Refusal::NoBaseline)?.entry;
        let Policy { plan, threshold, .. } = self.policy;
        let threshold = threshold
            .or(entry.threshold)
            .or_else(|| plan.owner(id).and_then(|benchmark| benchmark.threshold))
            .unwrap_or(plan.threshold);
        Comparison::with_baseline(series, &run.conditions, entry, threshold)
    }

    fn rule(&self, id: &MetricId, metrics: usize) -> Rule {
        let entry = self.policy.plan.owner(id).filter(|_| !self.policy.fixed_runs);
        Rule::new(metrics, entry.map_or(1, |entry| entry.budget.max_runs))
    }
}

/// What a metric's own runs say, before any comparison.
fn described(id: &MetricId, series: &Series) -> Finding {
    let samples: Moments = series.figures.iter().map(|run| Moments::new(run.samples, run.mean, run.sd)).sum();
    Finding {
        unit: Some(series.unit.clone()),
        better: Some(series.better),
        value: Some(median(&series.medians())),
        runs: series.figures.len(),
        mean: Some(samples.mean),
        sd: samples.sd(),
        method: series.method.clone(),
        bytes: series.bytes,
        figures: series.figures.clone(),
        ..Finding::new(id.clone(), Verdict::New)
    }
}

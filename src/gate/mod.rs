//! Turns a run, baselines and a policy into a report, or asks for more runs. No I/O.

#[cfg(feature = "github")]
pub mod accept;
mod bisect;
mod comparison;
mod enforce;
mod merge;
mod noise;
mod outcome;
mod reference;
pub mod schedule;
mod sensitivity;
#[cfg(test)]
mod tests;
mod trust;
mod update;

use std::collections::{BTreeSet, HashSet};

use crate::model::{
    Baseline, Baselines, CommitSettings, Finding, Gpus, Measurements, MetricId, Percent, Plan,
    Reading, Reference, Report, Selection, Series, Verdict,
};
use crate::stats::{Decision, Moments, SequentialTest, median};
pub use bisect::Search;
use comparison::Refusal;
pub use enforce::enforce;
pub use merge::merge;
use outcome::Notes;
use reference::{Accepted, Judged};
pub use sensitivity::sensitivity;
pub use trust::{adopt, changes};
pub use update::{Update, drop_card};

/// How strict a check is, and about what.
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    /// Thresholds and run budgets. Has no benchmarks where the results came from files.
    pub plan: &'a Plan,
    /// Baselines outside it are not expected to have results.
    pub selection: &'a Selection,
    /// The base commit's baselines, by which accepted changes are known.
    pub base_baselines: Option<&'a Baselines>,
    /// The rules whose baseline entries set the thresholds, in place of the change's own.
    pub trusted: Option<&'a CommitSettings>,
    /// Outranks every other threshold.
    pub threshold: Option<Percent>,
    /// Whether a single `unclear` makes the check unfit.
    pub strict: bool,
    /// Whether the runs are all that there will ever be.
    pub fixed_runs: bool,
}

impl<'a> Policy<'a> {
    /// What the config says, and no more.
    pub fn new(plan: &'a Plan, selection: &'a Selection) -> Self {
        Self {
            plan,
            selection,
            base_baselines: None,
            trusted: None,
            threshold: None,
            strict: false,
            fixed_runs: false,
        }
    }

    /// The flag's, else the baseline entry's, else the benchmark's, else the config's.
    pub fn threshold(&self, id: &MetricId, entry: Option<&Baseline>) -> Percent {
        let of_benchmark = || {
            self.plan
                .owner(id)
                .and_then(|benchmark| benchmark.threshold)
        };
        self.threshold
            .or(entry.and_then(|entry| entry.threshold))
            .or_else(of_benchmark)
            .unwrap_or(self.plan.threshold)
    }

    fn max_runs(&self, id: &MetricId) -> u32 {
        self.plan
            .owner(id)
            .filter(|_| !self.fixed_runs)
            .map_or(1, |entry| entry.budget.max_runs)
    }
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
        Self {
            baselines,
            policy,
            cleared: HashSet::new(),
        }
    }

    /// The config entries that another process run, or pair of runs, could help to settle.
    pub fn unsettled(&mut self, run: &Measurements) -> BTreeSet<&'a str> {
        let metrics = run.readings.measured().count();
        let mut suspects = BTreeSet::new();
        for (id, series) in run.readings.measured() {
            let Some(entry) = self.policy.plan.owner(id) else {
                continue;
            };
            let wanted = match self.judge(run, id, series).comparison {
                Err(refusal) => refusal == Refusal::Unpaired,
                Ok(_) if series.figures.len() >= entry.budget.max_runs as usize => false,
                Ok(comparison) if !comparison.evidence.is_over() && self.cleared.contains(id) => {
                    false
                }
                Ok(comparison) => {
                    let max_runs = entry.budget.max_runs;
                    let answer = comparison
                        .early_answer(&SequentialTest::new(metrics, max_runs), max_runs as usize);
                    // A pass by the baseline says nothing of a pair that may yet follow.
                    let stands = run.base.is_none() || comparison.against == Reference::Base;
                    if stands && matches!(answer, Some(Decision::Within | Decision::Better)) {
                        self.cleared.insert(id.clone());
                    }
                    answer.is_none()
                }
            };
            suspects.extend(wanted.then_some(entry.name.as_str()));
        }
        suspects
    }

    /// The verdicts on everything measured so far.
    pub fn report(&self, run: &Measurements) -> Report {
        let metrics = run.readings.measured().count();
        let mut notes = Notes::of(run);
        let findings = run
            .readings
            .measured()
            .map(|(id, series)| self.finding(run, id, series, metrics, &mut notes));
        let mut results: Vec<_> = findings.collect();
        results.extend(self.unmeasured(run));
        for filter in self
            .policy
            .selection
            .idle_filters(results.iter().map(|finding| &finding.id))
        {
            notes.warn(format!("--filter {filter} matches nothing"));
        }
        notes.into_report(results, self.baselines, self.policy.strict)
    }

    fn finding<'r>(
        &self,
        run: &Measurements,
        id: &MetricId,
        series: &Series,
        metrics: usize,
        notes: &mut Notes<'r>,
    ) -> Finding
    where
        'a: 'r,
    {
        let Judged {
            comparison,
            stored,
            beside,
            accepted,
        } = self.judge(run, id, series);
        let mut finding = described(id, series);
        finding.baseline_subtype = stored.and_then(|found| found.set.subtype.clone());
        finding.pooled = stored.is_some_and(|found| found.entry.cards.len() > 1);
        if let Some(Accepted { from, reason }) = accepted {
            (finding.accepted_from, finding.accepted) = (from, reason.map(String::from));
        }
        if let Some((_, Reading::Measured(base))) = run
            .base
            .as_ref()
            .and_then(|base| base.readings.covering(id))
        {
            finding.base = Some(median(&base.medians()));
            finding.base_sd = all_samples(base).sd();
            finding.base_figures = base.figures.clone();
        }
        let max_runs = self.policy.max_runs(id);
        let rule = SequentialTest::new(metrics, max_runs);
        match comparison {
            Err(refusal) => notes.refused(&mut finding, refusal),
            Ok(comparison) => {
                comparison.conclude(&mut finding, &rule);
                let had_runs_left = run.cut_short && series.figures.len() < max_runs as usize;
                match (finding.verdict, beside) {
                    // Whatever stopped the runner may have slowed its last good runs too.
                    (Verdict::Regressed, _)
                        if had_runs_left
                            && comparison.early_answer(&rule, max_runs as usize).is_none() =>
                    {
                        (finding.verdict, finding.note) = (
                            Verdict::Unclear,
                            Some("the check ended before it was confirmed".into()),
                        );
                    }
                    (Verdict::Pass | Verdict::Improved, Some(beside))
                        if beside.evidence.is_over() =>
                    {
                        beside.conclude(&mut finding, &rule);
                        (finding.verdict, finding.note) = (
                            Verdict::Inherited,
                            Some("the base commit is as slow here".into()),
                        );
                    }
                    _ => {}
                }
            }
        }
        if let Some(found) = stored.filter(|_| finding.against == Some(Reference::Baseline)) {
            notes.used(found);
        }
        finding
    }

    /// Whether a baseline is of an entry for all GPUs, which ran on another number of them here.
    fn is_of_another_count(&self, run: &Measurements, id: &MetricId) -> bool {
        let entry = self
            .policy
            .plan
            .owner(id)
            .filter(|entry| entry.gpus == Some(Gpus::All));
        entry.zip(run.gpus).is_some_and(|(entry, cards)| {
            id.benchmark
                .starts_with(&format!("{}{}", entry.name, Gpus::IN_ID))
                && id.owners().all(|owner| owner != entry.prefix(cards))
        })
    }

    /// Findings for baselines without a figure, then for failures and skips without a baseline.
    fn unmeasured(&self, run: &Measurements) -> Vec<Finding> {
        let finding = |id: &MetricId, reading: Option<&Reading>| {
            let (verdict, note) = match reading {
                Some(Reading::Measured(_)) => return None,
                Some(Reading::Shown(series))
                    if self.baselines.lookup(run.subtype.as_ref(), id).is_none() =>
                {
                    let note = Some("shown only; `include` would gate it".into());
                    return Some(Finding {
                        verdict: Verdict::Skipped,
                        note,
                        ..described(id, series)
                    });
                }
                Some(Reading::Shown(_)) => {
                    (Verdict::Missing, "it has a baseline, but no longer gates")
                }
                Some(Reading::Skipped(reason)) => (Verdict::Skipped, reason.as_str()),
                Some(Reading::Failed(cause)) => {
                    (Verdict::Failed, cause.lines().next().unwrap_or_default())
                }
                None if run.conditions.faults.is_empty() => {
                    (Verdict::Missing, "it has a baseline, but no result")
                }
                None => (Verdict::Missing, "it was not measured"),
            };
            let mut finding = Finding {
                note: Some(note.into()),
                ..Finding::new(id.clone(), verdict)
            };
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
            if self.policy.selection.includes(id, self.policy.plan)
                && !self.is_of_another_count(run, id)
            {
                let covering = run.readings.covering(id);
                listed.extend(covering.map(|(id, _)| id));
                findings.extend(finding(id, covering.map(|(_, reading)| reading)));
            }
        }
        let rest = run.readings.iter().filter(|(id, _)| !listed.contains(id));
        findings.extend(rest.filter_map(|(id, reading)| finding(id, Some(reading))));
        findings
    }
}

/// What a metric's own runs say, before any comparison.
fn described(id: &MetricId, series: &Series) -> Finding {
    let samples = all_samples(series);
    Finding {
        unit: Some(series.unit.clone()),
        better: Some(series.better),
        value: Some(median(&series.medians())),
        runs: series.figures.len(),
        mean: Some(samples.mean),
        sd: samples.sd(),
        method: series.method.clone(),
        details: series.details.clone(),
        figures: series.figures.clone(),
        ..Finding::new(id.clone(), Verdict::New)
    }
}

/// The moments of a metric's samples over all its process runs.
fn all_samples(series: &Series) -> Moments {
    series
        .figures
        .iter()
        .map(|run| Moments::new(run.samples, run.mean, run.sd))
        .sum()
}

//! From many verdicts to one outcome, with the messages that a reader needs beside them.

use std::collections::BTreeSet;

use super::Policy;
use super::comparison::NoComparison;
use crate::model::text::count;
use crate::model::{
    Baselines, Finding, Invocation, Match, Measurements, MetricId, Outcome, Reading, Report,
    Verdict,
};

const BASE_ADVICE: &str = "The base runs in a checkout of its own, which holds only what git tracks. \
    Its `build` must work there, and `[checkout] link` shares other files with it. \
    A change that repairs a broken benchmark must bring its baseline: `perf-gate rebaseline --comment REASON` writes one.";

/// Messages about a check as a whole, gathered while its metrics are judged. Each is given once.
pub struct Notes<'a> {
    pub measurements: &'a Measurements,
    unfit: BTreeSet<String>,
    pub errors: Vec<String>,
    warnings: BTreeSet<String>,
    cards_seen: BTreeSet<&'a str>,
    /// The failures of the base commit that left some metric with nothing to be compared with.
    fatal_on_base: BTreeSet<&'a MetricId>,
}

impl<'a> Notes<'a> {
    /// Starts from what went wrong while measuring.
    pub fn of(measurements: &'a Measurements) -> Self {
        let failures = measurements.readings.failures();
        Self {
            measurements,
            unfit: measurements.conditions.faults.iter().cloned().collect(),
            errors: failures
                .map(|(id, cause)| format!("{id}: {cause}"))
                .collect(),
            warnings: measurements.warnings.clone(),
            cards_seen: BTreeSet::new(),
            fatal_on_base: BTreeSet::new(),
        }
    }

    /// Adds a warning.
    pub fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    /// Gives its verdict to a metric that has no comparison.
    pub fn not_compared(&mut self, finding: &mut Finding, why: &NoComparison) {
        let (verdict, note) = match why {
            NoComparison::NoBaseline => return,
            NoComparison::BaseNotRun => (
                Verdict::Unclear,
                "the check ended before the base commit was run".into(),
            ),
            NoComparison::BaseFailed => {
                let base = self.measurements.base.as_ref();
                let failure = base.and_then(|base| base.readings.covering(&finding.id));
                self.fatal_on_base.extend(failure.map(|(id, _)| id));
                (
                    Verdict::Failed,
                    "not compared: the base commit gives no figure, and this change brings no baseline".into(),
                )
            }
            NoComparison::Mismatch(how) => {
                self.errors.push(format!(
                    "{}: {how}; if that is intended, rebaseline it",
                    finding.id
                ));
                (Verdict::Failed, how.clone())
            }
            NoComparison::Clocks(then) => {
                let now = self.measurements.conditions.clocks.describe();
                let then = then.describe();
                self.unfit.insert(format!(
                    "the clocks are {now} here, but were {then} for the baselines; set them alike with \
                     --clocks and [clocks], rebaseline, or use --against"
                ));
                (
                    Verdict::Unclear,
                    format!("not compared: the baseline's clocks were {then}"),
                )
            }
        };
        finding.verdict = verdict;
        finding.note = Some(note);
    }

    /// Warns of how the cards behind a baseline differ from this one.
    pub fn baseline_used(&mut self, Match { set, entry }: Match<'a>) {
        let here = &self.measurements.conditions;
        let Some(own) = &here.card else { return };
        let is_in_pool = entry.cards.contains_key(own);
        for id in entry.cards.keys() {
            let was_compared_with = !is_in_pool || id == own;
            if !was_compared_with || !self.cards_seen.insert(id.as_str()) {
                continue;
            }
            let differences = set
                .cards
                .get(id)
                .map(|card| card.differences(&here.facts))
                .unwrap_or_default();
            let source = if is_in_pool {
                "this card".into()
            } else {
                format!("another card ({id})")
            };
            if !differences.is_empty() {
                self.warn(format!(
                    "baselines come from {source}, with {}",
                    differences.join(", ")
                ));
            } else if !is_in_pool {
                self.warn(format!("baselines come from {source}"));
            }
        }
    }

    /// Tells of what failed on the base. That is an error only where no baseline could judge instead.
    fn report_base_failures(&mut self) {
        let Some(base) = &self.measurements.base else {
            return;
        };
        for (id, reading) in base.readings.iter() {
            let cause = match reading {
                Reading::Failed(cause) => cause.clone(),
                Reading::Skipped(reason) if self.fatal_on_base.contains(id) => {
                    format!("it is skipped: {reason}")
                }
                _ => continue,
            };
            if self.fatal_on_base.contains(id) {
                self.errors.push(format!(
                    "{id} cannot be compared, because on the base commit {cause}\n{BASE_ADVICE}"
                ));
            } else if !matches!(
                self.measurements.readings.covering(id),
                Some((_, Reading::Failed(_)))
            ) {
                self.warn(format!(
                    "{id} has no pair, because on the base commit {cause}"
                ));
            }
        }
    }

    /// Names the outcome, and sorts the findings.
    pub fn into_report(
        mut self,
        results: Vec<Finding>,
        dropped: Vec<MetricId>,
        baselines: &Baselines,
        policy: &Policy,
    ) -> Report {
        self.report_base_failures();
        if let Some(first) = self.measurements.not_reached.first() {
            let mut names = first.clone();
            if let more @ 1.. = self.measurements.not_reached.len() - 1 {
                names += &format!(" and {more} more");
            }
            self.unfit.insert(format!(
                "the time of --budget ran out before {names} could be measured"
            ));
        }
        let with = |verdict| {
            results
                .iter()
                .filter(|finding| finding.verdict == verdict)
                .count()
        };
        let unclear = with(Verdict::Unclear);
        let blocking = results.iter().filter(|finding| finding.blocks).count();
        let not_allowed = results
            .iter()
            .filter(|it| it.verdict == Verdict::Unclear && policy.fails_if_unclear(&it.id))
            .count();
        // Where both sides ran the same bytes, only noise can have left a verdict unclear.
        let is_noise = |finding: &Finding| {
            let mut owners = finding.id.owners();
            finding.verdict == Verdict::Unclear
                && owners.any(|it| self.measurements.unchanged.contains(it))
        };
        let is_settled = Finding::settle_check(&results)
            || results.iter().any(is_noise)
                && results
                    .iter()
                    .all(|it| is_noise(it) || it.verdict != Verdict::Unclear);
        let is_broken = !self.errors.is_empty()
            || !self.measurements.unreadable.is_empty()
            || with(Verdict::Missing) > 0;

        let mut inconclusive = false;
        if self.unfit.is_empty() {
            let metrics = count(unclear, "metric");
            if blocking > 0 {
                self.unfit.insert(format!(
                    "a slowdown of {} is probable, but not settled",
                    count(blocking, "metric")
                ));
            } else if not_allowed > 0 {
                let metrics = count(not_allowed, "metric");
                let why = if policy.is_strict() {
                    "a strict check allows none"
                } else {
                    "a rule with `unclear = \"fail\"` does not allow that"
                };
                self.unfit
                    .insert(format!("{metrics} stayed unclear, and {why}"));
            } else if !is_settled && !is_broken {
                inconclusive = true;
                if unclear > 0 {
                    self.unfit
                        .insert(format!("{metrics} stayed unclear, and nothing was settled"));
                } else {
                    self.errors.push(format!(
                        "nothing was compared: {}",
                        self.why_nothing(&results, baselines, policy)
                    ));
                }
            }
        }
        let outcome = if with(Verdict::Regressed) > 0 {
            Outcome::Regression
        } else if !self.unfit.is_empty() {
            Outcome::Unfit
        } else if is_broken || !is_settled {
            Outcome::Broken
        } else {
            Outcome::Pass
        };
        let mut report = Report {
            uncommitted: false,
            version: Report::VERSION,
            outcome,
            subtype: self.measurements.subtype.clone(),
            conditions: self.measurements.conditions.clone(),
            base: self
                .measurements
                .base
                .as_ref()
                .map(|base| base.name.clone()),
            time: None,
            stage: None,
            shard: None,
            narrowed_by: Vec::new(),
            inconclusive,
            changes: Vec::new(),
            results,
            explanations: self.measurements.explanations.clone(),
            inputs: self.measurements.inputs.clone(),
            commits: Vec::new(),
            dropped,
            unfit: self.unfit.into_iter().collect(),
            errors: self.errors,
            unreadable: self.measurements.unreadable.clone(),
            cost: self.measurements.cost.clone(),
            invocation: Invocation::default(),
            warnings: self.warnings.into_iter().collect(),
        };
        report.sort();
        report
    }

    fn why_nothing(&self, results: &[Finding], baselines: &Baselines, policy: &Policy) -> String {
        if results.is_empty() && self.measurements.cut_short {
            return "the check ended before anything was measured".into();
        }
        if results.is_empty() && policy.selection.is_a_shard() && !self.measurements.pace.is_empty()
        {
            return "no selected case fell to this shard, which `merge` allows; fewer shards would do".into();
        }
        if results.is_empty() {
            return "no benchmark was selected; check --filter, --tag and --shard".into();
        }
        if results
            .iter()
            .all(|finding| finding.verdict == Verdict::Skipped)
        {
            return "every benchmark was skipped".into();
        }
        let here = self.measurements.subtype.as_ref();
        let others: Vec<_> = baselines
            .subtypes()
            .filter(|key| Some(*key) != here)
            .map(|key| key.as_str())
            .collect();
        let device = here.map_or("this device", |key| key.as_str());
        let mut why = format!("no result has a baseline for {device}");
        if !others.is_empty() {
            why += &format!(" (those of {} do not apply)", others.join(", "));
        }
        why
    }
}

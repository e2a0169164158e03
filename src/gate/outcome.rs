//! From many verdicts to one outcome, with what a reader needs to know beside them.

use std::collections::BTreeSet;

use super::comparison::Refusal;
use crate::model::text::count;
use crate::model::{
    Baselines, Finding, Invocation, Match, Measurements, Outcome, Reading, Report, Verdict,
};

/// Remarks on a check as a whole, gathered while its metrics are judged. Each is made once.
pub struct Notes<'a> {
    run: &'a Measurements,
    unfit: BTreeSet<String>,
    errors: Vec<String>,
    warnings: BTreeSet<String>,
    cards_seen: BTreeSet<&'a str>,
}

impl<'a> Notes<'a> {
    /// Starts from what went wrong while measuring.
    pub fn of(run: &'a Measurements) -> Self {
        let failures = run
            .readings
            .iter()
            .filter_map(|(id, reading)| match reading {
                Reading::Failed(cause) => Some(format!("{id}: {cause}")),
                _ => None,
            });
        Self {
            run,
            unfit: run.conditions.faults.iter().cloned().collect(),
            errors: failures.collect(),
            warnings: run
                .warnings
                .iter()
                .cloned()
                .chain(about_base(run))
                .collect(),
            cards_seen: BTreeSet::new(),
        }
    }

    /// Adds a warning.
    pub fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    /// Gives a metric that has no comparison its verdict.
    pub fn refused(&mut self, finding: &mut Finding, refusal: Refusal) {
        (finding.verdict, finding.note) = match refusal {
            Refusal::NoBaseline => (Verdict::New, None),
            Refusal::Unpaired => (
                Verdict::Unclear,
                Some("the check ended before the base commit was run".into()),
            ),
            Refusal::BaseFailed => (
                Verdict::Unclear,
                Some("not compared: it fails on the base commit, and has no baseline".into()),
            ),
            Refusal::Mismatch(how) => {
                self.errors.push(format!(
                    "{}: {how}; if that is intended, rebaseline it",
                    finding.id
                ));
                (Verdict::Failed, Some(how))
            }
            Refusal::Clocks(then) => {
                let (now, then) = (self.run.conditions.clocks.describe(), then.describe());
                self.unfit.insert(format!(
                    "the clocks are {now} here, but were {then} for the baselines; set them alike with \
                     --clocks and [clocks], rebaseline, or use --against"
                ));
                (
                    Verdict::Unclear,
                    Some(format!("not compared: the baseline's clocks were {then}")),
                )
            }
        };
    }

    /// Says how the cards behind a baseline differ from this one.
    pub fn used(&mut self, Match { set, entry }: Match<'a>) {
        let here = &self.run.conditions;
        let Some(own) = &here.card else { return };
        let pooled = entry.cards.contains_key(own);
        for id in entry.cards.keys().filter(|id| !pooled || *id == own) {
            if !self.cards_seen.insert(id.as_str()) {
                continue;
            }
            let differences = set
                .cards
                .get(id)
                .map(|card| card.differences(&here.facts))
                .unwrap_or_default();
            let source = if pooled {
                "this card".into()
            } else {
                format!("another card ({id})")
            };
            match differences.join(", ") {
                none if none.is_empty() && pooled => false,
                none if none.is_empty() => self
                    .warnings
                    .insert(format!("baselines come from {source}")),
                some => self
                    .warnings
                    .insert(format!("baselines come from {source}, with {some}")),
            };
        }
    }

    /// Sorts the findings and names the outcome.
    pub fn into_report(
        mut self,
        results: Vec<Finding>,
        baselines: &Baselines,
        strict: bool,
    ) -> Report {
        let with = |verdict| {
            results
                .iter()
                .filter(|finding| finding.verdict == verdict)
                .count()
        };
        let settled = results.iter().any(|finding| finding.verdict.is_settled());
        let broken = !self.errors.is_empty()
            || !self.run.unreadable.is_empty()
            || with(Verdict::Missing) > 0;
        let unclear = with(Verdict::Unclear);
        let inconclusive = self.unfit.is_empty() && !(settled || broken || (strict && unclear > 0));

        if self.unfit.is_empty() && unclear > 0 && (strict || !(settled || broken)) {
            let why = if settled {
                "--strict allows none"
            } else {
                "nothing was settled"
            };
            self.unfit.insert(format!(
                "{} stayed unclear, and {why}",
                count(unclear, "metric")
            ));
        }
        if !settled && !broken && self.unfit.is_empty() {
            self.errors.push(format!(
                "nothing was compared: {}",
                self.why_nothing(&results, baselines)
            ));
        }
        let outcome = match () {
            () if with(Verdict::Regressed) > 0 => Outcome::Regression,
            () if !self.unfit.is_empty() => Outcome::Unfit,
            () if broken || !settled => Outcome::Broken,
            () => Outcome::Pass,
        };
        let mut report = Report {
            version: Report::VERSION,
            outcome,
            subtype: self.run.subtype.clone(),
            conditions: self.run.conditions.clone(),
            base: self.run.base.as_ref().map(|base| base.name.clone()),
            time: None,
            stage: None,
            shard: None,
            narrowed_by: Vec::new(),
            inconclusive,
            changes: Vec::new(),
            dropped: Vec::new(),
            results,
            unfit: self.unfit.into_iter().collect(),
            errors: self.errors,
            unreadable: self.run.unreadable.clone(),
            invocation: Invocation::default(),
            warnings: self.warnings.into_iter().collect(),
        };
        report.sort();
        report
    }

    fn why_nothing(&self, results: &[Finding], baselines: &Baselines) -> String {
        if results.is_empty() {
            return "no benchmark was selected; check --filter, --tag and --shard".into();
        }
        if results
            .iter()
            .all(|finding| finding.verdict == Verdict::Skipped)
        {
            return "every benchmark was skipped".into();
        }
        let here = self.run.subtype.as_ref();
        let others: Vec<_> = baselines
            .subtypes()
            .filter(|key| Some(*key) != here)
            .map(|k| k.as_str())
            .collect();
        let missing = format!(
            "no result has a baseline for {}",
            here.map_or("this device", |key| key.as_str())
        );
        if others.is_empty() {
            missing
        } else {
            format!("{missing} (those of {} do not apply)", others.join(", "))
        }
    }
}

/// What failed on the base side, and what only it reports. Neither is this change's to answer for.
fn about_base(run: &Measurements) -> impl Iterator<Item = String> {
    run.base
        .iter()
        .flat_map(|base| base.readings.iter())
        .filter_map(|(id, reading)| match reading {
            Reading::Failed(cause) => {
                Some(format!("{id} has no pair, for on the base commit {cause}"))
            }
            Reading::Measured(_) if run.readings.covering(id).is_none() => {
                Some(format!("only the base commit reports {id}"))
            }
            _ => None,
        })
}

//! One metric set against its reference.

use super::noise::{self, Error};
use crate::model::text::count;
use crate::model::{Better, Clocks, Conditions, Entry, Finding, Percent, Series, Verdict};
use crate::stats::{Answer, Estimate, Evidence, Look, Rule, Sample, median};

/// Sizes and counts that repeat exactly this often are taken at their word.
const RUNS_TO_CONVICT_UNTIMED: usize = 3;

/// Why a metric has no comparison.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// There is nothing to compare it with.
    NoBaseline,
    /// The baseline's clocks were in this other state.
    Clocks(Clocks),
    /// The two are not the same quantity.
    Mismatch(String),
}

/// A metric's runs against a reference value.
#[derive(Debug, Clone)]
pub struct Comparison {
    /// What the stopping rule needs.
    pub evidence: Evidence,
    error: Option<Error>,
    value: f64,
    reference: f64,
    better: Better,
    threshold: f64,
    runs: usize,
    timed: bool,
}

impl Comparison {
    /// Against a stored baseline.
    pub fn with_baseline(
        series: &Series,
        conditions: &Conditions,
        entry: &Entry,
        threshold: Percent,
    ) -> Result<Self, Refusal> {
        if !series.unit.same_kind(&entry.unit) {
            let (ours, theirs) = (&series.unit, &entry.unit);
            return Err(Refusal::Mismatch(format!(
                "the result is in {ours}, but its baseline is in {theirs}"
            )));
        }
        if let (Some(ours), Some(theirs)) = (&series.method, &entry.method)
            && ours != theirs
        {
            return Err(Refusal::Mismatch(format!("it was timed by {ours}, but its baseline by {theirs}")));
        }
        if !conditions.clocks.comparable(entry.clocks) {
            return Err(Refusal::Clocks(entry.clocks));
        }
        let medians = series.medians();
        let sample = Sample::of(&medians.iter().map(|value| value.ln()).collect::<Vec<_>>());
        let (reference, error) = noise::against_baseline(&sample, entry, conditions.card.as_ref());
        let absolute = entry.absolute_threshold.map_or(0.0, |amount| entry.unit.to_base(amount) / reference);
        let threshold = threshold.fraction().max(absolute);
        let better = entry.better.unwrap_or(series.better);
        let (value, sign) = (median(&medians), better.sign());
        let evidence = Evidence {
            observed: sign * (value / reference).ln(),
            estimate: error
                .map(|e| Estimate { value: sign * (sample.centre - reference.ln()), error: e.total() }),
            // A rate cannot fall by 100% or more, and the limit is then infinite.
            limit: sign * (sign * threshold).max(-1.0).ln_1p(),
        };
        let timed = series.unit.is_timed();
        Ok(Self { evidence, error, value, reference, better, threshold, runs: medians.len(), timed })
    }

    /// Whether the medians alone would pass.
    pub fn is_within_threshold(&self) -> bool {
        self.evidence.observed <= self.evidence.limit
    }

    /// The answer so far, or `None` where another run is worth its cost.
    pub fn early_answer(&self, rule: &Rule) -> Option<Answer> {
        let enough = if self.timed { rule.runs_to_convict() } else { RUNS_TO_CONVICT_UNTIMED };
        match rule.answer(&self.evidence, Look::Early) {
            answer @ (Answer::Within | Answer::Better) => Some(answer),
            _ if self.runs < enough => None,
            Answer::Open if !self.error.is_some_and(|error| error.is_mostly_fixed()) => None,
            answer => Some(answer),
        }
    }

    /// Fills in the verdict and its evidence.
    pub fn conclude(&self, finding: &mut Finding, rule: &Rule, answer: Answer) {
        finding.verdict = match answer {
            Answer::Worse => Verdict::Regressed,
            Answer::Within => Verdict::Pass,
            Answer::Better => Verdict::Improved,
            Answer::Open => Verdict::Unclear,
        };
        let ratio = self.value / self.reference;
        finding.better = Some(self.better);
        finding.baseline = Some(self.reference);
        finding.change = Some(ratio - 1.0);
        finding.threshold = Some(self.threshold);
        finding.interval = self.evidence.estimate.map(|estimate| {
            let factor = estimate.margin(0.025).exp().min(f64::MAX.sqrt());
            (ratio / factor - 1.0, ratio * factor - 1.0)
        });
        finding.note = (answer == Answer::Open).then(|| self.remedy(rule));
    }

    /// What would settle an open question, were the change to stay as it is.
    fn remedy(&self, rule: &Rule) -> String {
        let settles = |runs: &usize| {
            let Some(error) = self.error else { return true };
            let error = error.after(*runs as f64 / self.runs as f64, (runs - self.runs) as f64).total();
            let estimate = Some(Estimate { value: self.evidence.observed, error });
            rule.answer(&Evidence { estimate, ..self.evidence }, Look::Last) != Answer::Open
        };
        let candidates = std::iter::successors(Some(self.runs + 1), |runs| Some(runs + runs.div_ceil(4)));
        match candidates.take_while(|runs| *runs <= self.runs + 500).find(settles) {
            Some(runs) => format!("too noisy for {}; about {runs} would settle it", count(self.runs, "run")),
            None => {
                "more runs cannot settle it, for the baseline is too uncertain on this card; use --against, \
                     or record this card with `rebaseline --add --runs 20`"
                    .into()
            }
        }
    }
}

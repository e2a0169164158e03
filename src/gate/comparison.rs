//! One metric set against one reference: a stored baseline, or the base commit.

use super::noise::{self, CardIdentity, Expectation, Uncertainty};
use crate::model::text::count;
use crate::model::{
    Baseline, Better, Clocks, Conditions, Finding, Percent, Reference, Series, Unit, Verdict,
};
use crate::stats::{Decision, Evidence, Look, Sample, SequentialTest, median};

/// Sizes and counts that repeat exactly this often are taken at their word.
const RUNS_TO_CONVICT_UNTIMED: usize = 3;
/// With two modes, two pairs put a slower head in the fast mode and its base in the slow one too often.
const PAIRS_TO_PASS: usize = 3;
/// The chance that is left for a card's luck to hide a slowdown when the pair is skipped.
const DOUBT_TO_SKIP_PAIR: f64 = 0.005;

/// Why a metric has no comparison.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// There is nothing to compare it with.
    NoBaseline,
    /// The base commit has it, and it failed there.
    BaseFailed,
    /// The base commit has yet to be run.
    Unpaired,
    /// The baseline's clocks were in this other state.
    Clocks(Clocks),
    /// The two are not the same quantity.
    Mismatch(String),
}

/// What counts as a change for the worse.
#[derive(Debug, Clone, Copy)]
pub struct Threshold {
    better: Better,
    relative: f64,
    /// In base units.
    absolute: f64,
}

impl Threshold {
    /// A threshold, with what a baseline entry of the same kind adds to it.
    pub fn new(unit: &Unit, better: Better, entry: Option<&Baseline>, threshold: Percent) -> Self {
        let entry = entry.filter(|entry| entry.unit.same_kind(unit));
        Self {
            better: entry.and_then(|entry| entry.better).unwrap_or(better),
            relative: threshold.fraction(),
            absolute: entry
                .and_then(|entry| Some(entry.unit.to_base(entry.absolute_threshold?)))
                .unwrap_or(0.0),
        }
    }

    /// The share of `reference` by which a value must be worse.
    pub fn share_of(&self, reference: f64) -> f64 {
        self.relative.max(self.absolute / reference)
    }

    /// Logarithms, signed so that worse is more.
    fn badness(&self, values: &[f64]) -> Vec<f64> {
        values
            .iter()
            .map(|value| self.better.sign() * value.ln())
            .collect()
    }
}

/// A metric's runs against a reference value.
#[derive(Debug, Clone)]
pub struct Comparison {
    /// What the stopping rule needs.
    pub evidence: Evidence,
    /// What kind of reference it is.
    pub against: Reference,
    /// Its value.
    pub reference: f64,
    error: Option<Uncertainty>,
    value: f64,
    better: Better,
    threshold: f64,
    runs: usize,
    timed: bool,
}

fn same_quantity(
    series: &Series,
    unit: &Unit,
    method: Option<&String>,
    other: &str,
) -> Result<(), Refusal> {
    match series.method.as_ref().zip(method) {
        _ if !series.unit.same_kind(unit) => Err(Refusal::Mismatch(format!(
            "the result is in {}, but {other} is in {unit}",
            series.unit
        ))),
        Some((ours, theirs)) if ours != theirs => Err(Refusal::Mismatch(format!(
            "it was timed by {ours}, but {other} by {theirs}"
        ))),
        _ => Ok(()),
    }
}

impl Comparison {
    /// Against a stored baseline.
    pub fn with_baseline(
        series: &Series,
        conditions: &Conditions,
        entry: &Baseline,
        bar: Threshold,
    ) -> Result<Self, Refusal> {
        same_quantity(series, &entry.unit, entry.method.as_ref(), "its baseline")?;
        if !conditions.clocks.comparable(entry.clocks) {
            return Err(Refusal::Clocks(entry.clocks));
        }
        let medians = series.medians();
        let sample = Sample::of(&bar.badness(&medians));
        let whose = conditions
            .card
            .as_ref()
            .map_or(CardIdentity::Unknown, CardIdentity::Card);
        let Expectation {
            value: reference,
            centre,
            error,
        } = noise::against_baseline(&sample, entry, whose);
        let change = error.map(|error| (sample.centre - bar.better.sign() * centre.ln(), error));
        Ok(Self::new(
            &medians,
            &series.unit,
            (Reference::Baseline, reference),
            change,
            bar,
        ))
    }

    /// Against the base commit's runs on the same card.
    pub fn with_base(series: &Series, base: &Series, bar: Threshold) -> Result<Self, Refusal> {
        same_quantity(
            series,
            &base.unit,
            base.method.as_ref(),
            "the base commit's",
        )?;
        let (head, base) = (series.medians(), base.medians());
        // A check that was cut short may have half a pair.
        let pairs = head.len().min(base.len());
        let (head, base) = (&head[..pairs], &base[..pairs]);
        let found = noise::between_sides(&bar.badness(head), &bar.badness(base));
        let change = found.map(|(change, error, _)| (change, error));
        let mut comparison = Self::new(
            head,
            &series.unit,
            (Reference::Base, median(base)),
            change,
            bar,
        );
        comparison.evidence.ranks = found.map(|(.., ranks)| ranks).filter(|_| comparison.timed);
        Ok(comparison)
    }

    fn new(
        medians: &[f64],
        unit: &Unit,
        (against, reference): (Reference, f64),
        change: Option<(f64, Uncertainty)>,
        bar: Threshold,
    ) -> Self {
        let better = bar.better;
        let (value, sign, threshold) = (median(medians), better.sign(), bar.share_of(reference));
        let evidence = Evidence {
            observed: sign * (value / reference).ln(),
            estimate: change.map(|(change, error)| error.around(change)),
            ranks: None,
            // A rate cannot fall by 100% or more, and the limit is then infinite.
            limit: sign * (sign * threshold).max(-1.0).ln_1p(),
        };
        let (error, runs, timed) = (
            change.map(|(_, error)| error),
            medians.len(),
            unit.is_timed(),
        );
        Self {
            evidence,
            against,
            reference,
            error,
            value,
            better,
            threshold,
            runs,
            timed,
        }
    }

    /// Whether a slowdown of the threshold's size is ruled out, whatever this card's luck.
    ///
    /// A figure far below the baseline does not qualify: the baseline is then stale or the card is
    /// unlike the pool, and either could hide a slowdown.
    pub fn leaves_no_room(&self) -> bool {
        let Evidence {
            observed,
            estimate,
            limit,
            ..
        } = self.evidence;
        estimate
            .is_some_and(|estimate| observed.abs() + estimate.margin(DOUBT_TO_SKIP_PAIR) <= limit)
    }

    /// The answer so far, or `None` where another run is worth its cost.
    pub fn early_answer(&self, rule: &SequentialTest, max_runs: usize) -> Option<Decision> {
        let enough = if self.timed {
            rule.runs_for_rank_test()
        } else {
            RUNS_TO_CONVICT_UNTIMED
        };
        match rule.decide(&self.evidence, Look::Early) {
            _ if self.timed && self.against == Reference::Base && self.runs < PAIRS_TO_PASS => None,
            answer @ (Decision::Within | Decision::Better) => Some(answer),
            _ if self.runs < enough => None,
            Decision::Open if self.error.is_none_or(|error| !error.is_mostly_fixed()) => None,
            Decision::Open
                if !self.settled_by(self.runs, rule) && self.settled_by(max_runs, rule) =>
            {
                None
            }
            answer => Some(answer),
        }
    }

    /// Fills in the evidence, and the verdict that the runs so far allow.
    pub fn conclude(&self, finding: &mut Finding, rule: &SequentialTest) {
        let answer = rule.decide(&self.evidence, Look::Last);
        finding.verdict = match answer {
            Decision::Worse => Verdict::Regressed,
            Decision::Within => Verdict::Pass,
            Decision::Better => Verdict::Improved,
            Decision::Open => Verdict::Unclear,
        };
        finding.better = Some(self.better);
        finding.against = Some(self.against);
        finding.value = Some(self.value);
        finding.baseline = Some(self.reference);
        finding.change = Some(self.value / self.reference - 1.0);
        finding.threshold = Some(self.threshold);
        finding.interval = self
            .evidence
            .estimate
            .map(|estimate| estimate.interval(self.value / self.reference));
        finding.note = (answer == Decision::Open).then(|| self.remedy(rule));
    }

    /// Whether so many runs would settle it, were the change and its noise to stay as they are.
    fn settled_by(&self, runs: usize, rule: &SequentialTest) -> bool {
        let estimate = self
            .error
            .map(|error| error.with_runs(runs).around(self.evidence.observed));
        rule.decide(
            &Evidence {
                estimate,
                ranks: None,
                ..self.evidence
            },
            Look::Last,
        ) != Decision::Open
    }

    /// What would settle an open question.
    fn remedy(&self, rule: &SequentialTest) -> String {
        let candidates =
            std::iter::successors(Some(self.runs + 1), |runs| Some(runs + runs.div_ceil(4)));
        let too_noisy = format!("too noisy for {}", count(self.runs, "run"));
        match candidates
            .take_while(|runs| *runs <= self.runs + 500)
            .find(|runs| self.settled_by(*runs, rule))
        {
            Some(runs) => format!("{too_noisy}; about {runs} would settle it (max_runs, max_time)"),
            None if self
                .error
                .is_some_and(|error| error.with_runs(self.runs + 500).is_mostly_fixed()) =>
            {
                "the baseline is too uncertain on this card; --against would settle it, or else \
                 `rebaseline --add --runs 20` here"
                    .into()
            }
            None => {
                format!("{too_noisy}, or for any number; only a wider threshold would settle it")
            }
        }
    }
}

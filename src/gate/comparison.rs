//! The evidence on one metric against one reference: a baseline, or the base commit.
//!
//! Figures become logarithms here, signed so that worse is more. These are called scores.

use super::noise::{self, CardIdentity, Uncertainty};
use crate::model::{
    Baseline, Better, Clocks, Conditions, Percent, Reference, Series, Unit, WorkloadFacts, nonzero,
};
use crate::stats::{Evidence, Sample, Variance, median};

/// Why a metric has no comparison.
#[derive(Debug, Clone, PartialEq)]
pub enum NoComparison {
    /// There is nothing to compare it with.
    NoBaseline,
    /// The base commit has the benchmark, it failed there, and there is no baseline.
    BaseFailed,
    /// The check ended before the base commit was run.
    BaseNotRun,
    /// The baseline's clocks were in this other state.
    Clocks(Clocks),
    /// The two are not the same quantity, for this reason.
    Mismatch(String),
}

/// What counts as a change for the worse.
#[derive(Debug, Clone, Copy)]
pub struct Threshold {
    better: Better,
    relative: f64,
    /// The absolute threshold, in base units.
    absolute: f64,
}

impl Threshold {
    /// A relative threshold, with the direction and the absolute threshold that a baseline may add.
    pub fn new(
        unit: &Unit,
        better: Better,
        baseline: Option<&Baseline>,
        relative: Percent,
    ) -> Self {
        let mut threshold = Self {
            better,
            relative: relative.fraction(),
            absolute: 0.0,
        };
        if let Some(baseline) = baseline
            && baseline.unit.same_kind(unit)
        {
            threshold.better = baseline.better.unwrap_or(better);
            threshold.absolute = baseline
                .unit
                .to_base(baseline.absolute_threshold.unwrap_or(0.0));
        }
        threshold
    }

    /// The share of `reference` by which a value must be worse.
    pub fn share_of(&self, reference: f64) -> f64 {
        self.relative.max(self.absolute / nonzero(reference))
    }

    fn score(&self, value: f64) -> f64 {
        self.better.sign() * nonzero(value).ln()
    }

    fn scores(&self, values: &[f64]) -> Vec<f64> {
        values.iter().map(|value| self.score(*value)).collect()
    }
}

/// A metric's process runs against a reference value.
#[derive(Debug, Clone)]
pub struct Comparison {
    /// What the sequential test needs.
    pub evidence: Evidence,
    /// The sources of error behind the evidence's estimate.
    pub uncertainty: Option<Uncertainty>,
    /// What kind of reference it is.
    pub against: Reference,
    /// The reference's value, in base units.
    pub reference: f64,
    /// The median of the metric's runs.
    pub value: f64,
    pub better: Better,
    /// The threshold, as a share of the reference.
    pub threshold: f64,
    /// The process runs, or the pairs of them.
    pub runs: usize,
    /// The process runs behind the reference, or `None` if it is exact.
    pub reference_runs: Option<usize>,
    /// Whether a clock went into the figures. Sizes and counts can be exact, and timings never are.
    pub is_timed: bool,
    /// The least by which a run is worse than the run of the same rank on the other side: the best
    /// against the best, and so on. It is the minimum of the shift function of Doksum (1974).
    pub smallest_shift: f64,
    /// How far apart the scores of one side lie, at most.
    pub range: f64,
    /// The variance between runs that earlier measurements show, beyond what `uncertainty` holds.
    pub earlier_noise: Option<Variance>,
    /// Whether the other cases of its suite show that it needs no more runs to pass.
    pub is_screened: bool,
    /// Whether both sides run the same bytes.
    pub is_unchanged: bool,
    /// Whether each pair took turns in one process, on the same buffers.
    pub shares_buffers: bool,
}

impl Comparison {
    /// Compares with a stored baseline.
    pub fn with_baseline(
        series: &Series,
        conditions: &Conditions,
        baseline: &Baseline,
        threshold: Threshold,
        earlier_noise: Option<Variance>,
    ) -> Result<Self, NoComparison> {
        check_same_quantity(
            series,
            &baseline.unit,
            baseline.method.as_ref(),
            &baseline.workload,
            "its baseline",
        )?;
        // Release 0.1.0 recorded an administrator's lock as no lock.
        let may_be_same_lock =
            conditions.locked_by_administrator && baseline.clocks == Clocks::Unlocked;
        if !conditions.clocks.comparable(baseline.clocks) && !may_be_same_lock {
            return Err(NoComparison::Clocks(baseline.clocks));
        }
        let medians = series.medians();
        let scores = threshold.scores(&medians);
        let sample = Sample::of(&scores);
        let card = conditions
            .card
            .as_ref()
            .map_or(CardIdentity::Unknown, CardIdentity::Card);
        let expected = noise::against_baseline(&sample, baseline, card);
        let change = sample.centre - threshold.score(expected.centre);

        let mut comparison = Self::new(
            &medians,
            &series.unit,
            Reference::Baseline,
            expected.value,
            threshold,
        );
        comparison.uncertainty = expected.error;
        comparison.evidence.estimate = expected.error.map(|error| error.around(change));
        comparison.reference_runs =
            noise::runs_behind(baseline).map(|runs| runs as usize * baseline.cards.len().max(1));
        comparison.smallest_shift = sorted(&scores)[0] - threshold.score(expected.value);
        comparison.range = range(&scores)
            .max(range_implied_by(noise::of_baseline(baseline)))
            .max(range_implied_by(earlier_noise));
        comparison.earlier_noise = earlier_noise;
        Ok(comparison)
    }

    /// Compares with the base commit's runs on the same card.
    pub fn with_base(
        series: &Series,
        base: &Series,
        threshold: Threshold,
        earlier_noise: Option<Variance>,
    ) -> Result<Self, NoComparison> {
        check_same_quantity(
            series,
            &base.unit,
            base.method.as_ref(),
            &base.workload,
            "the base commit's",
        )?;
        // A check that was cut short may have half a pair.
        let pairs = series.figures.len().min(base.figures.len());
        let (head, reference) = (&series.medians()[..pairs], &base.medians()[..pairs]);
        let (ours, theirs) = (threshold.scores(head), threshold.scores(reference));

        let mut comparison = Self::new(
            head,
            &series.unit,
            Reference::Base,
            median(reference),
            threshold,
        );
        if series.details.shares_buffers && base.details.shares_buffers {
            let (change, uncertainty) = noise::within_processes(&series.figures, &base.figures);
            comparison.shares_buffers = true;
            comparison.uncertainty = Some(uncertainty);
            comparison.evidence.estimate =
                Some(uncertainty.around(threshold.better.sign() * change));
        } else if let Some((change, uncertainty, ranks)) = noise::between_sides(&ours, &theirs) {
            comparison.uncertainty = Some(uncertainty);
            comparison.evidence.estimate = Some(uncertainty.around(change));
            if comparison.is_timed {
                comparison.evidence.ranks = Some(ranks);
            }
        }
        let shifts = sorted(&ours)
            .into_iter()
            .zip(sorted(&theirs))
            .map(|(ours, theirs)| ours - theirs);
        comparison.reference_runs = Some(pairs);
        comparison.smallest_shift = shifts.fold(f64::INFINITY, f64::min);
        comparison.range = range(&ours)
            .max(range(&theirs))
            .max(range_implied_by(earlier_noise));
        comparison.earlier_noise = earlier_noise;
        Ok(comparison)
    }

    /// A comparison of the medians, with nothing known of the noise yet.
    fn new(
        medians: &[f64],
        unit: &Unit,
        against: Reference,
        reference: f64,
        threshold: Threshold,
    ) -> Self {
        let value = median(medians);
        let sign = threshold.better.sign();
        let share = threshold.share_of(reference);
        let observed = sign * (nonzero(value) / nonzero(reference)).ln();
        // A rate cannot fall by 100% or more, so such a threshold makes the limit infinite.
        let limit = sign * (sign * share).max(-1.0).ln_1p();
        Self {
            evidence: Evidence {
                observed,
                estimate: None,
                ranks: None,
                limit,
            },
            uncertainty: None,
            against,
            reference,
            value,
            better: threshold.better,
            threshold: share,
            runs: medians.len(),
            reference_runs: None,
            is_timed: unit.is_timed(),
            smallest_shift: observed,
            range: 0.0,
            earlier_noise: None,
            is_screened: false,
            is_unchanged: false,
            shares_buffers: false,
        }
    }

    /// Whether some other value is worse than the reference by more than the threshold.
    pub fn is_past_threshold(&self, value: f64) -> bool {
        let observed = self.better.sign() * (nonzero(value) / nonzero(self.reference)).ln();
        Evidence {
            observed,
            ..self.evidence
        }
        .is_over()
    }
}

fn check_same_quantity(
    series: &Series,
    unit: &Unit,
    method: Option<&String>,
    workload: &Option<WorkloadFacts>,
    other: &str,
) -> Result<(), NoComparison> {
    if !series.unit.same_kind(unit) {
        return Err(NoComparison::Mismatch(format!(
            "the result is in {}, but {other} is in {unit}",
            series.unit
        )));
    }
    if let (Some(ours), Some(theirs)) = (&series.method, method)
        && ours != theirs
    {
        return Err(NoComparison::Mismatch(format!(
            "it was timed by {ours}, but {other} by {theirs}"
        )));
    }
    if let Some(how) = WorkloadFacts::difference(&series.workload, workload) {
        return Err(NoComparison::Mismatch(format!(
            "it ran another workload than {other}: {how}"
        )));
    }
    Ok(())
}

fn sorted(scores: &[f64]) -> Vec<f64> {
    let mut sorted = scores.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The distance from the best score to the worst. Of three or more, the first is left out as cold.
fn range(scores: &[f64]) -> f64 {
    let warm = sorted(if scores.len() >= 3 {
        &scores[1..]
    } else {
        scores
    });
    warm[warm.len() - 1] - warm[0]
}

/// Five normal values span about 2.3 standard deviations, and so do five in two modes.
fn range_implied_by(noise: Option<Variance>) -> f64 {
    noise.map_or(0.0, |noise| 2.3 * noise.variance.sqrt())
}

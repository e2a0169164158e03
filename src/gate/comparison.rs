//! The evidence on one metric against one reference: a baseline, or the base commit.
//!
//! Figures become logarithms here, signed so that worse is more. These are called scores.

use super::constants::{
    FIRST_LOOK, GAIN_OVER_MARGIN, GROSS_SHIFT, PAIRS_FOR_A_GAIN, PLAUSIBLE, ROUNDING,
};
use super::noise::{self, CardIdentity, Noise};
use super::shift::Shift;
use crate::model::{
    Baseline, Better, Clocks, Conditions, Figure, Method, Percent, Reference, Series, Unit,
    WorkloadFacts, nonzero,
};
use crate::stats::{Sample, Variance, median};

/// Why a metric has no comparison.
#[derive(Debug, Clone, PartialEq)]
pub enum NoComparison {
    /// There is nothing to compare it with.
    NoBaseline,
    /// The base commit has the benchmark but fails or skips it, and the change brings no baseline.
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

    /// The same with another direction of improvement.
    pub fn towards(self, better: Better) -> Self {
        Self { better, ..self }
    }

    /// The share of `reference` by which a value must be worse.
    pub fn share_of(&self, reference: f64) -> f64 {
        self.relative.max(self.absolute / nonzero(reference))
    }

    fn score(&self, value: f64) -> f64 {
        self.better.sign() * nonzero(value).ln()
    }

    fn scores(&self, figures: &[Figure], value_of: fn(&Figure) -> f64) -> Vec<f64> {
        figures.iter().map(|it| self.score(value_of(it))).collect()
    }
}

/// A metric's process runs against a reference value.
#[derive(Debug, Clone)]
pub struct Comparison {
    /// The shift of the runs' medians.
    pub medians: Shift,
    /// The shift of their means, where they have several samples.
    pub means: Option<Box<Shift>>,
    /// The shift of the mean over all runs. Against a baseline, only what goes beyond that of the medians.
    pub overall: f64,
    /// The threshold, as a difference of scores.
    pub limit: f64,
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
    /// How many of those it takes before anything is decided.
    pub first_look: usize,
    /// Whether a clock went into the figures. Sizes and counts can be exact, and timings never are.
    pub is_timed: bool,
    /// Whether the reference is a baseline that was typed, and so has no error.
    pub is_exact: bool,
    /// Whether both sides run the same bytes.
    pub is_unchanged: bool,
    /// Whether a process may fall into a slow or a fast mode by chance, and so mislead a few runs.
    pub has_modes: bool,
}

impl Comparison {
    /// Compares with a stored baseline.
    pub fn with_baseline(
        series: &Series,
        conditions: &Conditions,
        baseline: &Baseline,
        threshold: Threshold,
        record: Option<Variance>,
    ) -> Result<Self, NoComparison> {
        check_same_quantity(
            series,
            &baseline.unit,
            baseline.method.as_ref(),
            &baseline.workload,
            "its baseline",
        )?;
        if !conditions.clocks.comparable(baseline.clocks) {
            return Err(NoComparison::Clocks(baseline.clocks));
        }
        let (figures, card) = (&series.figures[..], conditions.card.as_ref());
        let identity = card.map_or(CardIdentity::Unknown, CardIdentity::Card);
        let centre = threshold.score(noise::centre(identity, baseline));
        let shift = |value_of, reference: f64, of_one_run: Option<Variance>| {
            let mut scores = threshold.scores(figures, value_of);
            let seen = Sample::of(&scores).spread.or(of_one_run);
            scores.iter_mut().for_each(|it| *it -= reference);
            Shift::of(
                scores,
                Noise::against(baseline, identity, seen, figures.len()),
            )
        };
        let (medians, expected) = (
            shift(|it| it.median, centre, None),
            noise::expected_of(card, baseline),
        );
        let mut comparison = Self::new(
            series,
            figures,
            medians,
            Reference::Baseline,
            expected,
            threshold,
        );
        comparison.is_exact = noise::runs_behind(baseline).is_none();
        if comparison.is_timed && !comparison.is_exact {
            comparison.medians.noise.record = record;
        }
        let (ratio, mean_of): (_, fn(&Figure) -> f64) = match baseline.warm_mean_ratio {
            Some(ratio) => (Some(ratio), Figure::warm_mean),
            None => (baseline.mean_ratio, |it| it.mean),
        };
        if let Some(ratio) = ratio.filter(|_| comparison.is_timed && series.has_samples()) {
            let means = shift(
                mean_of,
                centre + threshold.score(ratio),
                noise::of_mean(&figures[0]),
            );
            // Another card or host moves the mean and the median alike.
            comparison.overall = means.value.min(means.value - comparison.medians.value);
            comparison.means = Some(means.into());
        }
        Ok(comparison)
    }

    /// Compares with the base commit's runs on the same card.
    pub fn with_base(
        series: &Series,
        base: &Series,
        threshold: Threshold,
        record: Option<Variance>,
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
        let (ours, theirs) = (&series.figures[..pairs], &base.figures[..pairs]);
        let shares_process = series.details.shares_buffers && base.details.shares_buffers;
        let scores = |value_of| [ours, theirs].map(|it| threshold.scores(it, value_of));
        let shift = |[ours, theirs]: &[Vec<f64>; 2]| Shift::of_pairs(ours, theirs, shares_process);

        let (medians, reference) = (
            shift(&scores(|it| it.median)),
            median(&base.medians()[..pairs]),
        );
        let mut comparison =
            Self::new(series, ours, medians, Reference::Base, reference, threshold);
        if comparison.is_timed {
            let means = scores(Figure::warm_mean);
            comparison.means =
                (series.has_samples() || base.has_samples()).then(|| shift(&means).into());
            comparison.overall = overall_shift(&means);
            // Sides that take turns in one process share its mode, and the host's modes do not reach the GPU's work.
            comparison.has_modes =
                !shares_process && series.method.as_deref() != Some(Method::GPU_WORK_OF_CALL);
            // Two pairs let each side be loaded first.
            comparison.first_look = FIRST_LOOK - usize::from(shares_process);
            comparison.medians.noise.record = if shares_process {
                Some(noise::of_timer(ours))
            } else {
                record
            };
        }
        Ok(comparison)
    }

    fn new(
        series: &Series,
        figures: &[Figure],
        medians: Shift,
        against: Reference,
        reference: f64,
        threshold: Threshold,
    ) -> Self {
        let (sign, share) = (threshold.better.sign(), threshold.share_of(reference));
        Self {
            medians,
            means: None,
            overall: 0.0,
            // A rate cannot fall by 100% or more, so such a threshold makes the limit infinite.
            limit: sign * (sign * share).max(-1.0).ln_1p() + ROUNDING,
            against,
            reference,
            value: median(&series.medians()[..figures.len()]),
            better: threshold.better,
            threshold: share,
            runs: figures.len(),
            first_look: 1,
            is_timed: series.unit.is_timed(),
            is_exact: false,
            is_unchanged: false,
            has_modes: series.unit.is_timed(),
        }
    }

    /// Whether the estimate is past the threshold.
    pub fn is_over(&self) -> bool {
        self.medians.value > self.limit
    }

    /// Whether it seems to be faster by half the threshold, on less evidence than the night watch needs.
    pub fn has_unsettled_gain(&self) -> bool {
        let middle = self
            .medians
            .bounds(PLAUSIBLE / 2.0)
            .map(|(low, high)| low.midpoint(high));
        let gain = -middle.unwrap_or(self.medians.value);
        let is_settled = || {
            self.runs >= PAIRS_FOR_A_GAIN
                && self
                    .medians
                    .p_value_below(-gain * (1.0 - 1.0 / GAIN_OVER_MARGIN))
                    < PLAUSIBLE / 2.0
        };
        self.has_modes && !self.is_unchanged && gain > self.limit / 2.0 && !is_settled()
    }

    /// Whether some of its runs or samples are so slow that they make the whole grossly worse.
    pub fn is_gross(&self) -> bool {
        self.overall > self.limit.max(GROSS_SHIFT)
    }

    /// Whether its median or its mean speaks against a pass.
    pub fn is_suspect(&self) -> bool {
        self.worst_shift().value > self.limit || self.is_gross()
    }

    /// The shift of its medians, unless only that of its means is past the threshold.
    pub fn worst_shift(&self) -> &Shift {
        let means = self
            .means
            .as_deref()
            .filter(|it| !self.is_over() && it.value > self.limit);
        means.unwrap_or(&self.medians)
    }

    /// Whether some other value is worse than the reference by more than the threshold.
    pub fn is_past_threshold(&self, value: f64) -> bool {
        self.better.sign() * (nonzero(value) / nonzero(self.reference)).ln() > self.limit
    }

    /// A difference of scores as a change of the value: `value / reference - 1`.
    pub fn as_change(&self, score: f64) -> f64 {
        (self.better.sign() * score)
            .exp_m1()
            .min(Figure::USABLE.end)
            + 0.0
    }
}

/// The shift of the mean cost of all runs. It must hold without the first pair too, which may be cold.
fn overall_shift([ours, theirs]: &[Vec<f64>; 2]) -> f64 {
    let total = |scores: &[f64]| scores.iter().map(|it| it.exp()).sum::<f64>().ln();
    let from = |first: usize| total(&ours[first..]) - total(&theirs[first..]);
    from(0).min(from(usize::from(ours.len() > 1)))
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
            "it ran another workload than {other}: {how}; if that may differ, name it in `ignore_workload`"
        )));
    }
    Ok(())
}

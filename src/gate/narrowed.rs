//! Chooses between a case's whole runs and its narrowed runs.
//!
//! A case that runs alone finds a cooler card and other caches, so its figures can differ by 20% from
//! those of a whole run. The two are never pooled. Only the change between the sides carries over,
//! and even that is checked, since a slowdown may show only after the other cases have run.

use super::comparison::{Comparison, Threshold};
use super::reference::Compared;
use crate::model::{Measurements, Reference};
use crate::stats::{Estimate, Variance};

/// Narrowed runs decide once they have this many pairs, and at least as many as the whole runs.
const FEWEST_PAIRS: usize = 2;
/// If they disagree, they go on to this many pairs first. Noise, such as a second mode, may yet
/// explain it, and they cost far less than one whole pair.
const PAIRS_BEFORE_GOING_BACK: usize = 10;
/// The two kinds of run disagree if their changes differ with this p-value, where only the whole runs
/// are past the threshold. A false alarm costs some whole pairs, and nothing else.
const P_IF_SLOWDOWN_VANISHED: f64 = 0.02;
/// In any other case no slowdown is at risk of being talked away, so it must be clearer.
const P_OTHERWISE: f64 = 0.001;
/// Whole runs that show this share of the threshold are cleared only by two of them and ten narrowed pairs.
const SUSPECT: f64 = 0.75;
/// The two must also differ by this share of the threshold.
const LEAST_DISAGREEMENT: f64 = 0.5;

impl<'a> Compared<'a> {
    /// Lets the narrowed pairs decide in place of the whole ones, where there are enough and they agree.
    pub(super) fn prefer_narrowed(
        mut self,
        measurements: &'a Measurements,
        threshold: Threshold,
        max_runs: usize,
    ) -> Self {
        let of_base = measurements
            .base
            .as_ref()
            .and_then(|base| base.narrowed.series(self.id));
        let (Some(ours), Some(theirs), Ok(whole)) = (
            measurements.narrowed.series(self.id),
            of_base,
            &self.comparison,
        ) else {
            return self;
        };
        let Ok(alone) = Comparison::with_base(ours, theirs, threshold, None) else {
            return self;
        };
        if whole.against != Reference::Base || alone.runs < FEWEST_PAIRS {
            return self;
        }
        let has_had_its_chance = alone.runs >= PAIRS_BEFORE_GOING_BACK.min(max_runs);
        // Too few runs to show a disagreement are no agreement, where a slowdown is at stake.
        let is_clearing =
            whole.evidence.observed > SUSPECT * whole.evidence.limit && !alone.evidence.is_over();
        if disagree(whole, &alone) {
            self.is_disputed = true;
            self.needs_whole_runs = has_had_its_chance;
        } else if is_clearing && (whole.runs < FEWEST_PAIRS || !has_had_its_chance) {
            self.needs_whole_runs = whole.runs < FEWEST_PAIRS;
        } else if alone.runs >= whole.runs {
            self.whole = Some(self.series);
            self.series = ours;
            self.base = Some(theirs);
            self.comparison = Ok(alone);
        }
        self
    }
}

/// Whether noise is unlikely to explain why the two kinds of run show different changes.
fn disagree(whole: &Comparison, alone: &Comparison) -> bool {
    // With two modes a median jumps from one to the other, so the means are compared.
    let change = |it: &Comparison| {
        it.evidence
            .estimate
            .map_or(it.evidence.observed, |mean| mean.value)
    };
    let difference = change(whole) - change(alone);
    let Some(of_alone) = alone.uncertainty.map(|it| it.noise) else {
        return false;
    };
    if difference.abs() <= LEAST_DISAGREEMENT * whole.evidence.limit {
        return false;
    }
    let has_vanished = whole.evidence.is_over() && !alone.evidence.is_over();
    let level = if has_vanished {
        P_IF_SLOWDOWN_VANISHED
    } else {
        P_OTHERWISE
    };
    let is_significant = |of_whole: Variance, of_alone: Variance| {
        let [first, second] = [(of_whole, whole), (of_alone, alone)]
            .map(|(noise, comparison)| noise.times(2.0 / comparison.runs as f64));
        Estimate::new(difference.abs(), first + second).p_value_above(0.0) <= level
    };
    let Some(of_whole) = whole.uncertainty.map(|it| it.noise) else {
        return is_significant(of_alone, of_alone);
    };
    let pooled = of_whole.pooled(of_alone);
    // Noisy narrowed runs must not talk away a slowdown that quiet whole runs show.
    is_significant(pooled, pooled) || has_vanished && is_significant(of_whole, of_alone)
}

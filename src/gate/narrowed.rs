//! Chooses between a case's whole runs and its narrowed runs.
//!
//! A case that runs alone finds a cooler card and other caches, so its figures can differ by 20% from
//! those of a whole run. The two are never pooled. Only the change between the sides carries over,
//! and even that is checked, since a slowdown may show only after the other cases have run.

use super::comparison::{Comparison, Threshold};
use super::constants::{FIRST_LOOK, PLAUSIBLE};
use super::reference::Compared;
use crate::model::{Measurements, Reference};
use crate::stats::{Estimate, Variance};

impl<'a> Compared<'a> {
    /// Lets the narrowed pairs decide in place of the whole ones, where there are enough and they agree.
    pub fn prefer_narrowed(mut self, measurements: &'a Measurements, threshold: Threshold) -> Self {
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
        let alone = Comparison::with_base(ours, theirs, threshold, None).ok();
        let Some(alone) =
            alone.filter(|it| whole.against == Reference::Base && it.runs >= FIRST_LOOK)
        else {
            return self;
        };
        self.is_disputed = whole.is_suspect() != alone.is_suspect() && differ(whole, &alone);
        if !self.is_disputed && alone.runs >= whole.runs {
            self.whole = Some(self.series);
            self.series = ours;
            self.base = Some(theirs);
            self.comparison = Ok(alone);
        }
        self
    }
}

/// Whether noise is unlikely to explain why the two kinds of run show different changes.
fn differ(whole: &Comparison, alone: &Comparison) -> bool {
    let [ours, theirs] = [whole, alone].map(Comparison::worst_shift);
    let error = |noise: Variance, runs: usize| noise.times(2.0 / runs as f64);
    theirs.noise.own.is_some_and(|of_alone| {
        let error =
            error(ours.noise.own.unwrap_or(of_alone), whole.runs) + error(of_alone, alone.runs);
        Estimate::new((ours.value - theirs.value).abs(), error).p_value_above(0.0) <= PLAUSIBLE
    })
}

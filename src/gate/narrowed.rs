//! Chooses between a case's whole runs, its narrowed runs, and both together.
//!
//! A case that runs alone finds a cooler card and other caches, so its figures can differ by 20% from
//! those of a whole run. The two are pooled only if they agree. Otherwise only the change between the
//! sides carries over, and even that is checked, since a slowdown may show only after the other cases.

use super::comparison::{Comparison, Threshold};
use super::constants::{FIRST_LOOK, PLAUSIBLE, RULED_OUT, UNLIKELY};
use super::reference::Compared;
use crate::model::{Measurements, Reference, Series, nonzero};
use crate::stats::{Estimate, Variance};

impl<'a> Compared<'a> {
    /// Lets the narrowed pairs count, with the whole ones or in their place, as far as the two kinds agree.
    pub fn with_narrowed(mut self, measurements: &'a Measurements, threshold: Threshold) -> Self {
        let of_base = measurements
            .base
            .as_ref()
            .and_then(|base| base.narrowed.series(self.id));
        let (Some(ours), Some(theirs), Some(base), Ok(whole)) = (
            measurements.narrowed.series(self.id),
            of_base,
            self.base,
            &self.comparison,
        ) else {
            return self;
        };
        let alone = Comparison::with_base(ours, theirs, threshold, None).ok();
        let Some(alone) = alone.filter(|_| whole.against == Reference::Base) else {
            return self;
        };

        let pooled = [(self.series, ours), (base, theirs)].map(|(first, later)| Series {
            figures: [&first.figures[..whole.runs], &later.figures]
                .concat()
                .into(),
            ..later.clone()
        });
        let record = whole.medians.noise.record;
        if let Ok(together) = Comparison::with_base(&pooled[0], &pooled[1], threshold, record)
            && agree(whole, &alone)
            && agree(whole, &together)
        {
            self.whole = Some(self.series);
            self.pooled = Some(pooled.into());
            self.comparison = Ok(together);
        } else if alone.runs >= FIRST_LOOK {
            self.is_disputed = contradict(whole, &alone);
            if !self.is_disputed && alone.runs >= whole.runs {
                self.whole = Some(self.series);
                self.series = ours;
                self.base = Some(theirs);
                self.comparison = Ok(alone);
            }
        }
        self
    }

    /// The head's and the base's runs that count.
    pub fn counted(&self) -> (&Series, Option<&Series>) {
        match self.pooled.as_deref() {
            Some([ours, theirs]) => (ours, Some(theirs)),
            None => (self.series, self.base),
        }
    }

    /// How many of the head's runs count.
    pub fn runs(&self) -> usize {
        self.counted().0.figures.len()
    }
}

/// Whether two comparisons lie on one side of the threshold, with each side's figures within half of it.
fn agree(whole: &Comparison, other: &Comparison) -> bool {
    let is_near = |a, b| (nonzero(a) / nonzero(b)).ln().abs() <= whole.limit / 2.0;
    whole.is_suspect() == other.is_suspect()
        && is_near(whole.value, other.value)
        && is_near(whole.reference, other.reference)
}

/// Whether the two kinds of run fall on different sides of the threshold, and noise is unlikely to be why.
///
/// Narrowed runs may hide a slowdown only if the whole runs have shown it weakly. One that they alone
/// show stands unless the difference is beyond doubt.
fn contradict(whole: &Comparison, alone: &Comparison) -> bool {
    let shift = whole.worst_shift();
    match (whole.is_suspect(), alone.is_suspect()) {
        (true, false) => {
            shift.noise.own.is_none()
                || shift.p_value_above(whole.limit) <= UNLIKELY
                || differ(whole, alone, PLAUSIBLE)
        }
        (false, true) => differ(whole, alone, RULED_OUT),
        _ => false,
    }
}

/// Whether their changes differ at this level. A few whole runs say little of their noise, so that of both kinds counts.
fn differ(whole: &Comparison, alone: &Comparison, level: f64) -> bool {
    let [ours, theirs] = [whole, alone].map(Comparison::worst_shift);
    let noises = [ours, theirs].into_iter().flat_map(|it| it.noise.own);
    noises.reduce(Variance::pooled).is_some_and(|noise| {
        let error = noise.times(2.0 / whole.runs as f64 + 2.0 / alone.runs as f64);
        Estimate::new((ours.value - theirs.value).abs(), error).p_value_above(0.0) <= level
    })
}

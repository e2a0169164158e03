//! The one estimate of a change, and its one interval.
//!
//! The estimate is the median of the differences between the two sides' runs. Its interval is the
//! wider of two: that by ranks, which a second mode cannot fool, and Student's, which also knows of
//! the noise that a few runs happen not to show.

use super::constants::{FIRST_LOOK, SHARED_DRIFT};
use super::noise::Noise;
use crate::stats::{Differences, Sample, Variance};

/// How much worse some scores are than others.
#[derive(Debug, Clone)]
pub struct Shift {
    pub value: f64,
    pub noise: Noise,
    differences: Differences,
}

impl Shift {
    /// A shift whose differences are independent, such as those from a baseline.
    pub fn of(differences: Vec<f64>, noise: Noise) -> Self {
        Self::new(Differences::independent(differences), noise)
    }

    /// The shift between the sides of some pairs.
    ///
    /// What both runs of a pair share, be it a drift or a process, cancels in their difference.
    pub fn of_pairs(head: &[f64], base: &[f64], share_process: bool) -> Self {
        let pairs = Vec::from_iter(head.iter().zip(base).map(|(ours, theirs)| ours - theirs));
        let [ours, theirs, paired] = [head, base, &pairs].map(|it| Sample::of(it).spread);
        let apart = ours.zip(theirs).map(|(ours, theirs)| ours + theirs);
        // Trimming would hide the pairs that share nothing. And with three, a variance is often that small by chance.
        let plain = [head, base, &pairs].map(|it| Variance::of(it).map_or(0.0, |it| it.variance));
        let shares_drift =
            pairs.len() > FIRST_LOOK && plain[2] < SHARED_DRIFT * (plain[0] + plain[1]);
        let count = pairs.len();
        let (differences, variance) = match share_process || shares_drift {
            true => (Differences::independent(pairs), paired),
            false => (Differences::between(head, base), apart),
        };
        Self::new(
            differences,
            Noise::of_pairs(variance.map(|it| it.times(0.5)), count),
        )
    }

    fn new(differences: Differences, noise: Noise) -> Self {
        Self {
            value: differences.median(),
            noise,
            differences,
        }
    }

    /// What it would be after more runs, if its size and its noise stayed as they are.
    pub fn with_runs(&self, runs: usize) -> Self {
        Self::of(vec![self.value], self.noise.with_runs(runs))
    }

    /// The one-sided p-value of the hypothesis that the true shift is `level` or less.
    pub fn p_value_above(&self, level: f64) -> f64 {
        let by_noise = self
            .noise
            .around(self.value)
            .map(|it| it.p_value_above(level));
        by_noise
            .reduce(f64::min)
            .unwrap_or(0.0)
            .max(self.differences.p_value_above(level))
    }

    /// The same for `level` or more.
    pub fn p_value_below(&self, level: f64) -> f64 {
        let by_noise = self
            .noise
            .around(self.value)
            .map(|it| it.p_value_below(level));
        by_noise
            .reduce(f64::min)
            .unwrap_or(0.0)
            .max(self.differences.p_value_below(level))
    }

    /// The shifts beyond which those p-values are at most `tail`, if anything is known of the noise.
    pub fn bounds(&self, tail: f64) -> Option<(f64, f64)> {
        let margin = self.noise.margin(tail)?;
        let (low, high) = self.differences.bounds(tail);
        Some((low.min(self.value - margin), high.max(self.value + margin)))
    }
}

//! The estimate of a shift by Hodges and Lehmann (1963), and its interval by ranks, which holds under any distribution.

use statrs::distribution::{ContinuousCDF, Normal};

use super::median;

/// The differences between two sets of values. There is at least one.
#[derive(Debug, Clone, PartialEq)]
pub struct Differences {
    all: Vec<f64>,
    /// The standard deviation of the count of those that lie below the true shift.
    sd: f64,
}

impl Differences {
    /// Each of `ours` less each of `theirs`. Their count is the U of Mann and Whitney (1947).
    pub fn between(ours: &[f64], theirs: &[f64]) -> Self {
        let less_theirs = |own: &f64| Vec::from_iter(theirs.iter().map(|other| own - other));
        let (n, m) = (ours.len() as f64, theirs.len() as f64);
        Self {
            all: ours.iter().flat_map(less_theirs).collect(),
            sd: (n * m * (n + m + 1.0) / 12.0).sqrt(),
        }
    }

    /// Differences that are independent of each other. Their count is that of the sign test.
    pub fn independent(all: Vec<f64>) -> Self {
        let sd = (all.len() as f64).sqrt() / 2.0;
        Self { all, sd }
    }

    pub fn median(&self) -> f64 {
        median(&self.all)
    }

    /// The p-value of a shift that has this many differences on its far side.
    ///
    /// A few values cannot reach a small level. Their interval then ends at the extreme difference.
    fn p_value(&self, contrary: usize) -> f64 {
        let z = (contrary as f64 + 0.5 - self.all.len() as f64 / 2.0) / self.sd;
        if contrary == 0 {
            0.0
        } else {
            Normal::standard().cdf(z)
        }
    }

    /// The one-sided p-value of the hypothesis that the true shift is `level` or less.
    pub fn p_value_above(&self, level: f64) -> f64 {
        self.p_value(self.all.iter().filter(|it| **it <= level).count())
    }

    /// The same for `level` or more.
    pub fn p_value_below(&self, level: f64) -> f64 {
        self.p_value(self.all.iter().filter(|it| **it >= level).count())
    }

    /// The shifts beyond which each of those p-values is at most `tail`.
    pub fn bounds(&self, tail: f64) -> (f64, f64) {
        let mut sorted = self.all.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let left_out = (1..sorted.len())
            .take_while(|it| self.p_value(*it) <= tail)
            .count();
        (sorted[left_out], sorted[sorted.len() - 1 - left_out])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_modes_give_the_shift_within_each_however_the_runs_fall() {
        let differences = Differences::between(
            &[11.0, 11.0, 11.0, 41.0, 41.0],
            &[10.0, 10.0, 40.0, 40.0, 40.0],
        );
        assert_eq!(differences.median(), 1.0);
    }

    #[test]
    fn the_bounds_agree_with_the_table_of_u() {
        // With ten values a side, U must be at most 23 for a one-sided level of 2.5%.
        let ours = Vec::from_iter((0..10).map(f64::from));
        let theirs = Vec::from_iter(ours.iter().map(|it| -10.0 * it));
        assert_eq!(
            Differences::between(&ours, &theirs).bounds(0.025),
            (23.0, 76.0)
        );
    }

    #[test]
    fn a_few_values_are_bounded_by_their_extremes() {
        let differences = Differences::independent(vec![1.0, 2.0, 9.0]);
        assert_eq!(differences.bounds(0.001), (1.0, 9.0));
        assert_eq!(
            [
                differences.p_value_above(0.5),
                differences.p_value_above(1.5)
            ],
            [0.0, 0.5]
        );
    }
}

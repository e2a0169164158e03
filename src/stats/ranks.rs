//! Rank tests. They look only at the order of the runs, and so hold under any distribution.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

/// With more runs than this on each side, the normal approximation is used.
const EXACT_UP_TO: usize = 30;

/// How often one side's runs lie above the other's. A tie counts half.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ranks {
    /// Each run is compared with every run of the other side: the U test of Mann and Whitney (1947).
    Apart {
        /// The runs on each side.
        runs: usize,
        /// The comparisons in which ours is above, out of `runs` squared.
        above: f64,
    },
    /// Each run is compared with its partner in the pair: the sign test (Dixon and Mood 1946).
    Paired {
        /// The runs on each side.
        runs: usize,
        /// The pairs in which ours is above.
        above: f64,
    },
}

fn score(ours: f64, theirs: f64) -> f64 {
    f64::from(u8::from(ours > theirs) + u8::from(ours >= theirs)) / 2.0
}

impl Ranks {
    /// The U test of two lists of equal length.
    pub fn apart(ours: &[f64], theirs: &[f64]) -> Self {
        let above = ours
            .iter()
            .flat_map(|a| theirs.iter().map(move |b| score(*a, *b)))
            .sum();
        Self::Apart {
            runs: ours.len(),
            above,
        }
    }

    /// The sign test of two lists whose nth values make a pair.
    pub fn paired(ours: &[f64], theirs: &[f64]) -> Self {
        Self::Paired {
            runs: ours.len(),
            above: ours.iter().zip(theirs).map(|(a, b)| score(*a, *b)).sum(),
        }
    }

    /// Whether ours is above in every comparison, which is the strongest result that ranks can give.
    pub fn is_unanimous(&self) -> bool {
        match *self {
            Self::Apart { runs, above } => above == (runs * runs) as f64,
            Self::Paired { runs, above } => above == runs as f64,
        }
    }

    /// The one-sided p-value: the chance that ours is above at least this often if the sides are alike.
    pub fn p_value(&self) -> f64 {
        match *self {
            Self::Paired { runs, above } => {
                let coin = Binomial::new(0.5, runs as u64).expect("a half is a probability");
                coin.cdf((runs as f64 - above).ceil() as u64)
            }
            Self::Apart { runs, above } if runs > EXACT_UP_TO => {
                let n = runs as f64;
                Normal::standard()
                    .sf((above - 0.5 - n * n / 2.0) / (n * n * (2.0 * n + 1.0) / 12.0).sqrt())
            }
            Self::Apart { runs, above } => {
                // The orderings with each U are the coefficients of the Gaussian binomial (2n choose n).
                let mut orderings = vec![0_i64; runs * runs + 1];
                orderings[0] = 1;
                for step in 1..=runs {
                    for u in (runs + step..orderings.len()).rev() {
                        orderings[u] -= orderings[u - runs - step];
                    }
                    for u in step..orderings.len() {
                        orderings[u] += orderings[u - step];
                    }
                }
                orderings[above as usize..].iter().sum::<i64>() as f64
                    / orderings.iter().sum::<i64>() as f64
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p_values_agree_with_counting() {
        let (low, high) = ([1.0, 2.0, 4.0], [3.0, 5.0, 6.0]);
        assert_eq!(Ranks::apart(&high, &low).p_value(), 2.0 / 20.0);
        assert!(
            !Ranks::apart(&high, &low).is_unanimous() && Ranks::paired(&high, &low).is_unanimous()
        );
        assert!((Ranks::paired(&high, &low).p_value() - 1.0 / 8.0).abs() < 1e-12);
        assert!(Ranks::apart(&low, &low).p_value() > 0.5);
    }

    #[test]
    fn the_approximation_takes_over_smoothly() {
        let at = |runs: usize| {
            Ranks::Apart {
                runs,
                above: (0.7 * (runs * runs) as f64).round(),
            }
            .p_value()
        };
        assert!((at(EXACT_UP_TO) / at(EXACT_UP_TO + 1) - 1.0).abs() < 0.15);
    }
}

//! Tests that look only at order, and so hold under any distribution.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

/// Past this many runs a side, the normal approximation serves.
const EXACT_UP_TO: usize = 30;

/// How often one side's runs lie above the other's. A tie counts half.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ranks {
    /// Each run against every run of the other side: Mann and Whitney's U.
    Apart {
        /// Runs a side.
        runs: usize,
        /// Out of `runs` squared.
        above: f64,
    },
    /// Each run against its partner: the sign test.
    Paired {
        /// Runs a side.
        runs: usize,
        /// Out of `runs`.
        above: f64,
    },
}

fn score(ours: f64, theirs: f64) -> f64 {
    f64::from(u8::from(ours > theirs) + u8::from(ours >= theirs)) / 2.0
}

impl Ranks {
    /// Of two equally long lists.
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

    /// Of two lists whose nth values belong together.
    pub fn paired(ours: &[f64], theirs: &[f64]) -> Self {
        Self::Paired {
            runs: ours.len(),
            above: ours.iter().zip(theirs).map(|(a, b)| score(*a, *b)).sum(),
        }
    }

    /// Whether ours is above every time, which is all that order can ever show.
    pub fn is_unanimous(&self) -> bool {
        match *self {
            Self::Apart { runs, above } => above == (runs * runs) as f64,
            Self::Paired { runs, above } => above == runs as f64,
        }
    }

    /// The chance of lying above so often, or more, by luck.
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
                    (runs + step..orderings.len())
                        .rev()
                        .for_each(|u| orderings[u] -= orderings[u - runs - step]);
                    (step..orderings.len()).for_each(|u| orderings[u] += orderings[u - step]);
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
    fn doubts_agree_with_counting() {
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

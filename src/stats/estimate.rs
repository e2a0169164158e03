//! Quantities known only up to noise.

use std::ops::Add;

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::Moments;

/// A variance, and the degrees of freedom with which it is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Variance {
    /// The variance.
    pub variance: f64,
    /// Above zero.
    pub df: f64,
}

impl Variance {
    /// Of some values, given two or more.
    pub fn of(values: &[f64]) -> Option<Self> {
        Some(Self {
            variance: Moments::of(values).variance()?,
            df: (values.len() - 1) as f64,
        })
    }

    /// Joins two estimates of one variance.
    pub fn pooled(self, other: Self) -> Self {
        let df = self.df + other.df;
        Self {
            variance: (self.variance * self.df + other.variance * other.df) / df,
            df,
        }
    }

    /// The variance of a multiple or a mean.
    pub fn times(self, factor: f64) -> Self {
        Self {
            variance: self.variance * factor,
            ..self
        }
    }
}

impl Add for Variance {
    type Output = Self;

    /// The spread of a sum of independent parts, with Satterthwaite's degrees of freedom.
    fn add(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let doubt = |part: Self| (part.variance / variance).powi(2) / part.df;
        let df = if variance > 0.0 {
            (doubt(self) + doubt(other)).recip()
        } else {
            self.df + other.df
        };
        Self { variance, df }
    }
}

/// The centre and spread of some process runs, unmoved by a few wild ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    /// How many runs.
    pub count: usize,
    /// Their trimmed mean.
    pub centre: f64,
    /// The variance of `centre`, times `count`. Needs two runs.
    pub spread: Option<Variance>,
}

impl Sample {
    /// Yuen's method: a fifth is trimmed from each end, so under five runs it is the plain mean.
    pub fn of(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let count = sorted.len();
        let kept = &sorted[count / 5..count - count / 5];
        let spread = (kept.len() > 1).then(|| {
            let clamped: Vec<_> = sorted
                .iter()
                .map(|x| x.max(kept[0]).min(kept[kept.len() - 1]))
                .collect();
            let (all, inner) = (count as f64, kept.len() as f64);
            let squares = Moments::of(&clamped).variance().unwrap_or(0.0) * (all - 1.0);
            Variance {
                variance: all * squares / (inner * (inner - 1.0)),
                df: inner - 1.0,
            }
        });
        Self {
            count,
            centre: Moments::of(kept).mean,
            spread,
        }
    }
}

/// A value with the variance of its error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// The variance of its error.
    pub error: Variance,
    /// A variance that the error surely stays under. With one or two degrees of freedom, Student's t
    /// allows for absurd ones, and could not tell a doubling from noise.
    pub ceiling: f64,
}

impl Estimate {
    /// With nothing known of the error beyond its estimate.
    pub fn new(value: f64, error: Variance) -> Self {
        Self {
            value,
            error,
            ceiling: f64::INFINITY,
        }
    }

    fn student(&self) -> StudentsT {
        // statrs loses accuracy at huge degrees of freedom, where t is normal anyway.
        StudentsT::new(0.0, 1.0, self.error.df.clamp(0.5, 1e4))
            .expect("the parameters are in range")
    }

    /// The one-sided p-value against "the truth is `level` or less".
    pub fn p_value_above(&self, level: f64) -> f64 {
        let t = (self.value - level) / self.error.variance.sqrt();
        // Not a number: no error and no distance, which shows nothing.
        let doubt = if t.is_nan() {
            0.5
        } else {
            self.student().sf(t)
        };
        let z = (self.value - level) / self.ceiling.sqrt();
        if z > 0.0 {
            doubt.min(Normal::standard().sf(z))
        } else {
            doubt
        }
    }

    /// The one-sided p-value against "the truth is `level` or more".
    pub fn p_value_below(&self, level: f64) -> f64 {
        Self {
            value: -self.value,
            ..*self
        }
        .p_value_above(-level)
    }

    /// For the log of `ratio`: the 95% interval of `ratio - 1`.
    pub fn interval(&self, ratio: f64) -> (f64, f64) {
        let factor = self.margin(0.025).exp().min(1e100);
        (ratio / factor - 1.0, ratio * factor - 1.0)
    }

    /// The distance from `value` that the error exceeds, on one side, with this probability.
    pub fn margin(&self, tail: f64) -> f64 {
        if self.error.variance == 0.0 {
            return 0.0;
        }
        let at_ceiling = -Normal::standard().inverse_cdf(tail) * self.ceiling.sqrt();
        at_ceiling.min(-self.student().inverse_cdf(tail) * self.error.variance.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn close(a: f64, b: f64) -> bool {
        (a - b).abs() < 1e-3 * b.abs()
    }

    #[test]
    fn tails_agree_with_the_t_table() {
        let estimate = Estimate::new(
            2.0 * 2.776,
            Variance {
                variance: 4.0,
                df: 4.0,
            },
        );
        assert!(close(estimate.p_value_above(0.0), 0.025));
        assert!(close(estimate.p_value_below(0.0), 0.975));
        assert!(close(estimate.margin(0.005), 2.0 * 4.604));
    }

    #[test]
    fn an_exact_estimate_has_no_doubt() {
        let exact = Estimate::new(
            1.0,
            Variance {
                variance: 0.0,
                df: 2.0,
            },
        );
        assert_eq!(
            (
                exact.p_value_above(0.9),
                exact.p_value_above(1.1),
                exact.margin(0.01)
            ),
            (0.0, 1.0, 0.0)
        );
    }

    #[test]
    fn a_sum_is_known_no_better_than_its_main_part() {
        let sum = Variance {
            variance: 100.0,
            df: 2.0,
        } + Variance {
            variance: 0.01,
            df: 50.0,
        };
        assert!(close(sum.df, 2.0));
        assert!(close(
            (Variance {
                variance: 1.0,
                df: 3.0
            } + Variance {
                variance: 1.0,
                df: 3.0
            })
            .df,
            6.0
        ));
    }

    #[test]
    fn one_wild_run_moves_neither_centre_nor_spread() {
        assert_eq!(
            Sample::of(&[1.0, 2.0, 3.0, 4.0, 500.0]),
            Sample::of(&[1.0, 2.0, 3.0, 4.0, 5.0])
        );
        assert_eq!(
            Sample::of(&[1.0, 2.0, 6.0]).spread,
            Variance::of(&[1.0, 2.0, 6.0])
        );
        assert_eq!(Sample::of(&[1.0]).spread, None);
    }
}

//! Variances, robust means and Student's t-test.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Add;

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::Moments;

/// A variance, and the degrees of freedom with which it is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Variance {
    /// The estimate of the variance.
    pub variance: f64,
    /// Its degrees of freedom, which are above zero.
    pub df: f64,
}

impl Variance {
    /// The sample variance of two or more values.
    pub fn of(values: &[f64]) -> Option<Self> {
        Some(Self {
            variance: Moments::of(values).variance()?,
            df: (values.len() - 1) as f64,
        })
    }

    /// Pools two estimates of the same variance, weighted by their degrees of freedom.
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

    /// The variance of a sum of independent parts, with the degrees of freedom of Satterthwaite (1946).
    fn add(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let term = |part: Self| (part.variance / variance).powi(2) / part.df;
        let df = if variance > 0.0 {
            (term(self) + term(other)).recip()
        } else {
            self.df + other.df
        };
        Self { variance, df }
    }
}

/// The mean and variance of some process runs, estimated so that a few outliers move neither.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    /// How many runs there were.
    pub count: usize,
    /// Their trimmed mean.
    pub centre: f64,
    /// The variance of `centre`, times `count`. It takes two runs to estimate.
    pub spread: Option<Variance>,
}

impl Sample {
    /// The 20% trimmed mean and the winsorised variance of Yuen (1974).
    ///
    /// With fewer than five values nothing is trimmed, and this is the plain mean.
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
    /// The point estimate.
    pub value: f64,
    /// The variance of its error.
    pub error: Variance,
    /// An upper bound on that variance. With one or two degrees of freedom, Student's t allows for
    /// absurdly large variances, and without a bound could not tell a doubling from noise.
    ceiling: f64,
}

impl Estimate {
    /// An estimate of a log ratio of timings. Its true standard error is taken to be at most four times
    /// the one that was seen, or else 10%, which all but a few of the recorded benchmarks stay under.
    pub fn of_timings(value: f64, error: Variance) -> Self {
        let ceiling = (4.0 * error.variance.sqrt()).max(0.1).powi(2);
        Self {
            value,
            error,
            ceiling,
        }
    }

    /// An estimate whose variance has no known upper bound.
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

    /// The one-sided p-value of the hypothesis that the true value is `level` or less.
    pub fn p_value_above(&self, level: f64) -> f64 {
        let t = (self.value - level) / self.error.variance.sqrt();
        // This is 0 / 0 if an exact value lies on the level, which is evidence for neither side.
        let p_value = if t.is_nan() {
            0.5
        } else {
            self.student().sf(t)
        };
        let z = (self.value - level) / self.ceiling.sqrt();
        if z > 0.0 {
            p_value.min(Normal::standard().sf(z))
        } else {
            p_value
        }
    }

    /// The one-sided p-value of the hypothesis that the true value is `level` or more.
    pub fn p_value_below(&self, level: f64) -> f64 {
        Self {
            value: -self.value,
            ..*self
        }
        .p_value_above(-level)
    }

    /// The 95% interval of `ratio - 1`, where this is an estimate of the logarithm of `ratio`.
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
        at_ceiling.min(-self.quantile(tail) * self.error.variance.sqrt())
    }

    /// A quantile of Student's t. The last few are remembered, since each takes an iterative search
    /// and the metrics of a suite mostly ask for the same ones.
    fn quantile(&self, tail: f64) -> f64 {
        thread_local! {
            static RECENT: RefCell<VecDeque<((f64, f64), f64)>> = RefCell::default();
        }
        let key = (self.error.df, tail);
        RECENT.with_borrow_mut(|recent| {
            if let Some((_, known)) = recent.iter().find(|(other, _)| *other == key) {
                return *known;
            }
            let quantile = self.student().inverse_cdf(tail);
            recent.truncate(15);
            recent.push_front((key, quantile));
            quantile
        })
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
    fn an_exact_estimate_has_p_values_of_zero_and_one() {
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

//! The sequential test: is a change worse than a limit, within it, or not known yet?

use super::{Estimate, Ranks};

/// The chance that a check of unchanged code fails, over all its metrics and all looks at them.
const FALSE_ALARMS: f64 = 0.01;
/// The part of a metric's budget that the looks before the last one share.
const EARLY_SHARE: f64 = 0.3;
/// Before the last look, the limit itself must be ruled out with no more doubt than this.
const DOUBT_AT_LIMIT: f64 = 0.2;
/// To pass, twice the limit must be ruled out with no more doubt than this: early, and at the end.
const DOUBT_AT_DOUBLE: (f64, f64) = (0.005, 0.05);
/// Keeps rounding from failing a change that equals its limit.
const ROUNDING: f64 = 1e-9;

/// What is known of one change. All are log ratios, signed so that worse is positive.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Evidence {
    /// The change of the medians, which people see.
    pub observed: f64,
    /// The change with its error; `None` without any estimate of noise.
    pub estimate: Option<Estimate>,
    /// How often the runs are worse than the base commit's.
    pub ranks: Option<Ranks>,
    /// The threshold.
    pub limit: f64,
}

impl Evidence {
    /// Whether the medians alone are past the limit.
    pub fn is_over(&self) -> bool {
        self.observed > self.limit + ROUNDING
    }
}

/// Whether more evidence can follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// More runs are to be had.
    Early,
    /// This is all there will be.
    Last,
}

/// The test's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Past the limit, and not by chance.
    Worse,
    /// Within the limit.
    Within,
    /// Better by more than the limit, and not by chance.
    Better,
    /// Not known.
    Open,
}

/// One metric's share of a check's false-alarm budget.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SequentialTest {
    early: f64,
    last: f64,
}

impl SequentialTest {
    /// Splits the budget evenly among `metrics`, each looked at up to `looks` times.
    pub fn new(metrics: usize, looks: u32) -> Self {
        let share = FALSE_ALARMS / metrics.max(1) as f64;
        match looks {
            0 | 1 => Self {
                early: 0.0,
                last: share,
            },
            _ => Self {
                early: share * EARLY_SHARE / f64::from(looks - 1),
                last: share * (1.0 - EARLY_SHARE),
            },
        }
    }

    /// The p-value that the last look needs to answer [`Decision::Worse`].
    pub fn last_doubt(&self) -> f64 {
        self.last
    }

    /// The runs below which no early look may answer [`Decision::Worse`].
    ///
    /// Timings often have two tight modes, so a few runs can agree closely by chance, and the t-test
    /// is then far too sure. Whatever the distribution, n runs all exceed n others by chance only
    /// once in C(2n, n); this is the n at which that fits the budget.
    pub fn runs_to_convict(&self) -> usize {
        let orderings = (1..).scan(1.0, |count, n| {
            *count *= f64::from(4 * n - 2) / f64::from(n);
            Some(*count)
        });
        1 + orderings
            .take_while(|count| count * self.last < 1.0)
            .count()
    }

    /// Judges one change.
    pub fn answer(&self, evidence: &Evidence, look: Look) -> Decision {
        let Evidence {
            observed,
            estimate,
            ranks,
            limit,
        } = *evidence;
        let (over, under) = (evidence.is_over(), observed < -limit - ROUNDING);
        let Some(estimate) = estimate else {
            return match look {
                Look::Early => Decision::Open,
                Look::Last if over => Decision::Worse,
                Look::Last if under => Decision::Better,
                Look::Last => Decision::Within,
            };
        };
        let below = |level: f64, doubt| estimate.p_value_below(level + ROUNDING) <= doubt;
        let settled = match (look, over) {
            (Look::Early, true) => {
                estimate.p_value_above(0.0) <= self.early
                    && estimate.p_value_above(limit) <= DOUBT_AT_LIMIT
                    && ranks.is_none_or(|ranks| ranks.p_value() <= self.last)
            }
            (Look::Early, false) => {
                below(limit, DOUBT_AT_LIMIT) && below(2.0 * limit, DOUBT_AT_DOUBLE.0)
            }
            (Look::Last, true) => {
                estimate.p_value_above(0.0) <= self.last
                    && ranks
                        .is_none_or(|ranks| ranks.is_unanimous() || ranks.p_value() <= self.last)
            }
            (Look::Last, false) => below(2.0 * limit, DOUBT_AT_DOUBLE.1),
        };
        match settled {
            false => Decision::Open,
            true if over => Decision::Worse,
            // A wrong "improved" fails nobody, so it needs no share of the budget.
            true if under && below(0.0, FALSE_ALARMS) => Decision::Better,
            true => Decision::Within,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Variance;
    use Decision::{Better, Open, Within, Worse};

    /// The early and the last answer at a limit of 5, among ten metrics.
    fn answers(observed: f64, error: Option<f64>) -> (Decision, Decision) {
        let estimate = error.map(|e| {
            Estimate::new(
                observed,
                Variance {
                    variance: e * e,
                    df: 20.0,
                },
            )
        });
        let (rule, evidence) = (
            SequentialTest::new(10, 24),
            Evidence {
                observed,
                estimate,
                ranks: None,
                limit: 5.0,
            },
        );
        (
            rule.answer(&evidence, Look::Early),
            rule.answer(&evidence, Look::Last),
        )
    }

    #[test]
    fn answers_follow_size_and_noise() {
        for (observed, error, expected) in [
            (0.0, Some(0.1), (Within, Within)),
            (4.0, Some(0.1), (Within, Within)),
            (5.0, Some(0.0), (Within, Within)),
            (6.0, Some(0.1), (Worse, Worse)),
            (5.1, Some(1.0), (Open, Worse)),
            (4.9, Some(1.0), (Open, Within)),
            (12.0, Some(5.0), (Open, Open)),
            (0.0, Some(20.0), (Open, Open)),
            (-9.0, Some(1.0), (Better, Better)),
            (-9.0, Some(5.0), (Within, Within)),
            (6.0, None, (Open, Worse)),
            (4.0, None, (Open, Within)),
        ] {
            assert_eq!(answers(observed, error), expected, "{observed} ± {error:?}");
        }
    }

    #[test]
    fn the_shares_add_up_to_the_budget() {
        let rule = SequentialTest::new(200, 24);
        assert!((200.0 * (23.0 * rule.early + rule.last) - FALSE_ALARMS).abs() < 1e-12);
    }

    #[test]
    fn more_metrics_need_more_runs_to_convict() {
        assert_eq!(
            [1, 14, 2000].map(|metrics| SequentialTest::new(metrics, 24).runs_to_convict()),
            [5, 7, 11]
        );
    }
}

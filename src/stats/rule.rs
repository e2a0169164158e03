//! The sequential test: is a change worse than its threshold, within it, or not known yet?
//!
//! The chance of a false alarm is split among a check's metrics, and then among the looks at each
//! metric, by the Bonferroni correction. Most of it is kept for the last look, in the manner of the
//! boundary of Haybittle (1971) and Peto et al. (1976).

use super::{Estimate, Ranks};

/// The chance that a check of unchanged code reports a regression, over all metrics and all looks.
const FALSE_ALARMS: f64 = 0.01;
/// The part of a metric's significance level that is shared by the looks before the last one.
const EARLY_SHARE: f64 = 0.3;
/// An early decision must place the change on one side of the threshold with at most this p-value.
const EARLY_P_AT_LIMIT: f64 = 0.2;
/// An early pass must rule out a change of twice the threshold with at most this p-value.
const EARLY_P_AT_DOUBLE: f64 = 0.005;
/// A pass at the last look must rule it out with at most this one.
const LAST_P_AT_DOUBLE: f64 = 0.05;
/// Keeps rounding from failing a change that equals its threshold.
const ROUNDING: f64 = 1e-9;

/// What is known of one change. Its sizes are log ratios, signed so that worse is positive.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Evidence {
    /// The change of the medians, which is what reports show.
    pub observed: f64,
    /// The change with its error, or `None` if there is no estimate of the noise.
    pub estimate: Option<Estimate>,
    /// How often the head's runs are worse than the base's, in a pair.
    pub ranks: Option<Ranks>,
    /// The threshold.
    pub limit: f64,
}

impl Evidence {
    /// Whether the change of the medians is past the threshold.
    pub fn is_over(&self) -> bool {
        self.observed > self.limit + ROUNDING
    }
}

/// Whether more evidence can follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// More runs can be made.
    Early,
    /// No more runs will be made.
    Last,
}

/// What the test concludes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// The change is past the threshold, and significant.
    Worse,
    /// The change is within the threshold.
    Within,
    /// The change is an improvement of more than the threshold, and significant.
    Better,
    /// The evidence allows none of these.
    Open,
}

/// The significance levels of one metric.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SequentialTest {
    early: f64,
    last: f64,
}

impl SequentialTest {
    /// The test for one of `metrics` metrics, each of which is looked at up to `looks` times.
    pub fn new(metrics: usize, looks: u32) -> Self {
        let level = FALSE_ALARMS / metrics.max(1) as f64;
        if looks <= 1 {
            return Self {
                early: 0.0,
                last: level,
            };
        }
        Self {
            early: level * EARLY_SHARE / f64::from(looks - 1),
            last: level * (1.0 - EARLY_SHARE),
        }
    }

    /// The p-value that the last look needs for [`Decision::Worse`].
    pub fn last_level(&self) -> f64 {
        self.last
    }

    /// The fewest runs on each side with which a rank test can reach that level.
    ///
    /// Timings often have two tight modes, so a few runs can agree closely by chance, and a t-test
    /// is then far too sure. Under any distribution, n runs all exceed n others by chance only once
    /// in C(2n, n).
    pub fn runs_for_rank_test(&self) -> usize {
        let mut runs = 1;
        let mut orderings = 2.0;
        while orderings * self.last < 1.0 {
            runs += 1;
            orderings *= (4 * runs - 2) as f64 / runs as f64;
        }
        runs
    }

    /// Judges one change.
    pub fn decide(&self, evidence: &Evidence, look: Look) -> Decision {
        let is_gain = evidence.observed < -evidence.limit - ROUNDING;
        let Some(estimate) = evidence.estimate else {
            // With no estimate of the noise, only the threshold can decide.
            return match look {
                Look::Early => Decision::Open,
                Look::Last if evidence.is_over() => Decision::Worse,
                Look::Last if is_gain => Decision::Better,
                Look::Last => Decision::Within,
            };
        };
        if evidence.is_over() {
            let is_worse = self.is_significant(&estimate, evidence, look);
            return if is_worse {
                Decision::Worse
            } else {
                Decision::Open
            };
        }
        let is_below = |size: f64, level: f64| estimate.p_value_below(size + ROUNDING) <= level;
        let is_within = match look {
            Look::Early => {
                is_below(evidence.limit, EARLY_P_AT_LIMIT)
                    && is_below(2.0 * evidence.limit, EARLY_P_AT_DOUBLE)
            }
            Look::Last => is_below(2.0 * evidence.limit, LAST_P_AT_DOUBLE),
        };
        if !is_within {
            Decision::Open
        } else if is_gain && is_below(0.0, FALSE_ALARMS) {
            // A wrong "improved" fails nobody, so its level is not split among the metrics.
            Decision::Better
        } else {
            Decision::Within
        }
    }

    /// Whether both the t-test and the rank test, if there is one, rule out "no change".
    fn is_significant(&self, estimate: &Estimate, evidence: &Evidence, look: Look) -> bool {
        let p_value = estimate.p_value_above(0.0);
        let ranks_agree = evidence.ranks.is_none_or(|ranks| {
            ranks.p_value() <= self.last || (look == Look::Last && ranks.is_unanimous())
        });
        match look {
            Look::Early => {
                p_value <= self.early
                    && estimate.p_value_above(evidence.limit) <= EARLY_P_AT_LIMIT
                    && ranks_agree
            }
            Look::Last => p_value <= self.last && ranks_agree,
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
            rule.decide(&evidence, Look::Early),
            rule.decide(&evidence, Look::Last),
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
    fn more_metrics_need_more_runs_for_a_rank_test() {
        assert_eq!(
            [1, 14, 2000].map(|metrics| SequentialTest::new(metrics, 24).runs_for_rank_test()),
            [5, 7, 11]
        );
    }
}

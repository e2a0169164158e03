//! The change of a whole suite, which no single verdict shows.

use crate::model::{Finding, Report};

/// Fewer timings than this make no suite.
const FEWEST: usize = 5;
/// A slowdown is broad if this share of the timings got worse.
const MOST_TIMINGS: f64 = 0.8;
/// Their mean must also have used up this share of their mean threshold.
const OF_THRESHOLD: f64 = 0.4;

/// How the timings of one check moved together. Times and rates both count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SuiteChange {
    /// How many were compared.
    pub timings: usize,
    /// How many of them got worse.
    pub worse: usize,
    /// The geometric mean of their changes, as a change in time.
    pub change: f64,
    /// The mean of their thresholds.
    threshold: f64,
}

impl SuiteChange {
    /// Whether nearly all got slower, and by enough to matter.
    pub fn is_broad_slowdown(&self) -> bool {
        self.worse as f64 >= MOST_TIMINGS * self.timings as f64
            && self.change >= OF_THRESHOLD * self.threshold
    }
}

impl Report {
    /// The change of all settled timings together, if there are enough of them.
    pub fn suite_change(&self) -> Option<SuiteChange> {
        let is_timing = |it: &&Finding| {
            it.verdict.is_settled()
                && it.baseline != Some(0.0)
                && it.value != Some(0.0)
                && it.unit.as_ref().is_some_and(|unit| unit.is_timed())
        };
        let (mut logs, mut thresholds) = (Vec::new(), 0.0);
        for finding in self.results.iter().filter(is_timing) {
            if let (Some(change), Some(better)) = (finding.change, finding.better) {
                logs.push(better.sign() * change.ln_1p());
                thresholds += finding.threshold.unwrap_or_default();
            }
        }
        let timings = logs.len();
        (timings >= FEWEST).then(|| SuiteChange {
            timings,
            worse: logs.iter().filter(|change| **change > 0.0).count(),
            change: (logs.iter().sum::<f64>() / timings as f64).exp_m1(),
            threshold: thresholds / timings as f64,
        })
    }
}

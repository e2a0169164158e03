//! How much worse one metric has become. Sizes are scores: logarithms, signed so that worse is more.

use serde::{Deserialize, Serialize};

use crate::model::{Better, Figure, Finding, MetricId, Percent, Reference, Report, nonzero};
use crate::stats::median;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slowdown {
    #[serde(flatten)]
    pub id: MetricId,
    pub better: Better,
    pub size: f64,
    /// The metric's own threshold.
    pub limit: f64,
    /// Whether only the mean of its samples shows it.
    pub is_of_mean: bool,
    /// Whether runs of its case alone have shown it.
    pub narrowed: bool,
    /// How much of it later commits have won back.
    #[serde(default)]
    pub recovered: f64,
}

impl Slowdown {
    /// The slowdown that a pair shows or makes probable, whose threshold was raised by `allowed`.
    pub fn of(finding: &Finding, allowed: f64) -> Option<Self> {
        let better = finding
            .better
            .filter(|_| finding.is_slowdown() && finding.against == Some(Reference::Base))?;
        let threshold = better.sign() * (better.sign() * finding.threshold?).ln_1p();
        let is_of_mean = better.sign() * finding.change?.ln_1p() <= threshold;
        let mut slowdown = Self {
            id: finding.id.clone(),
            better,
            size: 0.0,
            limit: threshold - allowed,
            is_of_mean,
            narrowed: finding.narrowed,
            recovered: 0.0,
        };
        slowdown.size = slowdown.score(finding)?.max(threshold);
        Some(slowdown)
    }

    fn score(&self, finding: &Finding) -> Option<f64> {
        let mean = |runs: &[Figure]| {
            (!runs.is_empty())
                .then(|| nonzero(median(&Vec::from_iter(runs.iter().map(Figure::warm_mean)))))
        };
        let ratio = match self.is_of_mean {
            true => mean(&finding.figures)? / mean(&finding.base_figures)?,
            false => 1.0 + finding.change?,
        };
        Some(self.better.sign() * nonzero(ratio).ln())
    }

    /// Its metric's finding in another pair, and the score of that, if the two sides were compared.
    pub fn in_pair<'a>(&self, report: &'a Report) -> Option<(&'a Finding, f64)> {
        let finding = report
            .results
            .iter()
            .find(|it| it.id == self.id && it.against == Some(Reference::Base))?;
        let score = self.score(finding)?;
        // Between two sides that run the same bytes, any difference is noise.
        let is_same = report
            .inputs
            .iter()
            .any(|it| it.same && self.id.owners().any(|name| name == it.benchmark));
        Some((finding, if is_same { 0.0 } else { score }))
    }

    /// How much better a pair shows its metric to be, if noise does not explain that.
    pub fn gain_in(&self, report: &Report, expected: f64) -> Option<f64> {
        let (finding, score) = self.in_pair(report)?;
        let is_clear = finding.interval.is_none_or(|(low, high)| low * high > 0.0)
            || self.is_of_mean && -score > self.limit;
        Some(expected - score).filter(|gain| is_clear && *gain > self.limit / 2.0)
    }

    /// The same with another size.
    pub fn of_size(&self, size: f64) -> Self {
        Self {
            size,
            ..self.clone()
        }
    }

    /// `after / before - 1`.
    pub fn change(&self) -> f64 {
        (self.better.sign() * self.size).exp_m1()
    }

    /// A score as a threshold of its metric.
    pub fn threshold_at(&self, score: f64) -> (MetricId, Percent) {
        (
            self.id.clone(),
            Percent::from_fraction(self.of_size(score).change().abs()),
        )
    }
}

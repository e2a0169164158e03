//! How much worse one metric has become. Sizes are scores: logarithms, signed so that worse is more.

use serde::{Deserialize, Serialize};

use crate::gate::constants::GAIN_OVER_MARGIN;
use crate::model::{
    Better, Figure, Finding, MetricId, Percent, Reference, Report, Verdict, nonzero,
};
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
    /// How much larger it may well be.
    pub margin: f64,
}

impl Slowdown {
    /// The slowdown that a pair shows or makes probable, whose threshold was raised by `allowed`.
    pub fn of(finding: &Finding, allowed: f64) -> Option<Self> {
        let better = finding
            .better
            .filter(|_| finding.is_slowdown() && finding.against == Some(Reference::Base))?;
        let threshold = better.sign() * (better.sign() * finding.threshold?).ln_1p();

        let mut slowdown = Self {
            id: finding.id.clone(),
            better,
            size: 0.0,
            limit: threshold - allowed,
            is_of_mean: false,
            narrowed: finding.narrowed,
            margin: 0.0,
        };
        let of_medians = slowdown.score(finding)?;
        let of_means = Self {
            is_of_mean: true,
            ..slowdown.clone()
        }
        .score(finding);
        let has_samples = finding.figures.iter().any(|it| it.warm_mean() != it.median);
        slowdown.is_of_mean =
            has_samples && of_medians < threshold / 2.0 && of_means > Some(of_medians);
        let score = slowdown.score(finding)?;
        slowdown.size = score.max(threshold);
        // A verdict tells a slowdown from none at all, and not from one that is known.
        (allowed == 0.0 || slowdown.bounds(finding, score).0 > allowed).then_some(slowdown)
    }

    fn score(&self, finding: &Finding) -> Option<f64> {
        let mean = |runs: &[Figure]| {
            (!runs.is_empty())
                .then(|| nonzero(median(&Vec::from_iter(runs.iter().map(Figure::warm_mean)))))
        };
        let ratio = match self.is_of_mean {
            true => mean(&finding.figures)? / mean(&finding.base_figures)?,
            // The middle of the interval is steadier than the ratio of two medians.
            false => finding
                .interval
                .map_or(1.0 + finding.change?, |(low, high)| {
                    ((1.0 + low) * (1.0 + high)).sqrt()
                }),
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

    /// The 95% interval of a finding's score, or the score itself where there is none. Means have the range of their runs.
    pub fn bounds(&self, finding: &Finding, score: f64) -> (f64, f64) {
        let ratios = || {
            finding
                .figures
                .iter()
                .zip(&finding.base_figures)
                .map(|(a, b)| nonzero(a.warm_mean()) / nonzero(b.warm_mean()) - 1.0)
        };
        let of_means = ratios().reduce(f64::min).zip(ratios().reduce(f64::max));
        let interval = if self.is_of_mean {
            of_means
        } else {
            finding.interval
        };
        let [a, b] = interval
            .filter(|_| score != 0.0)
            .map_or([score; 2], |(low, high)| {
                [low, high].map(|it| self.better.sign() * it.ln_1p())
            });
        (a.min(b), a.max(b))
    }

    /// The regression that a pair shows in its metric, if it does.
    pub fn confirmed_in(&self, report: &Report) -> Option<Self> {
        let (finding, size) = self
            .in_pair(report)
            .filter(|(it, _)| it.verdict == Verdict::Regressed)?;
        Some(Self {
            size,
            margin: (self.bounds(finding, size).1 - size).clamp(0.0, self.limit),
            ..self.clone()
        })
    }

    /// How much better than `expected` a pair shows its metric to be, if that is over half a threshold and beyond doubt.
    pub fn gain_in(&self, report: &Report, expected: f64) -> Option<f64> {
        let (finding, score) = self.in_pair(report)?;
        let margin = self.bounds(finding, score).1 - score;
        Some(expected - score)
            .filter(|gain| *gain > (self.limit / 2.0).max(GAIN_OVER_MARGIN * margin))
    }

    /// What a trial selects to measure it.
    pub fn selected(&self) -> (MetricId, bool) {
        (self.id.clone(), self.narrowed)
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

//! Steps and drift in one metric's history.
//!
//! Figures are logarithms. Each setup, such as a card with its driver, has a level of its own, and only
//! differences within a setup are evidence. So a change of card is never taken for a change of code.

mod drift;
mod fit;
mod series;
mod steps;
#[cfg(test)]
mod tests;

use series::Series;

/// The chance of a finding in a series that never changed, if its noise were normal. Real noise has heavier tails,
/// which `cargo xtask accuracy --history` shows to stay below 1%.
const FALSE_FINDINGS: f64 = 0.0001;

/// One figure of a series.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Observation {
    /// The place of its commit among the series' own. Several setups may measure one commit.
    pub at: u32,
    /// Numbered from zero, in the order in which they first appear.
    pub setup: u32,
    /// The logarithm of the figure.
    pub value: f64,
}

/// A sudden change that lasts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Step {
    /// The last place that is surely before it.
    pub before: u32,
    /// The first place that is surely after it.
    pub after: u32,
    /// How far the level moved.
    pub size: f64,
}

/// What a series did.
#[derive(Debug, Clone, PartialEq)]
pub struct TrendFit {
    /// In order.
    pub steps: Vec<Step>,
    /// How far it moved from start to end apart from the steps, if noise cannot explain that.
    pub drift: Option<f64>,
    /// How far each setup reads above the first.
    pub offsets: Vec<f64>,
    /// The standard deviation from one figure to the next.
    pub noise: f64,
}

impl TrendFit {
    /// Of observations in the order of their places. There must be one at least.
    pub fn of(observations: &[Observation]) -> Self {
        let series = Series::new(observations);
        let cuts = steps::find(&series);
        let (drift, offsets) = drift::beside(&series, &cuts);
        Self {
            steps: cuts.iter().map(|cut| cut.step).collect(),
            drift,
            offsets,
            noise: series.noise,
        }
    }
}

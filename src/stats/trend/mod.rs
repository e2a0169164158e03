//! Finds steps (change points) and drift in one metric's history.
//!
//! Values are logarithms. Each setup, such as a card with its driver, has its own level, and only
//! differences within a setup count as evidence. So a change of card is never mistaken for a change
//! of code.

mod drift;
mod fit;
mod run_noise;
mod series;
mod steps;
#[cfg(test)]
mod tests;

pub use run_noise::run_variance;
use series::Series;

/// The false alarm rate for a series that never changed, assuming normal noise. Real noise has
/// heavier tails; `cargo xtask accuracy --history` shows that the rate then stays below 1%.
const FALSE_FINDINGS: f64 = 0.0001;

/// One figure of a series.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Observation {
    /// The position of its commit among the commits of the series. Several setups may measure one
    /// commit.
    pub at: u32,
    /// The setup that measured it. Setups are numbered from zero in order of first appearance.
    pub setup: u32,
    /// The logarithm of the figure.
    pub value: f64,
}

/// A sudden change that lasts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Step {
    /// The last position that is certainly before the step.
    pub before: u32,
    /// The first position that is certainly after the step.
    pub after: u32,
    /// How far the level moved.
    pub size: f64,
}

/// The steps, drift and noise fitted to a series.
#[derive(Debug, Clone, PartialEq)]
pub struct TrendFit {
    /// The steps, oldest first.
    pub steps: Vec<Step>,
    /// The change from start to end apart from the steps, if it is statistically significant.
    pub drift: Option<f64>,
    /// How far each setup reads above the first.
    pub offsets: Vec<f64>,
    /// The standard deviation from one figure to the next.
    pub noise: f64,
}

impl TrendFit {
    /// Fits observations that are sorted by position. There must be at least one.
    pub fn of(observations: &[Observation]) -> Self {
        let series = Series::new(observations);
        let cuts = steps::find(&series);
        let (drift, offsets) = drift::estimate(&series, &cuts);
        Self {
            steps: cuts.iter().map(|cut| cut.step).collect(),
            drift,
            offsets,
            noise: series.noise,
        }
    }
}

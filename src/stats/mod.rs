//! Estimates, intervals, stopping rules and trends, on plain numbers.

mod describe;
mod estimate;
mod ranks;
mod rule;
mod sampling;
mod trend;

pub use describe::{MEDIAN_COST, Moments, median, percentiles};
pub use estimate::{Estimate, Sample, Variance};
pub use ranks::Ranks;
pub use rule::{Decision, Evidence, Look, SequentialTest};
pub use sampling::Sampler;
pub use trend::{Observation, Step, TrendFit, run_variance};

//! Estimates, intervals and trends, on plain numbers.

mod describe;
mod differences;
mod estimate;
mod sampling;
mod trend;

pub use describe::{MEDIAN_COST, Moments, median, percentiles};
pub use differences::Differences;
pub use estimate::{Estimate, Sample, Variance};
pub use sampling::Sampler;
pub use trend::{Observation, Step, TrendFit, run_variance};

//! Estimates, intervals and stopping rules, on plain numbers.

mod describe;
mod estimate;
mod ranks;
mod rule;
mod sampling;

pub use describe::{MEDIAN_COST, Moments, median};
pub use estimate::{Estimate, Sample, Spread};
pub use ranks::Ranks;
pub use rule::{Answer, Evidence, Look, Rule};
pub use sampling::Sampler;

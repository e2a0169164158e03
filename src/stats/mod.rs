//! Estimates, intervals and stopping rules, on plain numbers.

mod describe;
mod estimate;
mod rule;

pub use describe::{MEDIAN_COST, Moments, median};
pub use estimate::{Estimate, Sample, Spread};
pub use rule::{Answer, Evidence, Look, Rule};

//! What a rebaseline did.

use super::{MetricId, Percent, Unit};

/// What happened to one baseline entry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// It is new.
    Added,
    /// It has new figures.
    Updated,
    /// It moved only by noise, and stays as it was.
    Kept,
    /// It has no benchmark any more.
    Pruned,
    /// It was left out on purpose, for this reason.
    Skipped(String),
    /// It could not be written, for this reason.
    Refused(String),
}

/// One line of a rebaseline's account. Values are in base units.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    /// Which metric.
    pub id: MetricId,
    /// What happened.
    pub action: Action,
    /// The value before.
    pub old: Option<(f64, Unit)>,
    /// The value now.
    pub new: Option<(f64, Unit)>,
    /// The noise between runs.
    pub noise: Option<Percent>,
}

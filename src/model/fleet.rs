//! Many checks with one outcome.

use serde::{Deserialize, Serialize};

use super::{Change, Outcome, Report};

/// The result of `merge`. Fields of its serde form may be added, never changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    /// [`Report::VERSION`].
    pub version: u32,
    /// The conclusion.
    pub outcome: Outcome,
    /// The reports that are absent, unreadable or out of place.
    pub problems: Vec<String>,
    /// What the change does to thresholds and baselines.
    pub changes: Vec<Change>,
    /// Worst first.
    pub reports: Vec<Report>,
}

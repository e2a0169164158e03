//! Many checks with one outcome, and the rules that a change is held to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Baselines, Outcome, Plan, Report};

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

/// One setting that a change edits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    /// Which setting, such as `threshold of decode`.
    pub setting: String,
    /// What it was.
    pub from: Option<String>,
    /// What it becomes.
    pub to: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| value.as_deref().unwrap_or("none"));
        write!(f, "{}: {from} to {to}", self.setting)
    }
}

/// The config and baselines of one commit.
#[derive(Debug, Clone)]
pub struct CommitSettings {
    /// Its config.
    pub plan: Plan,
    /// Its baselines.
    pub baselines: Baselines,
}

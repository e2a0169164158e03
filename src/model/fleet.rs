//! Many checks with one outcome, and the settings that a change is held to.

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
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    /// Which setting, such as `threshold of decode`.
    pub setting: String,
    /// What it was.
    pub from: Option<String>,
    /// What it becomes.
    pub to: Option<String>,
}

impl Change {
    /// The value of a setting that can only be there or not, such as a whole benchmark.
    pub const PRESENT: &str = "present";
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let setting = &self.setting;
        match (self.from.as_deref(), self.to.as_deref()) {
            (None, Some(Self::PRESENT)) => write!(f, "This change adds the {setting}."),
            (Some(Self::PRESENT), None) => write!(f, "This change removes the {setting}."),
            (Some(from), Some(to)) => {
                write!(f, "This change sets {setting} to `{to}`; it was `{from}`.")
            }
            (None, Some(to)) => write!(f, "This change sets {setting} to `{to}`."),
            (from, None) => write!(
                f,
                "This change removes {setting}; it was `{}`.",
                from.unwrap_or_default()
            ),
        }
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

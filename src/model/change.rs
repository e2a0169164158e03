//! A setting that a change edits.

use std::fmt;

use serde::{Deserialize, Serialize};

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

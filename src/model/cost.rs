//! What a check took.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The time and the process runs of a whole check.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    /// The time from its start to its verdicts.
    pub seconds: f64,
    /// Its process runs on both sides, with those that were warm-ups or were repeated.
    pub process_runs: usize,
    /// The part of each `[[benchmark]]` table, by its name.
    pub entries: IndexMap<String, EntryCost>,
}

/// What one `[[benchmark]]` table took, on both sides and at all points of its sweep.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryCost {
    /// All its time, with that of its build and of its service's starts.
    pub seconds: f64,
    /// The process runs that it took part in. Kernels share theirs.
    pub process_runs: usize,
    /// The results that those runs gave, each counted once a run.
    pub case_runs: usize,
    /// The time of its build. A shared build counts for the first benchmark that has it.
    pub build_seconds: f64,
    /// The process runs that were made for an explanation, after the verdict.
    pub traced_runs: usize,
    /// How often its service was started.
    pub service_starts: usize,
    /// How long that took to get ready, in all.
    pub service_start_seconds: f64,
}

impl Cost {
    /// The part of one table, to be added to.
    pub fn of(&mut self, entry: &str) -> &mut EntryCost {
        self.entries.entry(entry.into()).or_default()
    }
}

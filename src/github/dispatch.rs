//! What the bot tells the workflow that measures. Users' copies of that workflow read these fields.

use serde::{Deserialize, Serialize};

use crate::plan::Job;

/// The status that a branch's protection requires.
pub const REQUIRED: &str = "perf-gate";
/// The status of a run that was narrowed.
pub const PARTIAL: &str = "perf-gate/partial";

/// The work for one workflow run. Only trusted code writes it, so the reporting job can rely on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// The pull request, unless the commit is a branch's or a merge queue's.
    pub pr: Option<u64>,
    /// The commit to measure.
    pub sha: String,
    /// The base commit to compare it with in a paired run.
    pub against: Option<String>,
    /// The commit whose thresholds apply.
    pub thresholds_from: Option<String>,
    /// The jobs to run, which form the workflow's matrix.
    pub jobs: Vec<Job>,
    /// The jobs that have passed on this commit already.
    pub reused: Vec<Reused>,
    /// A comma-separated list of tags. Only benchmarks with one of them run.
    pub tags: String,
    /// Whether options narrowed the run, in which case it may not set the required status.
    pub partial: bool,
    /// Whether the first regression stops the other jobs.
    pub fail_fast: bool,
    /// Whether the benchmarks' output goes to the log.
    pub verbose: bool,
    /// Whether to build and not to measure.
    pub build_only: bool,
    /// Whether its reports go into the history.
    pub record: bool,
    /// What the bot's commands start with.
    pub prefix: String,
}

impl Dispatch {
    /// The name of the commit status that its run sets.
    pub fn status(&self) -> &'static str {
        if self.partial { PARTIAL } else { REQUIRED }
    }
}

/// A job whose report comes from an earlier run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reused {
    /// The job.
    pub job: Job,
    /// The run's id.
    pub run: u64,
}

//! The result of `bisect`. Its serde form is that command's JSON: fields may be added, never changed.

use serde::Serialize;

use crate::model::{Commit, Explanation, MetricId, Subtype, Verdict};

/// How a bisection ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// One commit is slower than its parent.
    Culprit,
    /// The evidence narrows it to some commits, and no further.
    Range,
    /// The bad commit is slower than the good one with other packages.
    Packages,
    /// The bad commit is not worse than the good one by the threshold.
    NotReproduced,
    /// The runs allowed could not tell the two ends apart.
    #[default]
    Unclear,
    /// An end does not build or run, or the two have no metric in common.
    Broken,
    /// This runner cannot give a valid measurement.
    Unfit,
    /// A signal stopped it.
    Cancelled,
}

/// A search for the commit that made a metric worse.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Bisection {
    /// The version of the JSON format.
    pub version: u32,
    /// How it ended.
    pub answer: Answer,
    /// The commit to blame.
    pub culprit: Option<String>,
    /// The last commit that is known to be good.
    pub from: String,
    /// The first that is known, or was said, to be bad.
    pub to: String,
    /// The change from `from` to `to`, if they were compared directly.
    pub change: Option<f64>,
    /// The change between the two ends.
    pub total: Option<f64>,
    /// The device's subtype.
    pub subtype: Option<Subtype>,
    /// The metric that was followed: the one that differs most between the ends.
    #[serde(flatten)]
    pub id: Option<MetricId>,
    /// The commits after `from`, up to `to`.
    pub suspects: Vec<Commit>,
    /// Every paired test, in order.
    pub trials: Vec<Trial>,
    /// Why the culprit is slower than its parent.
    pub explanations: Vec<Explanation>,
    /// Why it could not go on.
    pub errors: Vec<String>,
    /// What a reader should know beside the answer.
    pub warnings: Vec<String>,
}

/// A paired test of one commit against an earlier one, with their runs interleaved.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Trial {
    /// The later commit.
    pub commit: String,
    /// The earlier one.
    pub against: String,
    /// The paired test's conclusion.
    pub verdict: Verdict,
    /// The relative change: `later / earlier - 1`.
    pub change: Option<f64>,
    /// Its 95% interval.
    pub interval: Option<(f64, f64)>,
    /// The threshold above which a change counted as worse.
    pub threshold: Option<f64>,
    /// The number of pairs of process runs.
    pub runs: usize,
    /// Why the trial gave no usable verdict.
    pub note: Option<String>,
}

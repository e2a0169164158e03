//! The night watch: from tonight's commit to the culprit behind each slowdown. [`Trials`] does the work, so this has no I/O.
//!
//! All that is left to do is a list of leads. A lead is a line of versions whose last is slower than its first,
//! or may be. The versions are commits, or one commit with fewer and fewer packages put back. Each step of a
//! lead is one paired trial, after which the watch is saved.

mod audit;
mod culprit;
mod gains;
mod lead;
mod moved;
mod night;
mod search;
mod slowdown;
mod surroundings;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{LoadedPackage, MetricId, Percent, Report, Subtype};
use culprit::Gain;
pub use culprit::{Bump, Culprit, State};
use lead::Lead;
pub use night::{Night, Tonight, keep};
pub use slowdown::Slowdown;
use surroundings::Surroundings;

/// What a watch knows, from one night to the next. Its serde form is stored: fields may be added, never changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub subtype: Option<Subtype>,
    /// The flags that select its benchmarks. Each selection has a watch of its own.
    pub scope: String,
    /// The flags that say where its config is and which command it measures, for the commands that it suggests.
    pub flags: Vec<String>,
    /// The last commit whose benchmarks all ran.
    pub examined: Option<String>,
    pub culprits: Vec<Culprit>,
    /// The gains that undid no culprit.
    speedups: Vec<Gain>,
    /// For each metric, the earliest commit on which it was measured.
    first_seen: Vec<(MetricId, String)>,
    /// The last commit whose small steps were added up.
    audited: Option<String>,
    last_night: Option<Surroundings>,
    leads: Vec<Lead>,
    /// The leads whose versions would not run, and that wait for another night.
    postponed: Vec<Lead>,
}

/// A commit, with some packages put back to other versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub commit: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<LoadedPackage>,
}

impl Version {
    pub fn of(commit: &str) -> Self {
        Self {
            commit: commit.into(),
            pins: Vec::new(),
        }
    }
}

/// One paired check that the watch asks for.
#[derive(Debug)]
pub struct Trial<'a> {
    pub earlier: &'a Version,
    pub later: &'a Version,
    /// The metrics to measure, each with whether runs of its case alone will do. With none, it is all of them.
    pub only: Vec<(MetricId, bool)>,
    /// The thresholds that take the place of the config's.
    pub thresholds: BTreeMap<MetricId, Percent>,
    /// Whether a slowdown is to be explained.
    pub explains: bool,
    /// Whether it is the night's own check, whose head is built afresh and which goes into the history.
    pub is_nightly: bool,
    /// Whether a gain in it may close a culprit.
    pub confirms_gains: bool,
}

/// What git says of a commit.
#[derive(Debug, Default)]
pub struct Description {
    pub author: String,
    pub message: String,
    /// For each branch that it merges, the commits from the fork to the tip.
    pub branches: Vec<Vec<String>>,
}

/// Why a night ends with work left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    OutOfTime,
    Cancelled,
    /// The runner cannot give a valid measurement.
    Unfit(String),
    /// A commit cannot be checked out, or the watch cannot be saved.
    Broken(String),
}

/// The repository, the runner and the history, as a watch uses them.
pub trait Trials {
    fn run(&mut self, trial: &Trial) -> Result<Report, Stop>;

    /// The commits along first parents from one to another, both included. None if the first is no ancestor.
    fn line(&self, first: &str, last: &str) -> Vec<String>;

    /// Whether a commit is an ancestor of another, or that one itself.
    fn leads_to(&self, first: &str, last: &str) -> bool;

    fn describe(&self, commit: &str) -> Description;

    /// Why the baselines accept some slowdowns, if the commits after `from` and up to `to` made them do so.
    fn reason_in_baselines(&self, from: &str, to: &str, slowdowns: &[Slowdown]) -> Option<String>;

    /// Why a package cannot be put back, if it cannot.
    fn obstacle_to_pin(&self, package: &LoadedPackage) -> Option<String>;

    fn save(&mut self, watch: &Watch) -> Result<(), Stop>;
}

//! The result of `history`. Fields of its serde form may be added, never changed.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;

use super::Mark;
use crate::model::{Better, Commit, MetricId, Unit};

/// The trends of all metrics.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trends {
    /// The commits in order, by their ids. A run of no known commit goes by its time.
    pub commits: Vec<String>,
    /// How many of them have a run that is shown.
    pub measured: usize,
    /// The tags and the culprits, each with its index into the commits if it has one.
    pub marks: Vec<(Option<u32>, Mark)>,
    /// What git knows of them, by their ids.
    pub known_commits: HashMap<String, Commit>,
    /// The trends, with those that have findings first, worst first.
    pub trends: Vec<Trend>,
    /// How much worse than at its start a metric may become, as a fraction.
    pub budget: Option<f64>,
    /// The files that could not be read.
    pub problems: Vec<String>,
    /// What was left out.
    pub warnings: Vec<String>,
}

/// One metric on one subtype, in base units.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Trend {
    /// The subtype.
    pub subtype: String,
    /// The metric.
    #[serde(flatten)]
    pub id: MetricId,
    /// A base unit.
    pub unit: Unit,
    /// The direction of improvement.
    pub better: Better,
    /// How many commits have a figure.
    pub commits: usize,
    /// The first figure.
    pub first: f64,
    /// The last one.
    pub latest: f64,
    /// The typical standard deviation between figures, as a fraction.
    pub noise: Option<f64>,
    /// All its findings together, as a fraction; a gain that undoes an accepted slowdown does not count.
    pub change: f64,
    /// Whether that is worse than the budget allows.
    pub over_budget: bool,
    /// Its findings, and its changes that have an explanation.
    #[serde(skip)]
    pub shifts: Vec<Shift>,
    /// Its figures, oldest first.
    #[serde(skip)]
    pub points: Vec<Point>,
}

impl Trend {
    /// The shifts that nothing explains.
    pub fn findings(&self) -> impl Iterator<Item = &Shift> {
        self.shifts.iter().filter(|shift| shift.cause.is_none())
    }

    /// Whether a change of this metric is for the worse.
    pub fn is_worse(&self, change: f64) -> bool {
        change * self.better.sign() > 0.0
    }

    /// Whether one of its shifts is for the worse.
    pub fn suffers(&self, shift: &Shift) -> bool {
        shift.kind == Kind::Stopped || self.is_worse(shift.change)
    }
}

/// One figure of a trend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    /// An index into [`Trends::commits`].
    pub commit: u32,
    /// The value as it was measured.
    pub value: f64,
    /// The value adjusted to the latest card and driver.
    pub levelled: f64,
}

/// A change of a metric's level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    /// Whether it is a step or a drift.
    pub kind: Kind,
    /// The last commit before it, as an index into [`Trends::commits`].
    pub from: u32,
    /// The first commit that surely has all of it.
    pub to: u32,
    /// The relative change of the level: `after / before - 1`.
    pub change: f64,
    /// What explains it. A shift with a cause is not a finding.
    pub cause: Option<Cause>,
}

/// The shape of a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A sudden change that lasts.
    Step,
    /// A gradual change.
    Drift,
    /// The metric has had no figure since.
    Stopped,
}

/// What explains a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Its baseline moved along with it, or its commit was accepted.
    Accepted,
    /// The harness ran another workload.
    Workload,
    /// It was timed in another way.
    Method,
    /// The clocks were in another state.
    Clocks,
    /// It ran on another card.
    Card,
    /// The driver changed.
    Driver,
    /// The power limit changed.
    PowerLimit,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Accepted => "an accepted change",
            Self::Workload => "another workload",
            Self::Method => "another timing method",
            Self::Clocks => "other clocks",
            Self::Card => "another card",
            Self::Driver => "another driver",
            Self::PowerLimit => "another power limit",
        })
    }
}

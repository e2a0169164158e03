//! Everything that one check or rebaseline has measured.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Conditions, Cost, EntryInputs, Explanation, Format, Readings, Subtype};

/// What was measured of the base commit. A metric's nth run here is paired with the head's nth.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Base {
    /// Its commit id, or its folder.
    pub name: String,
    /// Whether it has no config, and runs by the change's. What fails on it may then simply not be there yet.
    pub borrows_config: bool,
    /// The metrics.
    pub readings: Readings,
    /// The same runs as the change's config reads them, where that has another way.
    pub reread: Readings,
    /// Its runs that were narrowed to some cases.
    pub narrowed: Readings,
    /// The metrics of its first run that do not gate.
    pub extras: Readings,
}

/// What came of comparing a case's output on the two sides.
#[derive(Debug, Clone, PartialEq)]
pub enum OutputCheck {
    /// They are equal, within the tolerance.
    Agrees,
    /// They are not.
    Differs(DifferentOutput),
    /// They could not be compared, for this reason.
    Skipped(&'static str),
    /// The same, but another run of the base may cure that.
    Pending(&'static str),
}

/// How a case computes something else on the head than on the base.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct DifferentOutput {
    /// The first difference, as a clause.
    pub cause: String,
    /// Whether the config demands equal outputs. Otherwise only a case that got faster fails.
    pub fails_at_any_speed: bool,
}

/// Everything measured on one device.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Measurements {
    /// The device's subtype, unless it could not be found.
    pub subtype: Option<Subtype>,
    /// The circumstances.
    pub conditions: Conditions,
    /// The metrics.
    pub readings: Readings,
    /// The runs that were narrowed to some cases, after whole runs. The gate decides whether the two are pooled.
    pub narrowed: Readings,
    /// The metrics of the first run that do not gate, in a paired check. They may tell why others moved.
    pub extras: Readings,
    /// What traced runs have shown, after the verdict.
    pub explanations: Vec<Explanation>,
    /// The benchmarks that had no whole run. Their `readings` are of narrowed runs, and fit no baseline.
    pub only_narrowed: BTreeSet<String>,
    /// Those whose narrowed runs have gone wrong, and which then got only whole runs.
    pub kept_whole: BTreeSet<String>,
    /// The benchmarks whose cases are Python callables, which perf-gate can time one by one.
    pub timed_by_call: BTreeSet<String>,
    /// How the cases' outputs compare between the sides, by their ids.
    pub outputs: BTreeMap<String, OutputCheck>,
    /// The format of each benchmark's output, where that tells how its harness picks cases.
    pub formats: BTreeMap<String, Format>,
    /// What was measured of the base commit, in a paired check.
    pub base: Option<Base>,
    /// The benchmarks whose two sides run the same bytes, so that one pair can pass them.
    pub unchanged: BTreeSet<String>,
    /// How the inputs of each config entry compare, in a paired check.
    pub inputs: Vec<EntryInputs>,
    /// How many cards "all" came to.
    pub gpus: Option<usize>,
    /// How long a process run of each benchmark took.
    pub pace: BTreeMap<String, Duration>,
    /// The optional benchmarks that this machine cannot run. Any other skip is a harness's own.
    pub left_out: BTreeSet<String>,
    /// Whether a fault or a signal ended it before the gate was satisfied.
    pub cut_short: bool,
    /// Whether the time budget ended it before the gate was satisfied.
    pub is_out_of_time: bool,
    /// The benchmarks that the time budget left without any run, or short of `min_runs`.
    pub not_reached: Vec<String>,
    /// What the process runs took, unless they came from files.
    pub cost: Option<Cost>,
    /// Result files that could not be read.
    pub unreadable: Vec<String>,
    /// What a reader should know, though it changes no verdict.
    pub warnings: BTreeSet<String>,
}

//! What a rebaseline did.

use std::time::Duration;

use crate::model::{MetricId, Percent, Unit};

/// What happened to one baseline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// It is new.
    Added,
    /// It has new figures.
    Updated,
    /// It moved only by noise, and stays as it was.
    Kept,
    /// It has no benchmark any more.
    Pruned,
    /// It was left out on purpose, for this reason.
    Skipped(String),
    /// It could not be written, for this reason.
    Refused(String),
}

/// One line of a rebaseline's output. Values are in base units.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    /// Which metric.
    pub id: MetricId,
    /// What happened.
    pub action: Action,
    /// The value before.
    pub old: Option<(f64, Unit)>,
    /// The value now.
    pub new: Option<(f64, Unit)>,
    /// The noise between runs.
    pub noise: Option<Percent>,
    /// What a check can catch with it.
    pub sensitivity: Option<Sensitivity>,
    /// What the user should know about how it was made.
    pub caveats: Vec<Caveat>,
}

/// Something about a new baseline that its figures do not show.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caveat {
    /// One run lay far from the others, and was left out of the noise.
    Outlier {
        /// Which run, counted from 1.
        run: usize,
        /// How far it lay from the others, as a fraction.
        change: f64,
    },
    /// It is timed and comes from one run, so its noise is unknown.
    OneRun,
    /// Its pool could not be moved, since it was measured in another way, and was started anew.
    PoolReplaced,
}

/// The smallest slowdown that a check catches 19 times in 20. Sizes are fractions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sensitivity {
    /// The detectable slowdown on the card that was measured, with `runs` runs.
    pub slowdown: f64,
    /// The detectable slowdown on a card that the baseline has not seen, with all the runs allowed.
    pub elsewhere: Option<f64>,
    /// The threshold that will apply.
    pub threshold: f64,
    /// The process runs that it takes.
    pub runs: usize,
    /// How long they take.
    pub time: Option<Duration>,
}

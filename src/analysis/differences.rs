//! The result of `compare`. Its serde form is that command's JSON.

use serde::Serialize;

use crate::model::{Better, Figure, MetricId, Unit};

/// Two sets of results, A and B.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CompareReport {
    /// The version of the JSON format.
    pub version: u32,
    /// Where A and B came from.
    pub names: [String; 2],
    /// The metrics that both have, B's worst first.
    pub results: Vec<Difference>,
    /// What could not be compared, or compares badly.
    pub warnings: Vec<String>,
}

/// One metric of B against A, in base units.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    /// Which metric.
    #[serde(flatten)]
    pub id: MetricId,
    /// A base unit.
    pub unit: Unit,
    /// The direction of improvement.
    pub better: Better,
    /// A's figures.
    pub a: Summary,
    /// B's figures.
    pub b: Summary,
    /// The relative change of the median: `B / A - 1`.
    pub change: f64,
    /// Its 95% interval.
    pub interval: Option<(f64, f64)>,
    /// The noise that the interval allows for.
    pub basis: Option<Basis>,
    /// Whether B differs from A, and the interval, if there is one, excludes zero.
    #[serde(skip)]
    pub is_significant: bool,
    /// A's process runs, and B's.
    #[serde(skip)]
    pub figures: [Vec<Figure>; 2],
}

/// One side's samples over all its process runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Summary {
    /// The median of the runs' medians.
    pub median: f64,
    /// The samples' mean.
    pub mean: f64,
    /// Their sample standard deviation.
    pub sd: Option<f64>,
    /// Their sum, where they are times.
    pub total: Option<f64>,
    /// How many there were.
    pub samples: u64,
    /// How many process runs they came from.
    pub runs: usize,
}

/// The noise that an interval allows for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The noise between process runs.
    Runs,
    /// Only the noise between the samples of one process, which is often far less.
    Samples,
}

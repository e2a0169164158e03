//! Why a benchmark got slower. The serde forms are part of the JSON report: fields may be added, never changed.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

use super::{KernelChanges, KernelDifference, MetricId, Unit};

/// When the two sides run again, traced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Explain {
    /// After a regression in a pair, unless the config says `explain = false`
    #[default]
    Auto,
    /// Whatever the verdict
    Always,
    /// Never
    Never,
}

super::serde_as_choice!(Explain, "choice");

/// What the traces and the binaries of the two sides show of one metric's change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// Which metric.
    #[serde(flatten)]
    pub id: MetricId,
    /// The share of the slowdown that no cause accounts for.
    pub unexplained: f64,
    /// Why there are no causes, or what limits them.
    pub note: Option<String>,
    /// The causes, by their share.
    pub causes: Vec<SlowdownCause>,
    /// The kernels that differ in the benchmark's `binaries`.
    #[serde(default)]
    pub kernels: Vec<KernelDifference>,
}

impl Explanation {
    /// An explanation with these causes, which leaves the rest of the slowdown unexplained.
    pub fn new(id: MetricId, causes: Vec<SlowdownCause>, note: Option<String>) -> Self {
        let explained: f64 = causes.iter().map(|cause| cause.share).sum();
        Self {
            id,
            unexplained: (1.0 - explained).clamp(0.0, 1.0),
            note,
            causes,
            kernels: Vec::new(),
        }
    }
}

/// A kind of cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// The same kernel takes longer a launch.
    Kernel,
    /// The same kernel is launched more often.
    Launches,
    /// A kernel runs that the base did not run.
    NewKernel,
    /// There are more copies, or slower ones.
    Copy,
    /// Memory is allocated or freed more often.
    Allocation,
    /// The host waits for the GPU more often.
    Sync,
    /// The GPU does the same, and idles longer.
    Host,
}

/// One cause of a slowdown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SlowdownCause {
    /// What kind of cause it is.
    pub kind: CauseKind,
    /// A kernel's demangled name, a copy's direction, a function of the driver, a Python function, or `host`.
    pub name: String,
    /// Its share of the slowdown.
    pub share: f64,
    /// Its seconds on the base: for a launch if the kind is `kernel`, and otherwise for an iteration.
    pub base: f64,
    /// The same on the head.
    pub head: f64,
    /// How often it happens in an iteration, on the base and on the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<[f64; 2]>,
    /// The bytes that an iteration copies, on the base and on the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<[f64; 2]>,
    /// What differs in a kernel's code or launch.
    #[serde(default)]
    pub changes: KernelChanges,
    /// The kernels that only the base runs, if this is a new one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
}

impl SlowdownCause {
    /// A cause with no share yet, and no details.
    pub fn new(kind: CauseKind, name: impl Into<String>, base: f64, head: f64) -> Self {
        Self {
            kind,
            name: name.into(),
            share: 0.0,
            base,
            head,
            counts: None,
            bytes: None,
            changes: KernelChanges::default(),
            replaces: Vec::new(),
        }
    }

    /// Whether it names a Python function, and not just the host.
    pub fn is_function(&self) -> bool {
        self.kind == CauseKind::Host && self.name != "host"
    }
}

/// Another metric of a regressed result that moved too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    /// Its name.
    pub metric: String,
    /// A base unit.
    pub unit: Unit,
    /// Its value on the base, or its baseline.
    pub base: f64,
    /// Its value now.
    pub head: f64,
}

/// How a metric changed at each value of one axis, with the other axes as in a regressed result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AlongAxis {
    /// The axis's name. It is empty for an argument that has none.
    pub axis: String,
    /// Each value, with the change there.
    pub changes: Vec<(String, f64)>,
}

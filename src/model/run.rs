//! A metric, and its figures over some process runs.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Better, Compiler, Unit, WorkloadFacts};

/// One metric of one benchmark.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MetricId {
    /// `<config name>/<benchmark>`, or either part alone.
    pub benchmark: String,
    /// `time`, `throughput`, ...; `*` where a benchmark failed or was skipped as a whole.
    pub metric: String,
}

impl MetricId {
    const WHOLE: &str = "*";

    /// Names a metric.
    pub fn new(benchmark: impl AsRef<str>, metric: impl AsRef<str>) -> Self {
        Self {
            benchmark: benchmark.as_ref().into(),
            metric: metric.as_ref().into(),
        }
    }

    /// Stands for every metric of a benchmark, and of those named below it.
    pub fn whole(benchmark: impl AsRef<str>) -> Self {
        Self::new(benchmark, Self::WHOLE)
    }

    /// Whether this was made by [`MetricId::whole`].
    pub fn is_whole(&self) -> bool {
        self.metric == Self::WHOLE
    }

    /// Whether it is the other id, or stands for a whole benchmark that holds it.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.is_whole() && other.owners().any(|it| it == self.benchmark)
    }

    /// The benchmark's name and each of its prefixes that ends before a `/`, longest first.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.benchmark.as_str()), |name| {
            Some(name.rsplit_once('/')?.0)
        })
    }
}

impl fmt::Display for MetricId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_whole() {
            f.write_str(&self.benchmark)
        } else {
            write!(f, "{} {}", self.benchmark, self.metric)
        }
    }
}

/// The names of the ways in which perf-gate itself takes a figure. Those of kernels are in `measure`.
pub struct Method;

impl Method {
    /// From the trace of a whole program. Only such a time may be zero.
    pub const TRACE: &str = "trace";
    /// The time of a Python callable that leaves the GPU idle.
    pub const CALL: &str = "python";
    /// The time of one that has work on the GPU too.
    pub const CALL_WITH_GPU_WORK: &str = "python-wait";
    /// That work, from CUPTI's records.
    pub const GPU_WORK_OF_CALL: &str = "python-gpu";
}

/// The samples of one process run, summarised, in base units.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// The figure that is judged. See [`Figure::is_usable`].
    pub median: f64,
    /// The samples' mean.
    pub mean: f64,
    /// The same without the first, which may be cold, where three or more were seen. That of rates is harmonic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub later_mean: Option<f64>,
    /// Their sample standard deviation, given two or more.
    pub sd: Option<f64>,
    /// The standard error of their middle, which a few wild samples do not widen.
    pub error: Option<f64>,
    /// How many there were.
    pub samples: u64,
    /// Their [`Figure::PERCENTILES`], where two or more of the samples themselves were seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percentiles: Option<[f64; 4]>,
}

impl Figure {
    /// The values that can be compared: far beyond any real one, yet the ratio of two is finite.
    pub const USABLE: std::ops::Range<f64> = 1e-100..1e100;

    /// With the median, these draw a box plot that a cold first sample does not stretch.
    pub const PERCENTILES: [f64; 4] = [0.05, 0.25, 0.75, 0.95];

    /// Whether a value in base units can be compared. Zero is the best that a count, a size or a traced time can be.
    pub fn is_usable(
        value: f64,
        unit: &Unit,
        better: Option<Better>,
        method: Option<&str>,
    ) -> bool {
        let may_be_zero =
            !unit.is_timed() && better == Some(Better::Lower) || method == Some(Method::TRACE);
        Self::USABLE.contains(&value) || value == 0.0 && may_be_zero
    }

    /// The mean that is judged.
    pub fn warm_mean(&self) -> f64 {
        self.later_mean.unwrap_or(self.mean)
    }

    /// A run that gave one value.
    pub fn single(value: f64) -> Self {
        Self {
            median: value,
            mean: value,
            later_mean: None,
            sd: None,
            error: None,
            samples: 1,
            percentiles: None,
        }
    }
}

/// A figure for a ratio or a logarithm. Zero is taken as less than any figure that a trace can give.
pub fn nonzero(value: f64) -> f64 {
    if value == 0.0 { 1e-15 } else { value }
}

/// What is known of a kernel's work, timing and tuning, or of a run on several cards. No figure here is judged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The bytes that one sample moves, on all its cards.
    pub bytes: Option<f64>,
    /// Its floating-point operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    /// The most that those cards' memory can move in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes_per_second: Option<f64>,
    /// The most operations that they can do in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_flops_per_second: Option<f64>,
    /// The SM clock between the samples, by the card's own counters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sm_mhz: Option<u32>,
    /// How long the timer took, its warm-up included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measuring_seconds: Option<f64>,
    /// Each card's share of the throughput.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<f64>,
    /// What compiled a `.cu` file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiler: Option<Compiler>,
    /// Whether in every pair both sides took turns in one process, on the same buffers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shares_buffers: bool,
    /// A mark for each winner of Triton's autotuner that it ran with, with spaces between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<String>,
}

impl Details {
    /// Only the autotuner's marks, if there are any.
    pub fn of_tuning(tuning: Option<String>) -> Arc<Self> {
        let mut details = Self::none();
        if tuning.is_some() {
            Arc::make_mut(&mut details).tuning = tuning;
        }
        details
    }

    /// No details. Most metrics have none, and they all share this one copy.
    pub fn none() -> Arc<Self> {
        static NONE: LazyLock<Arc<Details>> = LazyLock::new(Arc::default);
        NONE.clone()
    }
}

/// One metric over one or more process runs.
#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    /// A base unit.
    pub unit: Unit,
    /// The direction of improvement.
    pub better: Better,
    /// How perf-gate timed it, if it did. Figures from different methods are never compared.
    pub method: Option<String>,
    /// What the harness says it ran.
    pub workload: Option<WorkloadFacts>,
    /// The details that its first process run reported.
    pub details: Arc<Details>,
    /// A figure per process run. Never empty. A report shares them.
    pub figures: Arc<Vec<Figure>>,
}

impl Series {
    /// Figures in the base unit of `unit`.
    pub fn new(unit: &Unit, better: Better, figures: Vec<Figure>) -> Self {
        Self {
            unit: unit.base(),
            better,
            method: None,
            workload: None,
            details: Details::none(),
            figures: figures.into(),
        }
    }

    /// The mean of a run's samples over their median, in the run where that ratio is the middle one.
    pub fn mean_ratio(&self) -> f64 {
        let mut ratios: Vec<f64> = self
            .figures
            .iter()
            .map(|run| nonzero(run.warm_mean()) / nonzero(run.median))
            .collect();
        ratios.sort_unstable_by(f64::total_cmp);
        ratios[(ratios.len() - 1) / 2]
    }

    /// Whether its runs have a mean that may differ from their median.
    pub fn has_samples(&self) -> bool {
        self.figures
            .iter()
            .any(|it| it.mean != it.median || it.later_mean.is_some())
    }

    /// Each run's median.
    pub fn medians(&self) -> Vec<f64> {
        self.figures.iter().map(|figure| figure.median).collect()
    }
}

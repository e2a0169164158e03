//! The result of a check. Its serde form is the JSON report: fields may be added, never changed.

use std::fmt;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AlongAxis, Better, Change, Conditions, Cost, Details, EntryInputs, Explanation, Figure,
    MetricId, Moved, Series, Shard, Subtype, Unit, WorkloadFacts,
};

/// What a check concluded about one metric, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Worse by more than the threshold, and noise cannot explain it.
    Regressed,
    /// A crash, a timeout or an invalid figure.
    Failed,
    /// It has a baseline or is measured on the base commit, and has no result.
    Missing,
    /// The allowed number of runs was not enough to decide.
    Unclear,
    /// Worse than the baseline, but so is the base commit.
    Inherited,
    /// It has a result and nothing to compare it with.
    New,
    /// Better by more than the threshold.
    Improved,
    /// Within the threshold.
    Pass,
    /// Left out on purpose.
    Skipped,
}

impl Verdict {
    /// Whether the verdict comes from a valid comparison.
    pub fn is_settled(self) -> bool {
        matches!(
            self,
            Self::Regressed | Self::Inherited | Self::Improved | Self::Pass
        )
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a check concluded as a whole. Each outranks those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Something was settled, and nothing regressed.
    Pass,
    /// A benchmark failed, a result is missing, or nothing was compared.
    Broken,
    /// This runner cannot give a valid measurement, or nothing could be settled.
    Unfit,
    /// Something regressed.
    Regression,
    /// A signal stopped the check.
    Cancelled,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a metric was judged against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reference {
    /// A stored baseline.
    Baseline,
    /// The base commit, with its runs interleaved on the same card.
    Base,
}

/// One metric's verdict and the evidence for it, in base units.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Which metric.
    #[serde(flatten)]
    pub id: MetricId,
    /// The conclusion.
    pub verdict: Verdict,
    /// Whether an `unclear` change is probably past the threshold, and so fails the check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocks: bool,
    /// Whether it is `skipped` because a rule has it in quarantine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    /// A base unit.
    pub unit: Option<Unit>,
    /// The direction of improvement.
    pub better: Option<Better>,
    /// The median of the process runs' medians.
    pub value: Option<f64>,
    /// What `value` was compared with.
    pub baseline: Option<f64>,
    /// What kind of figure `baseline` is.
    pub against: Option<Reference>,
    /// The base commit's value, where it was run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<f64>,
    /// The standard deviation of its samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_sd: Option<f64>,
    /// The base commit's stored baseline, where this change moves it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_from: Option<f64>,
    /// The reason that this change gives for its baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    /// The subtype of the baseline; null for one that matches every device.
    pub baseline_subtype: Option<Subtype>,
    /// Whether the baseline pools the figures of several cards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pooled: bool,
    /// `value / baseline - 1`.
    pub change: Option<f64>,
    /// The 95% interval of `change`, given an estimate of noise.
    pub interval: Option<(f64, f64)>,
    /// The largest slowdown that the figures leave plausible, as a fraction.
    pub at_most: Option<f64>,
    /// The threshold that applied, as a fraction.
    pub threshold: Option<f64>,
    /// The threshold that its noise calls for, if it stayed `unclear` through many runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_threshold: Option<f64>,
    /// How many process runs there were.
    #[serde(default)]
    pub runs: usize,
    /// The mean of all samples.
    pub mean: Option<f64>,
    /// Their sample standard deviation.
    pub sd: Option<f64>,
    /// How perf-gate timed it, if it did.
    pub method: Option<String>,
    /// What the harness says it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadFacts>,
    /// Extra measurements of a kernel, or of a run on several cards.
    #[serde(flatten)]
    pub details: Arc<Details>,
    /// Why the verdict is what it is, where the figures do not say.
    pub note: Option<String>,
    /// Each process run.
    #[serde(default)]
    pub figures: Arc<Vec<Figure>>,
    /// Each process run of the base commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub base_figures: Vec<Figure>,
    /// Whether the figures above include runs that were narrowed to some cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub narrowed: bool,
    /// Its whole runs alone, if there were any beside narrowed ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub whole_figures: Vec<Figure>,
    /// The other metrics of its result that moved, if it is a slowdown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved: Vec<Moved>,
    /// How it changed along each of its axes, if it is a slowdown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub along: Vec<AlongAxis>,
}

impl Finding {
    /// A verdict with no evidence yet.
    pub fn new(id: MetricId, verdict: Verdict) -> Self {
        Self {
            id,
            verdict,
            unit: None,
            better: None,
            value: None,
            baseline: None,
            against: None,
            base: None,
            base_sd: None,
            accepted_from: None,
            accepted: None,
            baseline_subtype: None,
            pooled: false,
            blocks: false,
            quarantined: false,
            suggested_threshold: None,
            change: None,
            interval: None,
            at_most: None,
            threshold: None,
            runs: 0,
            mean: None,
            sd: None,
            method: None,
            workload: None,
            details: Details::none(),
            note: None,
            figures: Arc::default(),
            base_figures: Vec::new(),
            narrowed: false,
            moved: Vec::new(),
            along: Vec::new(),
            whole_figures: Vec::new(),
        }
    }

    /// The note of a `time` that a check did not go on to settle.
    pub const LEFT_FOR_GPU: &str = "the script's use of the GPU regressed, so it got no more runs";

    /// Whether it has that note, and so is unclear for want of runs and not for its noise.
    pub fn was_left_for_gpu(&self) -> bool {
        self.note.as_deref() == Some(Self::LEFT_FOR_GPU)
    }

    /// Its whole runs, if it has any with a figure in base units. Only they may become a baseline.
    pub fn series(&self) -> Option<Series> {
        let unit = self.unit.clone().filter(|it| *it == it.base())?;
        let figures = if self.narrowed {
            Some(self.whole_figures.clone())
                .filter(|it| !it.is_empty())?
                .into()
        } else if self.figures.is_empty() {
            vec![Figure::single(self.value?)].into()
        } else {
            self.figures.clone()
        };
        Some(Series {
            unit,
            better: self.better?,
            method: self.method.clone(),
            workload: self.workload.clone(),
            details: self.details.clone(),
            figures,
        })
    }

    /// Whether some findings are evidence. Sizes and counts are none where every timing stayed unclear.
    pub fn settle_check(all: &[Self]) -> bool {
        let is_timed = |it: &&Self| it.unit.as_ref().is_some_and(Unit::is_timed);
        let has_unclear_timing = all
            .iter()
            .filter(is_timed)
            .any(|it| it.verdict == Verdict::Unclear);
        all.iter()
            .any(|it| it.verdict.is_settled() && (is_timed(&it) || !has_unclear_timing))
    }

    /// Whether it is a regression, or probably one.
    pub fn is_slowdown(&self) -> bool {
        self.verdict == Verdict::Regressed || self.blocks
    }

    /// Whether the change under test brings its own baseline for this.
    pub fn is_accepted(&self) -> bool {
        self.accepted_from.is_some() || self.accepted.is_some()
    }

    /// A key that orders accepted changes first, and then the worst.
    pub fn urgency(&self) -> impl Ord + use<> {
        // Billionths are finer than any measurement, and unlike floats they have an order.
        let worsening = (self.worsening() * 1e9) as i128;
        (
            !self.is_accepted(),
            self.verdict,
            !self.blocks,
            std::cmp::Reverse(worsening),
        )
    }

    /// The change, signed so that worse is positive.
    pub fn worsening(&self) -> f64 {
        self.change
            .zip(self.better)
            .map_or(0.0, |(change, better)| change * better.sign())
    }
}

/// The flags of a check, except those that name its outputs. Suggested commands repeat them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// The flags that say where the config, baselines and figures are. `rebaseline` takes them too.
    pub project: Vec<String>,
    /// The remaining flags.
    pub check: Vec<String>,
    /// The command after `--`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The `[[benchmark]]` table that does the same as that command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}

/// A flag that made a check leave out benchmarks which its stage would have run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Narrowing {
    /// `--filter`.
    Filter,
    /// `--tag`.
    Tag,
}

/// A commit as git knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// Its full id.
    pub id: String,
    /// When it was committed, in RFC 3339 and UTC.
    pub time: String,
    /// The first line of its message.
    pub subject: String,
}

/// A whole check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// [`Report::VERSION`].
    pub version: u32,
    /// The conclusion.
    pub outcome: Outcome,
    /// The device's subtype, unless it could not be found.
    pub subtype: Option<Subtype>,
    /// When the check ended, in RFC 3339.
    pub time: Option<String>,
    /// The circumstances.
    #[serde(default)]
    pub conditions: Conditions,
    /// The base commit or folder of a paired check.
    pub base: Option<String>,
    /// Whether tracked files differed from the commit that it names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted: bool,
    /// The stage that it ran as.
    pub stage: Option<String>,
    /// The part of the suite that it ran.
    pub shard: Option<Shard>,
    /// How the check was narrowed beyond its stage and shard.
    #[serde(default)]
    pub narrowed_by: Vec<Narrowing>,
    /// Whether the only problem is that no verdict was settled. Other shards may make up for that.
    #[serde(default)]
    pub inconclusive: bool,
    /// What the change does to thresholds and baselines, under `--thresholds-from`.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// Accepted changes, then the rest worst first.
    pub results: Vec<Finding>,
    /// Why some of them got slower.
    #[serde(default)]
    pub explanations: Vec<Explanation>,
    /// How the inputs of each config entry compare, in a paired check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<EntryInputs>,
    /// The latest commits that the head has and the base lacks, if the pair shows a slowdown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<Commit>,
    /// The results that the base commit has and this change does not.
    #[serde(default)]
    pub dropped: Vec<MetricId>,
    /// Why this runner could not give a valid measurement.
    #[serde(default)]
    pub unfit: Vec<String>,
    /// What went wrong with benchmarks, in full.
    #[serde(default)]
    pub errors: Vec<String>,
    /// The result files that could not be read, and why.
    #[serde(default)]
    pub unreadable: Vec<String>,
    /// What it took, unless it ran nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// How the check was called.
    #[serde(default)]
    pub invocation: Invocation,
    /// What a reader should know, though it changes no verdict.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Report {
    /// The version of the JSON format.
    pub const VERSION: u32 = 1;

    /// Puts accepted changes first, and then the worst.
    pub fn sort(&mut self) {
        // A finding is large, and this moves each of them only once.
        self.results.sort_by_cached_key(Finding::urgency);
    }

    /// Whether any of its results comes from a valid comparison.
    pub fn is_settled(&self) -> bool {
        Finding::settle_check(&self.results)
    }

    /// How many results have a verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.results
            .iter()
            .filter(|finding| finding.verdict == verdict)
            .count()
    }
}

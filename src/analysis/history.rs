//! Recorded runs, held compactly enough to analyse millions of figures.

use std::collections::HashMap;

use crate::model::{Better, Clocks, MetricId, Unit};

/// The figures of many runs.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// Each run that has a valid figure.
    pub runs: Vec<Origin>,
    /// Each metric of each subtype.
    pub tracks: Vec<Track>,
    /// What records refer to: a timing method, and the number of a workload among their track's.
    pub methods: Vec<(Option<String>, u32)>,
    /// For each subtype and metric, the runs that name it and have no figure to draw.
    pub gaps: HashMap<(String, MetricId), Vec<Gap>>,
    /// How many runs were left out because they had edits that were not committed.
    pub uncommitted: usize,
    /// How many runs were left out because their runner was at fault.
    pub unfit: usize,
}

impl History {
    /// The commits that its runs measured, and their bases.
    pub fn commits(&self) -> impl Iterator<Item = &str> {
        self.runs
            .iter()
            .flat_map(|run| [&run.commit, &run.base])
            .filter_map(Option::as_deref)
    }

    /// A method's place in [`History::methods`], where it is added if it is new.
    pub fn place_of_method(&mut self, method: Option<&str>, workload: u32) -> u32 {
        let known = self
            .methods
            .iter()
            .position(|it| (it.0.as_deref(), it.1) == (method, workload));
        known.unwrap_or_else(|| {
            self.methods.push((method.map(String::from), workload));
            self.methods.len() - 1
        }) as u32
    }

    /// Removes the unwanted runs and their figures, and returns how many runs were removed.
    pub fn drop_runs(&mut self, unwanted: impl Fn(&Origin) -> bool) -> usize {
        let (all, mut places) = (std::mem::take(&mut self.runs), Vec::new());
        for run in all {
            if unwanted(&run) {
                places.push(None);
            } else {
                places.push(Some(self.runs.len() as u32));
                self.runs.push(run);
            }
        }
        let keep = |run: &mut u32| places[*run as usize].map(|it| *run = it).is_some();
        self.tracks.retain_mut(|track| {
            track.records.retain_mut(|it| keep(&mut it.run));
            track.pairs.retain_mut(|it| keep(&mut it.run));
            !track.records.is_empty()
        });
        for gaps in self.gaps.values_mut() {
            gaps.retain_mut(|it| keep(&mut it.run));
        }
        places.len() - self.runs.len()
    }
}

/// Where one run came from. Times are in RFC 3339 and UTC, and so sort as text.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// When it was measured.
    pub time: String,
    /// The commit that was measured.
    pub commit: Option<String>,
    /// When that was committed.
    pub committed: Option<String>,
    /// What it ran on.
    pub runner: Runner,
    /// The state of the SM clock.
    pub clocks: Clocks,
    /// The commit that it ran in pairs with.
    pub base: Option<String>,
    /// Whether it is known to have run every case of its benchmarks.
    pub is_whole: bool,
}

/// The parts of a runner that can change a figure while the code stays the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Runner {
    /// The card, or the machine without one.
    pub card: Option<String>,
    /// The driver's version.
    pub driver: Option<String>,
    /// The enforced power limit.
    pub power_limit_w: Option<u32>,
}

/// One metric on one subtype.
#[derive(Debug, Clone)]
pub struct Track {
    /// The subtype.
    pub subtype: String,
    /// The metric.
    pub id: MetricId,
    /// A base unit.
    pub unit: Unit,
    /// The direction of improvement.
    pub better: Better,
    /// The records, in any order. There is at least one.
    pub records: Vec<Record>,
    /// The paired checks that settled on a change of it.
    pub pairs: Vec<Pair>,
}

/// A change that a paired check has shown.
#[derive(Debug, Clone, Copy)]
pub struct Pair {
    /// An index into [`History::runs`].
    pub run: u32,
    /// The logarithm of the head's figure over the base's.
    pub size: f64,
}

/// A run that names a metric, and has no figure of it above zero.
#[derive(Debug, Clone, Copy)]
pub struct Gap {
    /// An index into [`History::runs`].
    pub run: u32,
    /// Whether it failed, was missing or was skipped. Otherwise it was zero, or dropped on purpose.
    pub is_fault: bool,
}

/// One run's figure of one metric.
#[derive(Debug, Clone, Copy)]
pub struct Record {
    /// An index into [`History::runs`].
    pub run: u32,
    /// An index into [`History::methods`].
    pub method: u32,
    /// The figure, above zero.
    pub value: f64,
    /// What the run says of the stored baseline.
    pub baseline: BaselineState,
}

/// What a run says of a metric's stored baseline. Numbers are logarithms.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BaselineState {
    /// The run does not record the baseline.
    Unknown,
    /// The baseline had this value.
    At(f32),
    /// This commit moved the baseline by this much.
    Moved(f32),
    /// This commit gave a reason for its figure.
    Vouched,
}

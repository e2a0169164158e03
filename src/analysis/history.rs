//! Recorded runs, held compactly enough to analyse millions of figures.

use crate::model::{Better, Clocks, MetricId, Unit};

/// The figures of many runs.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// Each run that has a valid figure.
    pub runs: Vec<Origin>,
    /// Each metric of each subtype.
    pub tracks: Vec<Track>,
    /// The timing methods that records refer to.
    pub methods: Vec<Option<String>>,
    /// How many runs were left out because their runner was at fault.
    pub unfit: usize,
}

impl History {
    /// The commit of each run that has one.
    pub fn commits(&self) -> impl Iterator<Item = &str> {
        self.runs.iter().filter_map(|run| run.commit.as_deref())
    }

    /// A method's place in [`History::methods`], where it is added if it is new.
    pub fn place_of_method(&mut self, method: Option<&str>) -> u32 {
        let known = self.methods.iter().position(|it| it.as_deref() == method);
        known.unwrap_or_else(|| {
            self.methods.push(method.map(String::from));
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
        self.tracks.retain_mut(|track| {
            track.records.retain_mut(|record| {
                places[record.run as usize]
                    .map(|run| record.run = run)
                    .is_some()
            });
            !track.records.is_empty()
        });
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

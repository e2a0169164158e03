//! Builds a [`History`] from the rows of recorded runs.

use std::collections::HashMap;

use super::Wanted;
use super::table::Row;
use crate::model::{BaselineState, Figure, History, MetricId, Origin, Record, Runner, Track};

/// The columns that are needed to build a history.
pub const COLUMNS: &[&str] = &[
    "version",
    "run",
    "time",
    "commit",
    "committed",
    "subtype",
    "benchmark",
    "metric",
    "value",
    "unit",
    "better",
    "method",
    "against",
    "baseline",
    "accepted_from",
    "accepted",
    "card",
    "driver",
    "clocks",
    "power_limit_w",
    "faults",
];

/// Builds a history row by row. In its maps, `None` marks a run or track that is unwanted or
/// invalid.
pub struct Gatherer<'a> {
    wanted: &'a Wanted,
    history: History,
    runs: HashMap<String, Option<u32>>,
    tracks: HashMap<String, Option<usize>>,
    /// Caches the last lookup in `runs`, since the rows of a run are consecutive.
    last_run: Option<(String, Option<u32>)>,
    key: String,
}

impl<'a> Gatherer<'a> {
    /// Creates a gatherer with an empty history.
    pub fn new(wanted: &'a Wanted) -> Self {
        Self {
            wanted,
            history: History::default(),
            runs: HashMap::new(),
            tracks: HashMap::new(),
            last_run: None,
            key: String::new(),
        }
    }

    /// Takes a row's figure, if it has a valid one.
    pub fn take(&mut self, row: &Row) {
        if let Some(run) = self.run(row)
            && let Some(value) = row.value.filter(|value| Figure::USABLE.contains(value))
            && let Some(track) = self.track(row)
        {
            let methods = &mut self.history.methods;
            let method = methods
                .iter()
                .position(|method| method.as_deref() == row.method)
                .unwrap_or_else(|| {
                    methods.push(row.method.map(String::from));
                    methods.len() - 1
                });
            self.history.tracks[track].records.push(Record {
                run,
                method: method as u32,
                value,
                baseline: stored(row),
            });
        }
    }

    fn run(&mut self, row: &Row) -> Option<u32> {
        let id = row.run?;
        if let Some((_, index)) = self.last_run.as_ref().filter(|(last, _)| last == id) {
            return *index;
        }
        let history = &mut self.history;
        let wanted = self.wanted.run(row);
        let index = *self.runs.entry(id.into()).or_insert_with(|| {
            if !wanted {
                return None;
            }
            if row.faults.is_some() {
                history.unfit += 1;
                return None;
            }
            history.runs.push(origin(row));
            Some(history.runs.len() as u32 - 1)
        });
        self.last_run = Some((id.into(), index));
        index
    }

    /// Finds or creates a row's track. A metric that changes its unit or direction starts a new
    /// one.
    fn track(&mut self, row: &Row) -> Option<usize> {
        let parts @ [subtype, benchmark, metric, unit, better] = [
            row.subtype?,
            row.benchmark?,
            row.metric?,
            row.unit?,
            row.better?,
        ];
        self.key.clear();
        for part in parts {
            self.key.extend([part, "\0"]);
        }
        if let Some(index) = self.tracks.get(&self.key) {
            return *index;
        }
        let tracks = &mut self.history.tracks;
        let index = if let Ok(unit) = unit.parse()
            && let Ok(better) = better.parse()
            && self.wanted.metric(row)
        {
            tracks.push(Track {
                subtype: subtype.into(),
                id: MetricId::new(benchmark, metric),
                unit,
                better,
                records: Vec::new(),
            });
            Some(tracks.len() - 1)
        } else {
            None
        };
        self.tracks.insert(self.key.clone(), index);
        index
    }

    /// Returns the history of all rows taken.
    pub fn finish(self) -> History {
        self.history
    }
}

fn origin(row: &Row) -> Origin {
    let owned = |text: Option<&str>| text.map(String::from);
    Origin {
        time: row.time.unwrap_or_default().into(),
        commit: owned(row.commit),
        committed: owned(row.committed),
        runner: Runner {
            card: owned(row.card),
            driver: owned(row.driver),
            power_limit_w: row.power_limit_w.map(|watts| watts as u32),
        },
        clocks: row
            .clocks
            .and_then(|clocks| clocks.parse().ok())
            .unwrap_or_default(),
    }
}

fn stored(row: &Row) -> BaselineState {
    let baseline = if row.against == Some("baseline") {
        row.baseline
    } else {
        None
    };
    match (baseline, row.accepted_from) {
        (Some(now), Some(then)) => BaselineState::Moved((now / then).ln() as f32),
        _ if row.accepted.is_some() || row.accepted_from.is_some() => BaselineState::Vouched,
        (Some(now), _) => BaselineState::At(now.ln() as f32),
        (None, _) => BaselineState::Unknown,
    }
}

//! The result of `history compare`: how each metric moved between two commits. Fields of its serde form may be added, never changed.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::timeline::Timeline;
use super::track::cause;
use super::{Cause, History, Record, Track};
use crate::model::{Better, MetricId, Unit};
use crate::stats::{Estimate, Variance, median, run_variance};

/// On one subtype, the recorded commits that lead up to each of the two, newest first.
pub type Window = [Vec<String>; 2];

/// Two revisions, side by side.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Between {
    pub version: u32,
    /// The revisions, as the user named them.
    pub a: String,
    pub b: String,
    /// By subtype, and then worst first.
    pub results: Vec<Movement>,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

/// One metric on one subtype, in base units.
#[derive(Debug, Clone, Serialize)]
pub struct Movement {
    pub subtype: String,
    #[serde(flatten)]
    pub id: MetricId,
    pub unit: Unit,
    pub better: Better,
    pub a: Option<f64>,
    pub b: Option<f64>,
    /// `b / a - 1`, if both have a figure of the same workload and method.
    pub change: Option<f64>,
    /// Its 95% interval, if the commits before them show the noise.
    pub interval: Option<(f64, f64)>,
    /// What differs between the two measurements, beside the code.
    pub differs: Option<Cause>,
}

impl Movement {
    /// Whether noise is unlikely to explain its change.
    pub fn is_significant(&self) -> bool {
        self.interval
            .is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }

    /// Its change, signed so that worse is positive.
    pub fn worsening(&self) -> f64 {
        self.change.unwrap_or_default() * self.better.sign()
    }
}

/// Compares the newest commits of each subtype's window.
pub fn between(history: &History, windows: &BTreeMap<String, Window>) -> Vec<Movement> {
    let timeline = Timeline::new(&history.runs, &[], []);
    let tracks = history.tracks.iter();
    let mut all = Vec::from_iter(
        tracks.filter_map(|it| movement(it, windows.get(&it.subtype)?, history, &timeline)),
    );
    all.sort_by(|x, y| {
        x.subtype
            .cmp(&y.subtype)
            .then(y.worsening().total_cmp(&x.worsening()))
            .then(x.id.cmp(&y.id))
    });
    all
}

fn movement(
    track: &Track,
    window: &Window,
    history: &History,
    timeline: &Timeline,
) -> Option<Movement> {
    let setup = |it: &Record| (timeline.runs[it.run as usize].setup, it.method);
    let mut by_commit: HashMap<&str, Vec<Record>> = HashMap::new();
    for record in &track.records {
        let commit = history.runs[record.run as usize].commit.as_deref()?;
        by_commit.entry(commit).or_default().push(*record);
    }
    let at = |commit: &String| by_commit.get(commit.as_str()).cloned().unwrap_or_default();
    let [mut a, mut b] = window.each_ref().map(|commits| at(&commits[0]));
    // Where some card has measured both, it alone counts.
    let shared = a
        .iter()
        .map(setup)
        .find(|it| b.iter().any(|other| setup(other) == *it));
    for records in [&mut a, &mut b] {
        let chosen = shared.or(records.last().map(setup));
        records.retain(|it| Some(setup(it)) == chosen);
    }
    let ends = a.first().zip(b.first());
    let differs = ends
        .filter(|_| shared.is_none())
        .map(|(a, b)| cause(*a, *b, history));
    let [before, after] = [&a, &b]
        .map(|it| (!it.is_empty()).then(|| median(&Vec::from_iter(it.iter().map(|it| it.value)))));
    before.or(after)?;
    let is_same_quantity = ends.is_some_and(|(a, b)| a.method == b.method);
    let ratio = before
        .zip(after)
        .filter(|_| is_same_quantity)
        .map(|(a, b)| b / a);

    // Between two cards, the differences between all cards are the noise.
    let mut series: HashMap<_, Vec<(f64, u32)>> = HashMap::new();
    let later = window[1].iter().take_while(|it| !window[0].contains(it));
    for (side, commit) in window[0]
        .iter()
        .map(|it| (0, it))
        .chain(later.map(|it| (1, it)))
    {
        for record in at(commit) {
            let (card, method) = setup(&record);
            series
                .entry((side, shared.map(|_| card), method))
                .or_default()
                .push((record.value, 1));
        }
    }
    let error = run_variance(&Vec::from_iter(series.into_values()))
        .map(|it: Variance| it.times(1.0 / a.len() as f64 + 1.0 / b.len() as f64));
    let interval = ratio
        .zip(error)
        .map(|(ratio, error)| Estimate::new(ratio.ln(), error).interval(ratio));
    Some(Movement {
        subtype: track.subtype.clone(),
        id: track.id.clone(),
        unit: track.unit.clone(),
        better: track.better,
        a: before,
        b: after,
        change: ratio.map(|it| it - 1.0),
        interval,
        differs,
    })
}

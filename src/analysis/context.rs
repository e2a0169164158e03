//! What a check already knows of a slowdown: the other metrics that moved, and its course along each axis.

use std::collections::BTreeMap;

use crate::model::{AlongAxis, Finding, Measurements, Moved, Reading, Verdict, nonzero};
use crate::stats::median;

/// The most slowdowns that get this, and the most metrics and values that each lists.
const MOST_SLOWDOWNS: usize = 20;
const MOST_MOVED: usize = 6;
const MOST_VALUES: usize = 12;
/// A size or a counter has moved if it changed by this much.
const LEAST_MOVE: f64 = 0.02;
/// What separates the parameters in the ids of nvbench, Google Benchmark, pytest and sweeps.
const SEPARATORS: [char; 5] = ['/', ',', '[', ']', '-'];

/// Adds both to each of the worst slowdowns among a check's findings.
pub fn add_context(findings: &mut [Finding], measurements: &Measurements) {
    let slowdowns = (0..findings.len()).filter(|index| findings[*index].is_slowdown());
    for index in slowdowns.take(MOST_SLOWDOWNS).collect::<Vec<_>>() {
        findings[index].moved = moved(&findings[index], findings, measurements);
        findings[index].along = along(&findings[index], findings);
    }
}

fn has_moved(base: f64, head: f64) -> bool {
    (nonzero(head) / nonzero(base) - 1.0).abs() >= LEAST_MOVE
}

fn moved(slowdown: &Finding, all: &[Finding], measurements: &Measurements) -> Vec<Moved> {
    let name = &slowdown.id.benchmark;
    let mut moved = Vec::new();
    for other in all
        .iter()
        .filter(|it| it.id.benchmark == *name && it.id != slowdown.id)
    {
        if let (Some(unit), Some(base), Some(head)) = (&other.unit, other.baseline, other.value)
            && has_moved(base, head)
            && (!unit.is_timed() || other.is_slowdown() || other.verdict == Verdict::Improved)
        {
            moved.push(Moved {
                metric: other.id.metric.to_string(),
                unit: unit.clone(),
                base,
                head,
            });
        }
    }
    // The timings that do not gate, such as a bandwidth or a minimum, only repeat the slowdown.
    for (id, reading) in measurements
        .extras
        .below(name)
        .filter(|(id, _)| id.benchmark == *name)
    {
        let of_base = measurements
            .base
            .as_ref()
            .and_then(|base| base.extras.covering(id));
        if let (Reading::Shown(ours), Some((_, Reading::Shown(theirs)))) = (reading, of_base)
            && !ours.unit.is_timed()
            && ours.unit.same_kind(&theirs.unit)
        {
            let (base, head) = (median(&theirs.medians()), median(&ours.medians()));
            if has_moved(base, head) {
                moved.push(Moved {
                    metric: id.metric.to_string(),
                    unit: ours.unit.clone(),
                    base,
                    head,
                });
            }
        }
    }
    let size = |it: &Moved| (nonzero(it.head) / nonzero(it.base)).ln().abs();
    moved.sort_by(|a, b| size(b).total_cmp(&size(a)));
    moved.truncate(MOST_MOVED);
    moved
}

/// A part of an id as an axis and its value: `n=8`, `threads:2`, or a bare number.
fn parameter(part: &str) -> Option<(&str, &str)> {
    match part
        .split_once('=')
        .or_else(|| part.split_once(':').filter(|_| !part.contains("::")))
    {
        Some(named) => Some(named),
        None => part.parse::<f64>().is_ok().then_some(("", part)),
    }
}

/// The results whose ids differ from this one's in one parameter lie on that parameter's axis.
fn along(slowdown: &Finding, all: &[Finding]) -> Vec<AlongAxis> {
    let own: Vec<&str> = slowdown.id.benchmark.split(SEPARATORS).collect();
    let mut axes: BTreeMap<usize, AlongAxis> = BTreeMap::new();
    for other in all.iter().filter(|it| it.id.metric == slowdown.id.metric) {
        let parts: Vec<&str> = other.id.benchmark.split(SEPARATORS).collect();
        // No percentage describes a change from zero.
        let change = other.change.filter(|_| other.baseline != Some(0.0));
        let (Some(change), true) = (change, parts.len() == own.len()) else {
            continue;
        };
        for place in 0..own.len() {
            if let (Some((axis, _)), Some((other_axis, value))) =
                (parameter(own[place]), parameter(parts[place]))
                && axis == other_axis
                && own[..place] == parts[..place]
                && own[place + 1..] == parts[place + 1..]
            {
                let empty = || AlongAxis {
                    axis: axis.into(),
                    changes: Vec::new(),
                };
                axes.entry(place)
                    .or_insert_with(empty)
                    .changes
                    .push((value.into(), change));
            }
        }
    }
    axes.retain(|_, axis| axis.changes.len() > 1);
    for (place, axis) in &mut axes {
        let number = |value: &str| value.parse().unwrap_or(f64::INFINITY);
        axis.changes
            .sort_by(|(a, _), (b, _)| number(a).total_cmp(&number(b)).then(a.cmp(b)));
        // A long axis is cut to the values around the slowdown's own.
        let value = parameter(own[*place]).map(|(_, value)| value);
        let at = axis
            .changes
            .iter()
            .position(|(it, _)| Some(it.as_str()) == value);
        let first = at.unwrap_or(0).saturating_sub(MOST_VALUES / 2);
        axis.changes
            .drain(..first.min(axis.changes.len().saturating_sub(MOST_VALUES)));
        axis.changes.truncate(MOST_VALUES);
    }
    axes.into_values().collect()
}

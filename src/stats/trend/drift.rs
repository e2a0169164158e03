//! Estimates each setup's level and any slow drift, after the steps are removed from a series.

use super::Observation;
use super::fit::{Fitter, Line};
use super::series::Series;
use super::steps::Cut;
use crate::stats::{Variance, median};

/// The smallest drift that is reported. A runner's seasonal variation is less than this.
const MIN_DRIFT: f64 = 0.02;
/// A series with fewer commits is not tested for drift.
const MIN_COMMITS: u32 = 8;
/// A drift may have begun recently, so the slope is also tested on this many of the latest figures,
/// then on four times as many, and so on.
const RECENT: usize = 32;
/// The level at each end of the series is estimated from at most this many figures.
const END: usize = 20;
/// A setup's level is estimated from this many of its first figures.
const FIRST_FIGURES: usize = 7;
/// Each of those figures is compared with this many figures from earlier setups.
const EARLIER_FIGURES: usize = 3;

/// Returns the drift from start to end, if there is one, and each setup's offset.
pub fn estimate(series: &Series, cuts: &[Cut]) -> (Option<f64>, Vec<f64>) {
    let (mut fitter, length) = (Fitter::new(series.setups), series.points.len());
    // The levels are refitted after each step, so an error in a step's size cannot create a slope.
    let mut line_from = |start: usize| {
        let inner = cuts
            .iter()
            .map(|cut| cut.index)
            .filter(|index| *index > start);
        let bounds: Vec<usize> = [start].into_iter().chain(inner).chain([length]).collect();
        bounds.windows(2).fold(Line::default(), |all, pair| {
            all + fitter.line(&series.points[pair[0]..pair[1]])
        })
    };

    let mut points = series.points.clone();
    for cut in cuts {
        for point in &mut points[cut.index..] {
            point.value -= cut.step.size;
        }
    }
    let offsets = offsets(&points, series.setups, line_from(0).slope());
    for point in &mut points {
        point.value -= offsets[point.setup as usize];
    }
    if points[length - 1].at + 1 < MIN_COMMITS {
        return (None, offsets);
    }

    let end = (length / 3).clamp(4, END);
    let change =
        level_at(&points[length - end..], points[length - 1].at) - level_at(&points[..end], 0);
    let recent = std::iter::successors(Some(RECENT), |count| Some(count * 4))
        .map_while(|count| length.checked_sub(count));
    let starts: Vec<usize> = recent.chain([0]).collect();
    let has_significant_slope = |start: &usize| {
        let (line, noise) = (line_from(*start), series.noise_at(length, 0.0));
        let variance = noise.variance.max(line.variance(line.rss(), 1.0)) / line.xx;
        line.slope() * change > 0.0
            && Series::is_significant(
                line.slope(),
                Variance { variance, ..noise },
                2 * starts.len(),
            )
    };
    let drifts = change.abs() >= MIN_DRIFT && starts.iter().any(has_significant_slope);
    (drifts.then_some(change), offsets)
}

/// Estimates each setup's offset by comparing it with earlier setups. The steps must already be
/// removed from `points`.
fn offsets(points: &[Observation], setups: usize, slope: f64) -> Vec<f64> {
    let mut firsts = vec![Vec::new(); setups];
    for (index, point) in points.iter().enumerate() {
        let own = &mut firsts[point.setup as usize];
        if own.len() < FIRST_FIGURES {
            own.push(index);
        }
    }
    let mut offsets = vec![0.0];
    for own in &firsts[1..] {
        let flat = |point: &Observation| point.value - slope * f64::from(point.at);
        let above_earlier = |&index: &usize| {
            let earlier = points[..index].iter().rev().take(END);
            let known =
                earlier.filter_map(|point| Some(flat(point) - offsets.get(point.setup as usize)?));
            let level = median(&known.take(EARLIER_FIGURES).collect::<Vec<_>>());
            (!level.is_nan()).then(|| flat(&points[index]) - level)
        };
        offsets.push(median(
            &own.iter().filter_map(above_earlier).collect::<Vec<_>>(),
        ));
    }
    offsets
}

/// Evaluates the Theil-Sen line (Theil 1950, Sen 1968) at position `at`. Its slope is the median of
/// the pairwise slopes, so a few outliers do not move it.
fn level_at(points: &[Observation], at: u32) -> f64 {
    let pairs = points
        .iter()
        .enumerate()
        .flat_map(|(index, a)| points[index..].iter().map(move |b| (a, b)));
    let slopes: Vec<f64> = pairs
        .filter(|(a, b)| a.at < b.at)
        .map(|(a, b)| (b.value - a.value) / f64::from(b.at - a.at))
        .collect();
    let slope = if slopes.is_empty() {
        0.0
    } else {
        median(&slopes)
    };
    median(
        &points
            .iter()
            .map(|point| point.value + slope * (f64::from(at) - f64::from(point.at)))
            .collect::<Vec<_>>(),
    )
}

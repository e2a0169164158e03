//! What is left of a series once its steps are taken out: each setup's level, and a slow drift.

use super::Observation;
use super::fit::{Fitter, Line};
use super::series::Series;
use super::steps::Cut;
use crate::stats::{Variance, median};

/// A runner wanders by less than this with the seasons.
const SMALLEST: f64 = 0.02;
/// Fewer commits show no drift.
const FEWEST_COMMITS: u32 = 8;
/// A drift may have set in lately, so the last so many figures are tried too, and four times as many, and so on.
const RECENT: usize = 32;
/// The most figures from which the level at either end is read.
const END: usize = 20;
/// A setup's level is read from its first so many figures.
const FIRST_FIGURES: usize = 7;
/// Each of those is set against so many of earlier setups.
const EARLIER_FIGURES: usize = 3;

/// The drift from start to end, if there is one, and each setup's offset.
pub fn beside(series: &Series, cuts: &[Cut]) -> (Option<f64>, Vec<f64>) {
    let (mut fitter, length) = (Fitter::new(series.setups), series.points.len());
    // Levels are fitted anew after each step, so an error in a step's size makes no slope.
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
        points[cut.index..]
            .iter_mut()
            .for_each(|point| point.value -= cut.step.size);
    }
    let offsets = offsets(&points, series.setups, line_from(0).slope());
    points
        .iter_mut()
        .for_each(|point| point.value -= offsets[point.setup as usize]);
    if points[length - 1].at + 1 < FEWEST_COMMITS {
        return (None, offsets);
    }

    let end = (length / 3).clamp(4, END);
    let change =
        level_at(&points[length - end..], points[length - 1].at) - level_at(&points[..end], 0);
    let recent = std::iter::successors(Some(RECENT), |count| Some(count * 4))
        .map_while(|count| length.checked_sub(count));
    let starts: Vec<usize> = recent.chain([0]).collect();
    let slopes_that_way = |start: &usize| {
        let (line, noise) = (line_from(*start), series.noise_at(length, 0.0));
        let variance = noise.variance.max(line.variance(line.misfit(), 1.0)) / line.xx;
        line.slope() * change > 0.0
            && Series::rules_out_chance(
                line.slope(),
                Variance { variance, ..noise },
                2 * starts.len(),
            )
    };
    let drifts = change.abs() >= SMALLEST && starts.iter().any(slopes_that_way);
    (drifts.then_some(change), offsets)
}

/// Sets each setup against those that were there before it. The points have no steps.
fn offsets(points: &[Observation], setups: usize, slope: f64) -> Vec<f64> {
    let mut firsts = vec![Vec::new(); setups];
    for (index, point) in points.iter().enumerate() {
        let own = &mut firsts[point.setup as usize];
        own.extend((own.len() < FIRST_FIGURES).then_some(index));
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

/// The value at one place of Theil and Sen's line, which a few wild figures do not move.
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

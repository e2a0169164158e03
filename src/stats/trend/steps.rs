//! Change point detection. It searches narrow windows first, then looks for smaller steps in wider
//! windows between the steps already found.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Step;
use super::fit::{Fit, Fitter};
use super::series::Series;
use crate::stats::Variance;

/// The smallest step that is reported. The placement of a kernel's buffers can move its time by
/// this much, so smaller steps are left to add up as drift.
const MIN_STEP: f64 = 0.01;
/// For each pass: the window's width, its stride, and the figures that a step needs on each side.
const WINDOWS: [(usize, usize, usize); 4] = [(8, 1, 3), (24, 6, 4), (96, 24, 12), (384, 96, 48)];
/// A change of fewer standard errors is never significant, so most windows can skip the full test.
const WORTH_TESTING: f64 = 3.5;
/// A fit is clearly worse than another when its residual sum of squares is larger by this many
/// variances, which corresponds to three standard deviations.
const RSS_MARGIN: f64 = 9.0;
/// A step's size is estimated from this many figures per setup on each side, unless more were
/// needed to find it.
const MEASURED_ON: usize = 12;
/// The test for an abrupt jump uses this many figures on each side, plus one for each setup.
const CLOSE_BY: usize = 5;

/// A step and its most likely change point.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    /// The index of the first figure after the step.
    pub index: usize,
    /// The step.
    pub step: Step,
}

/// The best step in one window.
struct Best {
    index: usize,
    fit: Fit,
    is_sloped: bool,
    /// The variance of one figure, estimated from the fit's residuals.
    residual_variance: f64,
    /// Whether it explains the window better than a line does.
    beats_line: bool,
}

/// A step as estimated in the window that found it.
struct Found {
    index: usize,
    size: f64,
    /// The size in standard errors.
    t_statistic: f64,
    window: Range<usize>,
}

struct Search<'a> {
    series: &'a Series,
    fitter: Fitter,
}

/// Finds every step of a series, oldest first.
pub fn find(series: &Series) -> Vec<Cut> {
    let mut search = Search {
        series,
        fitter: Fitter::new(series.setups),
    };
    let length = series.points.len();
    let mut found: BTreeMap<usize, Found> = BTreeMap::new();
    let mut passes = Vec::from_iter(WINDOWS.into_iter().rev());
    while let Some(pass @ (width, stride, side)) = passes.pop() {
        let bounds: Vec<usize> = [0]
            .into_iter()
            .chain(found.keys().copied())
            .chain([length])
            .collect();
        let windows = bounds
            .windows(2)
            .filter(|pair| pair[1] - pair[0] >= 2 * side)
            .flat_map(|pair| {
                let (first, end) = (pair[0], pair[1]);
                let last = end.saturating_sub(width).max(first);
                (first..last)
                    .step_by(stride)
                    .chain([last])
                    .map(move |start| start..end.min(start + width))
            });
        let mut clear: Vec<_> = windows
            .filter_map(|window| search.significant_step(window, side))
            .collect();
        clear.sort_by(|a, b| b.t_statistic.total_cmp(&a.t_statistic));
        let known = found.len();
        for step in clear {
            // If the window already holds a step, this is a weaker detection of the same one.
            if found
                .range(step.window.start + 1..step.window.end)
                .next()
                .is_none()
            {
                found.insert(step.index, step);
            }
        }
        // A window with two steps reveals at most one, and wider windows cannot separate them. So
        // the narrowest pass repeats until it finds nothing new.
        if found.len() > known && pass == WINDOWS[0] {
            passes.push(pass);
        }
    }

    let mut cuts: Vec<Cut> = Vec::new();
    for (&index, step) in &found {
        let radius = (MEASURED_ON * series.setups.min(8)).max(step.window.len() / 2);
        let start = cuts
            .last()
            .map_or(0, |cut| cut.index)
            .max(index.saturating_sub(radius));
        let end = found
            .range(index + 1..)
            .next()
            .map_or(length, |(next, _)| *next)
            .min(index + radius);
        cuts.extend(search.refine(start..end, step));
    }
    cuts
}

impl Search<'_> {
    /// Finds the best-fitting step at one of `indices`. Returns `None` if the window varies too
    /// little to hold one.
    fn best(&mut self, window: Range<usize>, indices: &Range<usize>) -> Option<Best> {
        let points = &self.series.points[window.clone()];
        let noise_variance = self.series.noise.powi(2);
        let line = self.fitter.line(points);
        if line.total() < (WORTH_TESTING.powi(2) * noise_variance).max(MIN_STEP.powi(2) / 2.0) {
            return None;
        }
        let mut best: [Option<(usize, Fit)>; 2] = [None; 2];
        for (offset, flat, sloped) in self.fitter.steps(points, line) {
            let index = window.start + offset;
            for (best, fit) in best.iter_mut().zip([flat, sloped]) {
                if indices.contains(&index) && best.is_none_or(|(_, so_far)| fit.rss < so_far.rss) {
                    *best = Some((index, fit));
                }
            }
        }
        let (flat, sloped) = (best[0]?, best[1]?);
        let residual_variance = line.variance(sloped.1.rss, 2.0);
        let is_sloped =
            flat.1.rss - sloped.1.rss > RSS_MARGIN * residual_variance.max(noise_variance);
        let (index, fit) = if is_sloped { sloped } else { flat };
        let residual_variance = if is_sloped {
            residual_variance
        } else {
            line.variance(fit.rss, 1.0)
        };
        Some(Best {
            index,
            fit,
            is_sloped,
            residual_variance,
            beats_line: fit.rss < line.rss(),
        })
    }

    /// Returns the window's best step, if it is statistically significant.
    fn significant_step(&mut self, window: Range<usize>, side: usize) -> Option<Found> {
        // One figure fewer is required at each end of the series: at the start no more will come,
        // and at the end a step should be reported early.
        let [before, after] = [window.start == 0, window.end == self.series.points.len()]
            .map(|is_end| side - usize::from(is_end));
        let indices = window.start + before..window.end - after + 1;
        let Best {
            index,
            fit,
            residual_variance,
            beats_line,
            ..
        } = self.best(window.clone(), &indices)?;
        let t_statistic = |variance: f64| fit.size.abs() * (fit.weight / variance).sqrt();
        if !beats_line
            || fit.size.abs() < MIN_STEP
            || t_statistic(residual_variance) < WORTH_TESTING
        {
            return None;
        }
        // Residual variance above the noise means that the window has another shape, such as the
        // bend where a drift begins. That error does not average out, so the variance ratio is
        // applied twice.
        let noise = self.series.noise_at(index, fit.size);
        let variance = noise.variance * (residual_variance / noise.variance).max(1.0).powi(2);
        let error = Variance {
            variance: variance / fit.weight,
            ..noise
        };
        // Count the figures on the shorter side. The count is lower still if they come from setups
        // that the other side lacks.
        let figures = (index - window.start)
            .min(window.end - index)
            .min((2.0 * fit.weight).round() as usize);
        let is_clear =
            Series::is_significant(fit.size, error, WINDOWS.len() * self.series.points.len())
                && self.series.outlasts_second_mode(index, fit.size, figures)
                && self.is_abrupt(&window, index, fit.size);
        is_clear.then(|| Found {
            index,
            size: fit.size,
            t_statistic: t_statistic(variance),
            window,
        })
    }

    /// Whether the level jumps at `index`. In a wide window the start or end of a drift looks like
    /// a step, but in a narrow one it shows no jump.
    fn is_abrupt(&mut self, window: &Range<usize>, index: usize, size: f64) -> bool {
        let radius = CLOSE_BY + self.series.setups.min(8);
        let start = index.saturating_sub(radius).max(window.start);
        let points = &self.series.points[start..window.end.min(index + radius)];
        let line = self.fitter.line(points);
        self.fitter
            .steps(points, line)
            .find(|(offset, ..)| start + offset == index)
            .is_none_or(|(_, _, jump)| {
                jump.size / size >= 0.5
                    || (size - jump.size).powi(2) * jump.weight < (2.0 * self.series.noise).powi(2)
            })
    }

    /// Re-estimates the position and size of a step that was found in a narrower window. Its range
    /// covers every position that fits about as well.
    fn refine(&mut self, window: Range<usize>, found: &Found) -> Option<Cut> {
        let Best {
            index,
            fit,
            is_sloped,
            residual_variance,
            ..
        } = self.best(window.clone(), &found.window)?;
        let all = &self.series.points;
        let points = &all[window.clone()];
        let margin = RSS_MARGIN * residual_variance.max(self.series.noise.powi(2));
        let line = self.fitter.line(points);
        let (mut first, mut last) = (index, index);
        for (offset, flat, sloped) in self.fitter.steps(points, line) {
            let rival = if is_sloped { sloped } else { flat };
            if rival.rss <= fit.rss + margin && rival.size * fit.size > 0.0 {
                first = first.min(window.start + offset);
                last = last.max(window.start + offset);
            }
        }
        let step = Step {
            before: all[first - 1].at,
            after: all[last].at,
            size: fit.size,
        };
        // A step that shrinks in the wider window was temporary.
        (fit.size.abs() >= MIN_STEP && fit.size / found.size >= 0.5).then_some(Cut { index, step })
    }
}

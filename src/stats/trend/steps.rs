//! Finds steps in narrow windows first, and smaller ones in wider windows between those.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Step;
use super::fit::{Fit, Fitter};
use super::series::Series;
use crate::stats::Variance;

/// Smaller steps are left to add up as drift: where a kernel's buffers lie can move it by this much.
const SMALLEST: f64 = 0.01;
/// Each width of window, how far it slides at a time, and the figures that a step needs on either side.
const WINDOWS: [(usize, usize, usize); 4] = [(8, 1, 3), (24, 6, 4), (96, 24, 12), (384, 96, 48)];
/// No change below so many standard errors is ever beyond chance, which spares most windows the test.
const WORTH_TESTING: f64 = 3.5;
/// A fit is clearly worse than another when it leaves more squares by so many variances: three deviations.
const CLEARLY: f64 = 9.0;
/// A step is measured on so many figures of each setup on either side, unless it took more to find it.
const MEASURED_ON: usize = 12;
/// Its jump is looked for in so many figures on either side, and one more for each setup.
const CLOSE_BY: usize = 5;

/// A step, and the first figure after it as far as can be told.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    /// That figure's index.
    pub index: usize,
    /// The step.
    pub step: Step,
}

/// The best step in one window.
struct Best {
    index: usize,
    fit: Fit,
    is_sloped: bool,
    /// The variance of a figure, by what the fit leaves.
    scatter: f64,
    /// Whether it explains the window better than a line does.
    beats_line: bool,
}

/// A step as one window shows it.
struct Found {
    index: usize,
    size: f64,
    /// That size, in standard errors.
    errors: f64,
    window: Range<usize>,
}

struct Search<'a> {
    series: &'a Series,
    fitter: Fitter,
}

/// Every step of a series, in order.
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
            .filter_map(|window| search.clear_step(window, side))
            .collect();
        clear.sort_by(|a, b| b.errors.total_cmp(&a.errors));
        let known = found.len();
        for step in clear {
            // Otherwise it is the same step, seen less well.
            if found
                .range(step.window.start + 1..step.window.end)
                .next()
                .is_none()
            {
                found.insert(step.index, step);
            }
        }
        // A window that held two steps showed one at best, and no wider one would tell those apart.
        if found.len() > known && pass == WINDOWS[0] {
            passes.push(pass);
        }
    }

    let mut cuts: Vec<Cut> = Vec::new();
    for (&index, step) in &found {
        let reach = (MEASURED_ON * series.setups.min(8)).max(step.window.len() / 2);
        let start = cuts
            .last()
            .map_or(0, |cut| cut.index)
            .max(index.saturating_sub(reach));
        let end = found
            .range(index + 1..)
            .next()
            .map_or(length, |(next, _)| *next)
            .min(index + reach);
        cuts.extend(search.measured(start..end, step));
    }
    cuts
}

impl Search<'_> {
    /// The best step at one of `indices`; none if the window is too quiet to hold one.
    fn best(&mut self, window: Range<usize>, indices: &Range<usize>) -> Option<Best> {
        let (points, usual) = (
            &self.series.points[window.clone()],
            self.series.noise.powi(2),
        );
        let line = self.fitter.line(points);
        if line.total() < (WORTH_TESTING.powi(2) * usual).max(SMALLEST.powi(2) / 2.0) {
            return None;
        }
        let mut best: [Option<(usize, Fit)>; 2] = [None; 2];
        for (offset, flat, sloped) in self.fitter.steps(points, line) {
            let index = window.start + offset;
            for (best, fit) in best.iter_mut().zip([flat, sloped]) {
                if indices.contains(&index)
                    && best.is_none_or(|(_, so_far)| fit.misfit < so_far.misfit)
                {
                    *best = Some((index, fit));
                }
            }
        }
        let (flat, sloped) = (best[0]?, best[1]?);
        let scatter = line.variance(sloped.1.misfit, 2.0);
        let is_sloped = flat.1.misfit - sloped.1.misfit > CLEARLY * scatter.max(usual);
        let (index, fit) = if is_sloped { sloped } else { flat };
        let scatter = if is_sloped {
            scatter
        } else {
            line.variance(fit.misfit, 1.0)
        };
        Some(Best {
            index,
            fit,
            is_sloped,
            scatter,
            beats_line: fit.misfit < line.misfit(),
        })
    }

    /// The step in a window that chance cannot explain.
    fn clear_step(&mut self, window: Range<usize>, side: usize) -> Option<Found> {
        // At the start of a series no more figures will come, and at its end the news is urgent.
        let [before, after] = [window.start == 0, window.end == self.series.points.len()]
            .map(|is_end| side - usize::from(is_end));
        let indices = window.start + before..window.end - after + 1;
        let Best {
            index,
            fit,
            scatter,
            beats_line,
            ..
        } = self.best(window.clone(), &indices)?;
        let errors = |variance: f64| fit.size.abs() * (fit.weight / variance).sqrt();
        if !beats_line || fit.size.abs() < SMALLEST || errors(scatter) < WORTH_TESTING {
            return None;
        }
        // Scatter beyond the noise means that the window has another shape, such as the bend at which
        // a drift sets in. That is no error which averages out, so it counts twice over.
        let noise = self.series.noise_at(index, fit.size);
        let variance = noise.variance * (scatter / noise.variance).max(1.0).powi(2);
        let error = Variance {
            variance: variance / fit.weight,
            ..noise
        };
        // The shorter side, which is shorter still where its figures are of setups that the other lacks.
        let figures = (index - window.start)
            .min(window.end - index)
            .min((2.0 * fit.weight).round() as usize);
        let is_clear =
            Series::rules_out_chance(fit.size, error, WINDOWS.len() * self.series.points.len())
                && self.series.outlasts_chance(index, fit.size, figures)
                && self.is_abrupt(&window, index, fit.size);
        is_clear.then(|| Found {
            index,
            size: fit.size,
            errors: errors(variance),
            window,
        })
    }

    /// From afar, a drift that sets in or ends looks like a step. From close by, it has no jump.
    fn is_abrupt(&mut self, window: &Range<usize>, index: usize, size: f64) -> bool {
        let reach = CLOSE_BY + self.series.setups.min(8);
        let start = index.saturating_sub(reach).max(window.start);
        let points = &self.series.points[start..window.end.min(index + reach)];
        let line = self.fitter.line(points);
        self.fitter
            .steps(points, line)
            .find(|(offset, ..)| start + offset == index)
            .is_none_or(|(_, _, jump)| {
                jump.size / size >= 0.5
                    || (size - jump.size).powi(2) * jump.weight < (2.0 * self.series.noise).powi(2)
            })
    }

    /// Places and sizes a step that was found in a narrower window, with every place that fits about as well.
    fn measured(&mut self, window: Range<usize>, found: &Found) -> Option<Cut> {
        let Best {
            index,
            fit,
            is_sloped,
            scatter,
            ..
        } = self.best(window.clone(), &found.window)?;
        let all = &self.series.points;
        let (points, room) = (
            &all[window.clone()],
            CLEARLY * scatter.max(self.series.noise.powi(2)),
        );
        let line = self.fitter.line(points);
        let (mut first, mut last) = (index, index);
        for (offset, flat, sloped) in self.fitter.steps(points, line) {
            let rival = if is_sloped { sloped } else { flat };
            if rival.misfit <= fit.misfit + room && rival.size * fit.size > 0.0 {
                (first, last) = (
                    first.min(window.start + offset),
                    last.max(window.start + offset),
                );
            }
        }
        let step = Step {
            before: all[first - 1].at,
            after: all[last].at,
            size: fit.size,
        };
        // What shrinks in the wider view did not last.
        (fit.size.abs() >= SMALLEST && fit.size / found.size >= 0.5).then_some(Cut { index, step })
    }
}

//! One metric's figures: bars of medians, and the samples of each process run.

use maud::{Markup, html};

use super::axis::Axis;
use super::parts::{Tone, legend, text};
use crate::model::text::count;
use crate::model::{Better, Figure, Unit};

/// How to read these charts.
pub const CAPTION: &str = "A bar is the median of the process runs, and its error bar one standard deviation of all \
    their samples. Below, each process run has a box from the 25th to the 75th percentile of its samples, with whiskers \
    to the 5th and the 95th; a run whose samples were not reported shows only its figure.";

/// The most process runs of one side that are drawn.
const RUNS: usize = 48;

/// One bar of a chart, such as this run or the base commit. Values are in the base unit.
pub struct Side<'a> {
    /// The bar's label.
    pub label: String,
    /// How it is drawn.
    pub tone: Tone,
    /// Its figure.
    pub median: f64,
    /// Its samples' standard deviation.
    pub sd: Option<f64>,
    /// Its process runs. A stored baseline has none.
    pub runs: &'a [Figure],
}

/// The bars of all groups on one scale, and each group's samples on a scale of its own. No group is empty.
pub fn charts(unit: &Unit, better: Better, groups: &[Vec<Side>]) -> Markup {
    let sides = || groups.iter().flatten();
    let largest = sides().map(|side| side.median).fold(0.0, f64::max);
    let unit = unit.fitting(largest);
    let longest = sides()
        .map(|side| side.median + side.sd.unwrap_or(0.0))
        .fold(0.0, f64::max);
    let axis = Axis::new(0.0, 1.02 * longest.min(2.0 * largest));
    let has_spread = |group: &&Vec<Side>| {
        group.iter().any(|side| {
            side.runs.len() > 1 || side.runs.iter().any(|run| run.percentiles.is_some())
        })
    };
    html! {
        div.chart {
            p.caption { "Median, " (text(&legend(&unit, better))) }
            @for side in sides() { (row(side, bar(side, axis, &unit), &unit.number(side.median))) }
            (axis.ruler(&axis.ticks_in(&unit)))
            @for (index, group) in groups.iter().filter(has_spread).enumerate() {
                @if index == 0 { p.caption { "Samples of each process run, in " (text(&unit.to_string())) } }
                (samples(group, &unit))
            }
        }
    }
}

fn row(side: &Side, plot: Markup, figure: &str) -> Markup {
    html! { span.label { (text(&side.label)) } (plot) span.number { (figure) } }
}

fn bar(side: &Side, axis: Axis, unit: &Unit) -> Markup {
    html! {
        svg.bar.(side.tone.class()) height="18" role="img" {
            title { (text(&unit.show(side.median))) @if let Some(sd) = side.sd { ", SD " (text(&unit.show(sd))) } }
            rect width=(axis.at(side.median)) y="1" height="16" rx="2" {}
            @if let Some(sd) = side.sd {
                @let (low, high) = (axis.at(side.median - sd), axis.at(side.median + sd));
                g.error {
                    line x1=(low) x2=(high) y1="9" y2="9" {}
                    @for end in [&low, &high] { line x1=(end) x2=(end) y1="5" y2="13" {} }
                }
            }
        }
    }
}

fn samples(group: &[Side], unit: &Unit) -> Markup {
    let runs = group.iter().flat_map(|side| side.runs.iter().take(RUNS));
    let values = runs.flat_map(|run| run.percentiles.into_iter().flatten().chain([run.median]));
    let axis = Axis::around(values.chain(group.iter().map(|side| side.median)));
    html! {
        @for side in group {
            @let runs = if side.runs.is_empty() { String::new() } else { count(side.runs.len(), "run") };
            (row(side, boxes(side, axis, unit), &runs))
        }
        (axis.ruler(&axis.ticks_in(unit)))
    }
}

fn boxes(side: &Side, axis: Axis, unit: &Unit) -> Markup {
    let stored = [Figure::single(side.median)];
    let runs = if side.runs.is_empty() {
        &stored
    } else {
        &side.runs[..side.runs.len().min(RUNS)]
    };
    let pitch = (60 / runs.len()).clamp(4, 16);
    html! {
        svg.boxes.(side.tone.class()) height=(pitch * runs.len()) role="img" {
            @for (index, run) in runs.iter().enumerate() {
                @let (top, middle, bottom) = (index * pitch + 1, index * pitch + pitch / 2, (index + 1) * pitch - 1);
                g {
                    title { (text(&unit.show(run.median))) @if run.samples > 1 { ", the median of " (run.samples) " samples" } }
                    @if let Some([lowest, lower, upper, highest]) = run.percentiles {
                        line x1=(axis.at(lowest)) x2=(axis.at(highest)) y1=(middle) y2=(middle) {}
                        rect x=(axis.at(lower)) width=(axis.between(lower, upper)) y=(top) height=(bottom - top) {}
                    }
                    line.median x1=(axis.at(run.median)) x2=(axis.at(run.median)) y1=(top) y2=(bottom) {}
                }
            }
        }
    }
}

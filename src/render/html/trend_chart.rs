//! One metric over its commits, with its findings marked.

use maud::{Markup, html};

use super::axis::{Axis, length};
use super::parts::{Tone, legend, text};
use crate::analysis::{Kind, Mark, MarkKind, Point, Shift, Trend, Trends};
use crate::model::text::{clipped, short_commit};
use crate::render::trends::{scale, sentence, thinned};
use crate::render::words::signed_percent;

const CHART_POINTS: usize = 150;
const SPARKLINE_POINTS: usize = 40;
/// The most shifts that are marked.
const MARKS: usize = 24;
/// The share of a chart's width that a tag's name may take.
const TAG_WIDTH: f64 = 0.16;
/// The marks' labels rotate through this many rows.
const LABEL_ROWS: usize = 3;

/// How a shift looks.
pub fn tone(trend: &Trend, shift: &Shift) -> Tone {
    if shift.cause.is_some() {
        Tone::Quiet
    } else if shift.kind == Kind::Stopped {
        Tone::Bad
    } else {
        Tone::of_change(shift.change, trend.better)
    }
}

/// A commit's short id with its date, and its subject. Both are left out if git does not know it.
pub fn described(all: &Trends, place: u32) -> (String, &str) {
    let id = &all.commits[place as usize];
    match all.known_commits.get(id) {
        Some(commit) => (
            format!("{} of {:.10}", short_commit(id), commit.time),
            &commit.subject,
        ),
        None => (short_commit(id).into(), ""),
    }
}

/// Some of a trend's points, and where they go.
struct Frame {
    points: Vec<Point>,
    x: Axis,
    y: Axis,
}

impl Frame {
    fn new(trend: &Trend, most: usize, values: fn(&Point) -> [f64; 2]) -> Self {
        let points: Vec<_> = thinned(&trend.points, most).collect();
        let (low, high) = scale(points.iter().flat_map(values), trend.noise);
        let [first, last] = ends(trend).map(f64::from);
        let margin = (0.01 * (last - first)).max(0.5);
        Self {
            points,
            x: Axis::new(first - margin, last + margin),
            y: Axis::around([low, high]),
        }
    }

    fn height(&self, value: f64) -> String {
        length(1.0 - self.y.share(value))
    }

    /// Draws the line in a nested SVG, since a path stretches with the page only inside its own
    /// box.
    fn line(&self) -> Markup {
        let place = |point: &Point| {
            format!(
                "{:.0},{:.0} ",
                1e3 * self.x.share(point.commit.into()),
                1e3 * (1.0 - self.y.share(point.levelled))
            )
        };
        html! { svg viewBox="0 0 1000 1000" preserveAspectRatio="none" { polyline points=(self.points.iter().map(place).collect::<String>()) {} } }
    }
}

/// The first and the last commit of its figures and shifts.
fn ends(trend: &Trend) -> [u32; 2] {
    let [first, last] = [0, trend.points.len() - 1].map(|index| trend.points[index].commit);
    let widen = |[first, last]: [u32; 2], it: &Shift| [first.min(it.from), last.max(it.to)];
    trend.shifts.iter().fold([first, last], widen)
}

/// A small chart for a row of a table.
pub fn sparkline(trend: &Trend, tone: Tone) -> Markup {
    html! { svg.spark.(tone.class()) height="22" aria-hidden="true" { (Frame::new(trend, SPARKLINE_POINTS, |point| [point.levelled; 2]).line()) } }
}

/// The whole chart, with its axes.
pub fn chart(all: &Trends, trend: &Trend) -> Markup {
    let frame = Frame::new(trend, CHART_POINTS, |point| [point.value, point.levelled]);
    let unit = trend.unit.fitting(trend.first);
    let commit = |place: u32| text(&described(all, place).0).into_owned();
    let [first, last] = ends(trend);
    html! {
        figure {
            figcaption { b { (text(&trend.subtype)) } ", " (text(&legend(&unit, trend.better))) }
            svg.trend_chart height="150" role="img" aria-label="The figures, commit by commit" {
                @for (value, label) in frame.y.ticks_in(&unit) {
                    line.grid x2="100%" y1=(frame.height(value)) y2=(frame.height(value)) {}
                    text.tick x="-6" y=(frame.height(value)) { (label) }
                }
                @for (index, shift) in trend.shifts.iter().take(MARKS).enumerate() { (mark(all, trend, shift, &frame, index)) }
                (landmarks(all, trend, &frame))
                g.plain {
                    (frame.line())
                    @for point in &frame.points {
                        circle cx=(frame.x.at(point.commit.into())) cy=(frame.height(point.value)) r="2" {
                            title { (commit(point.commit)) ": " (text(&unit.show(point.value))) "\n" (text(&clipped(described(all, point.commit).1, 72))) }
                        }
                    }
                }
                text y="100%" dy="14" { (commit(first)) }
                @if last > first { text x="100%" y="100%" dy="14" text-anchor="end" { (commit(last)) } }
            }
        }
    }
}

/// The tags and the culprits within a chart. A tag is named unless that would cover the name before it.
fn landmarks(all: &Trends, trend: &Trend, frame: &Frame) -> Markup {
    let [first, last] = ends(trend);
    let about = all
        .marks
        .iter()
        .filter(|(_, mark)| mark.is_about(&trend.subtype, &trend.id));
    let mut marks =
        Vec::from_iter(about.filter_map(|(place, mark)| {
            Some((place.filter(|it| (first..=last).contains(it))?, mark))
        }));
    marks.sort_by_key(|(place, _)| *place);
    let mut free_from = 0.0;
    let draw = |&(place, mark): &(u32, &Mark)| {
        let (x, share) = (frame.x.at(place.into()), frame.x.share(place.into()));
        let is_named = mark.kind == MarkKind::Tag && share >= free_from;
        if is_named {
            free_from = share + TAG_WIDTH;
        }
        let tone = if mark.kind == MarkKind::Open {
            Tone::Bad
        } else {
            Tone::Quiet
        };
        html! {
            g.landmark.(tone.class()) {
                title { (text(&mark.text)) }
                @if mark.kind == MarkKind::Tag {
                    line x1=(x) x2=(x) y2="100%" {}
                    @if is_named { text x=(x) dx=(if share > 0.9 { -3 } else { 3 }) y="10" text-anchor=[(share > 0.9).then_some("end")] { (text(&clipped(&mark.text, 12))) } }
                } @else {
                    text x=(x) y="100%" dy="-1" text-anchor="middle" { "▲" }
                }
            }
        }
    };
    html! { @for drawn in marks.iter().map(draw).collect::<Vec<_>>() { (drawn) } }
}

/// A step is a band over its commits, and a drift a dashed line at the rate that it has on average.
fn mark(all: &Trends, trend: &Trend, shift: &Shift, frame: &Frame, index: usize) -> Markup {
    let (from, to) = (f64::from(shift.from), f64::from(shift.to));
    let what = shift
        .cause
        .map_or(shift.kind.to_string(), |cause| cause.to_string());
    let (place, is_left) = if shift.kind == Kind::Drift {
        (to, true)
    } else if frame.x.share(to) > 0.6 {
        (from, true)
    } else {
        (to, false)
    };
    html! {
        g.shift.(tone(trend, shift).class()) {
            title { (text(&sentence(all, shift))) }
            @if shift.kind != Kind::Drift {
                rect x=(frame.x.at(from)) width=(frame.x.between(from, to)) height="100%" {}
            } @else {
                @let start = frame.points[0].levelled;
                line x1=(frame.x.at(from)) x2=(frame.x.at(to)) y1=(frame.height(start)) y2=(frame.height(start * (1.0 + shift.change))) {}
            }
            text x=(frame.x.at(place)) dx=(if is_left { -4 } else { 4 }) y=(-4 - 12 * (index % LABEL_ROWS) as i32) text-anchor=[is_left.then_some("end")] {
                @if shift.kind != Kind::Stopped { (signed_percent(shift.change)) " " }
                (what)
            }
        }
    }
}

//! One metric over its commits, with its findings marked.

use maud::{Markup, html};

use super::axis::{Axis, length};
use super::parts::{Tone, legend, text};
use crate::analysis::{Kind, Point, Shift, Trend, Trends};
use crate::model::text::{clipped, short_commit};
use crate::render::trends::{scale, sentence, thinned};
use crate::render::words::signed_percent;

const CHART_POINTS: usize = 150;
const SPARKLINE_POINTS: usize = 40;
/// The most shifts that are marked.
const MARKS: usize = 24;
/// The marks' labels rotate through this many rows.
const LABEL_ROWS: usize = 3;

/// How a shift looks.
pub fn tone(trend: &Trend, shift: &Shift) -> Tone {
    if shift.cause.is_some() {
        Tone::Quiet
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

fn ends(trend: &Trend) -> [u32; 2] {
    [0, trend.points.len() - 1].map(|index| trend.points[index].commit)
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
            @if shift.kind == Kind::Step {
                rect x=(frame.x.at(from)) width=(frame.x.between(from, to)) height="100%" {}
            } @else {
                @let start = frame.points[0].levelled;
                line x1=(frame.x.at(from)) x2=(frame.x.at(to)) y1=(frame.height(start)) y2=(frame.height(start * (1.0 + shift.change))) {}
            }
            text x=(frame.x.at(place)) dx=(if is_left { -4 } else { 4 }) y=(-4 - 12 * (index % LABEL_ROWS) as i32) text-anchor=[is_left.then_some("end")] {
                (signed_percent(shift.change)) " " (what)
            }
        }
    }
}

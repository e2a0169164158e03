//! Changes with their intervals, against their thresholds: a small plot for each row of a table.

use maud::{Markup, html};

use super::axis::{Axis, round_up};
use super::parts::{Cell, Tone};
use crate::model::Better;
use crate::render::words::{percent, signed_percent, span};

/// One change. All figures are fractions.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    /// Its size.
    pub size: f64,
    /// Its 95% interval.
    pub interval: Option<(f64, f64)>,
    /// The threshold that applied to it.
    pub threshold: Option<f64>,
    /// The direction of improvement.
    pub better: Better,
    /// The colour of its verdict.
    pub tone: Tone,
}

/// The scale that a table's plots share.
pub struct Scale {
    axis: Axis,
    limit: f64,
}

impl Scale {
    /// A scale that covers every change, unless that would make the typical threshold too narrow to
    /// see.
    pub fn of(changes: impl Iterator<Item = Change>) -> Self {
        let (mut largest, mut thresholds) = (0.005_f64, Vec::new());
        for change in changes {
            largest = largest.max(change.size.abs());
            thresholds.extend(change.threshold.filter(|threshold| *threshold > 0.0));
        }
        thresholds.sort_by(f64::total_cmp);
        let limit = 1.25
            * match thresholds[..] {
                [] => largest.min(1.0),
                [.., widest] => largest
                    .max(1.5 * widest)
                    .min(8.0 * thresholds[thresholds.len() / 2]),
            };
        Self {
            axis: Axis::new(-limit, limit),
            limit,
        }
    }

    /// The tick labels for the table's header.
    pub fn ruler(&self) -> Markup {
        let step = round_up(self.limit / 2.6);
        let label =
            |value: f64| format!("{}{}", if value > 0.0 { "+" } else { "" }, percent(value));
        let values = (-2..=2)
            .map(|n| f64::from(n) * step)
            .filter(|value| value.abs() < 0.9 * self.limit);
        html! {
            span.unseen { "worsening" }
            (self.axis.ruler(&values.map(|value| (value, label(value))).collect::<Vec<_>>()))
        }
    }

    /// A cell that sorts by how much worse its change is.
    pub fn cell(&self, change: Option<Change>) -> Cell {
        Cell::of(
            change.map(|it| self.plot(it)),
            change.map(|it| it.size * it.better.sign()),
            "plot",
        )
    }

    fn plot(
        &self,
        Change {
            size,
            interval,
            threshold,
            better,
            tone,
        }: Change,
    ) -> Markup {
        let (axis, limit) = (self.axis, self.limit);
        let words = [
            Some(signed_percent(size)),
            interval.map(|interval| format!("95% interval {}", span(interval))),
            threshold.map(|threshold| format!("threshold {}", percent(threshold))),
            Some(format!("{better} is better")),
        ];
        html! {
            svg height="22" role="img" {
                title { (words.into_iter().flatten().collect::<Vec<_>>().join("; ")) }
                @for (from, to) in threshold.into_iter().flat_map(|threshold| [(-limit, -threshold), (threshold, limit)]) {
                    rect.zone.(Tone::of_change(from + to, better).class()) x=(axis.at(from)) width=(axis.between(from, to)) height="22" {}
                }
                line.rule x1="50%" x2="50%" y2="22" {}
                g.mark.(tone.class()) {
                    @if let Some((low, high)) = interval { line x1=(axis.at(low)) x2=(axis.at(high)) y1="11" y2="11" {} }
                    @if size.abs() <= limit {
                        circle cx=(axis.at(size)) cy="11" r="3.5" {}
                    } @else {
                        svg x=(axis.at(size)) y="11" { path d=(if size > 0.0 { "M0 0l-9-5v10z" } else { "M0 0l9-5v10z" }) {} }
                    }
                }
            }
        }
    }
}

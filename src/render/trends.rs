//! The output of `history`, for a terminal and as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::commands::{command_line, option};
use super::table::{BAD, DOUBTFUL, GOOD, QUIET, paragraphs, remark, remarks, table};
use super::words::{percent, signed_percent};
use crate::analysis::{Cause, Kind, MarkKind, Point, Shift, Trend, Trends};
use crate::model::MetricId;
use crate::model::text::{count, is_commit, printable, round_to, short_commit};
use crate::plan::Selection;

/// The most rows. `--filter` shows others.
const ROWS: usize = 200;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 30;

/// A table of trends, the findings, and what to do next.
pub fn render(all: &Trends) -> String {
    let header = [
        "subtype",
        "benchmark",
        "metric",
        ">commits",
        "trend",
        ">first",
        ">latest",
        ">noise",
        ">change",
    ];
    let mut body = table(
        header,
        &all.trends.iter().take(ROWS).map(row).collect::<Vec<_>>(),
    );
    if all.trends.len() > ROWS {
        body += &format!(
            "... and {} more; --filter and --subtype choose others\n",
            all.trends.len() - ROWS
        );
    }
    let findings = |worse: bool| -> Vec<String> {
        let chosen = findings(all).filter(|(trend, shift)| trend.suffers(shift) == worse);
        chosen
            .map(|(trend, shift)| {
                format!(
                    "{} on {}: {}",
                    trend.id,
                    trend.subtype,
                    sentence(all, shift)
                )
            })
            .collect()
    };
    let notes = [
        remarks(BAD, "open", &open_culprits(all)),
        remarks(BAD, "worse", &findings(true)),
        remarks(GOOD, "better", &findings(false)),
        remarks(QUIET, "explained", &explained(all)),
        remarks(DOUBTFUL, "warning", &all.warnings),
        remarks(BAD, "error", &all.problems),
    ];
    let ending = if all.trends.is_empty() {
        String::new()
    } else if all.trends.iter().any(|trend| trend.over_budget) {
        remark(BAD, "OVER BUDGET", &summary(all))
    } else {
        remark(QUIET, "In all", &summary(all))
    };
    let advice = next_step(all)
        .map(|step| format!("{}\n", printable(&step)))
        .unwrap_or_default();
    paragraphs([body, notes.concat(), ending + &advice])
}

fn row(trend: &Trend) -> (anstyle::Style, [String; 9]) {
    let unit = trend.unit.fitting(trend.first);
    let has_findings = trend.findings().any(|it| it.kind != Kind::Stopped);
    let cells = [
        trend.subtype.clone(),
        trend.id.benchmark.to_string(),
        trend.id.metric.to_string(),
        trend.commits.to_string(),
        sparkline(trend),
        format!("{} {unit}", unit.number(trend.first)),
        format!("{} {unit}", unit.number(trend.latest)),
        trend.noise.map(noise).unwrap_or_default(),
        if has_findings {
            signed_percent(trend.change)
        } else {
            String::new()
        },
    ];
    let style = if trend.is_worse(trend.change) {
        BAD
    } else {
        GOOD
    };
    (if has_findings { style } else { QUIET }, cells)
}

/// Formats a noise level, to no more digits than are meaningful.
pub fn noise(fraction: f64) -> String {
    if fraction < 1e-5 {
        "0%".into()
    } else {
        percent(round_to(fraction, 2))
    }
}

/// Downsamples to at most `most` points, by keeping the median point of each stretch.
pub fn thinned(points: &[Point], most: usize) -> impl Iterator<Item = Point> {
    let count = points.len().min(most);
    (0..count).map(move |n| {
        let mut stretch = points[n * points.len() / count..(n + 1) * points.len() / count].to_vec();
        let middle = stretch.len() / 2;
        *stretch
            .select_nth_unstable_by(middle, |a, b| a.levelled.total_cmp(&b.levelled))
            .1
    })
}

/// The range in which to draw some values: wide enough that noise looks flat.
pub fn scale(values: impl Iterator<Item = f64>, noise: Option<f64>) -> (f64, f64) {
    let (low, high) = values.fold((f64::INFINITY, 0.0_f64), |(low, high), value| {
        (low.min(value), high.max(value))
    });
    let least = low * (12.0 * noise.unwrap_or(0.0)).clamp(0.02, 1.0);
    let room = (least - (high - low)).max(0.0) / 2.0;
    (low - room, high + room)
}

fn sparkline(trend: &Trend) -> String {
    let values: Vec<_> = thinned(&trend.points, SPARKLINE_WIDTH)
        .map(|point| point.levelled)
        .collect();
    let (low, high) = scale(values.iter().copied(), trend.noise);
    let top = BARS.len() - 1;
    // Seven steps between eight bars would put a flat line on the edge between two.
    values
        .iter()
        .map(|value| BARS[(((value - low) / (high - low) * top as f64 + 0.25) as usize).min(top)])
        .collect()
}

/// A sentence on each culprit of the night watch that is neither accepted nor undone.
pub fn open_culprits(all: &Trends) -> Vec<String> {
    let open = all
        .marks
        .iter()
        .filter(|(_, mark)| mark.kind == MarkKind::Open);
    open.map(|(_, mark)| mark.text.clone()).collect()
}

/// Every finding, with its trend.
fn findings(all: &Trends) -> impl Iterator<Item = (&Trend, &Shift)> {
    all.trends
        .iter()
        .flat_map(|trend| trend.findings().map(move |shift| (trend, shift)))
}

/// The commits of a shift, as git takes them.
pub fn range(all: &Trends, shift: &Shift) -> String {
    let [from, to] = [shift.from, shift.to].map(|place| short_commit(&all.commits[place as usize]));
    format!("{from}..{to}")
}

/// "a step of +3.1% in abc..def".
pub fn sentence(all: &Trends, shift: &Shift) -> String {
    let how = if shift.kind != Kind::Drift {
        "in"
    } else {
        "over"
    };
    let cause = shift
        .cause
        .map(|cause| format!(", with {cause}"))
        .unwrap_or_default();
    if shift.kind == Kind::Stopped {
        return format!("it stopped reporting in {}{cause}", range(all, shift));
    }
    format!(
        "a {} of {} {how} {}{cause}",
        shift.kind,
        signed_percent(shift.change),
        range(all, shift)
    )
}

/// The changes that have a cause. A new card moves every metric, so those of one commit are told together.
fn explained(all: &Trends) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for trend in &all.trends {
        for shift in trend.shifts.iter().filter(|shift| shift.cause.is_some()) {
            groups
                .entry((std::cmp::Reverse(shift.to), &trend.subtype, shift.cause))
                .or_default()
                .push((trend, shift));
        }
    }
    let told = groups.into_values().filter_map(|group| {
        let (trend, largest) = group
            .iter()
            .max_by(|a, b| a.1.change.abs().total_cmp(&b.1.change.abs()))?;
        let others = if group.len() > 1 {
            format!("; it also moved {}", count(group.len() - 1, "other metric"))
        } else {
            String::new()
        };
        Some(format!(
            "{} on {}: {}{others}",
            trend.id,
            trend.subtype,
            sentence(all, largest)
        ))
    });
    told.collect()
}

/// "2 steps and 1 drift in 14 trends over 60 commits".
pub fn summary(all: &Trends) -> String {
    let of = |kind: Kind| {
        count(
            findings(all)
                .filter(|(_, shift)| shift.kind == kind)
                .count(),
            &kind.to_string(),
        )
    };
    let over = all.trends.iter().filter(|trend| trend.over_budget).count();
    let budget = all
        .budget
        .map(|budget| format!("; {over} past the budget of {}", percent(budget)))
        .unwrap_or_default();
    let (trends, commits) = (
        count(all.trends.len(), "trend"),
        count(all.measured, "commit"),
    );
    let stopped = match findings(all)
        .filter(|it| it.1.kind == Kind::Stopped)
        .count()
    {
        0 => String::new(),
        some => format!("; {some} stopped reporting"),
    };
    format!(
        "{} and {} in {trends} over {commits}{stopped}{budget}",
        of(Kind::Step),
        of(Kind::Drift)
    )
}

/// The command that investigates the first step for the worse that has not been undone, and has no culprit yet.
pub fn next_step(all: &Trends) -> Option<String> {
    let commit = |place: u32| {
        Some(all.commits[place as usize].as_str())
            .filter(|id| is_commit(id))
            .map(short_commit)
    };
    let mut standing = findings(all)
        .filter(|(trend, _)| trend.is_worse(trend.change) && trend.change.abs() >= 0.01);
    let has_culprit = |trend: &Trend, shift: &Shift| {
        let marks = all
            .marks
            .iter()
            .filter(|(_, it)| it.kind != MarkKind::Tag && it.is_about(&trend.subtype, &trend.id));
        marks
            .filter_map(|it| it.0)
            .any(|place| shift.from < place && place <= shift.to)
    };
    let (trend, step) = standing.find(|(trend, shift)| {
        shift.kind == Kind::Step && trend.is_worse(shift.change) && !has_culprit(trend, shift)
    })?;
    let threshold = percent(round_to(step.change.abs() / 2.0, 2));
    let (good, bad) = (commit(step.from)?, commit(step.to)?);
    let ids = all.trends.iter().map(|trend| &trend.id);
    let filter = option("--filter", &Selection::filter_for(&trend.id.benchmark, ids));
    let mut words = vec!["perf-gate", "bisect", "--good", good, "--bad", bad];
    words.extend(filter.iter().map(String::as_str));
    words.extend(["--threshold", &threshold]);
    Some(format!(
        "Confirm a step and find its commit with `{}`.",
        command_line(words)
    ))
}

/// The findings, the changes that have a cause, and every trend.
pub fn json(all: &Trends) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        version: u32,
        findings: Vec<Row<'a>>,
        explained: Vec<Row<'a>>,
        trends: &'a [Trend],
        budget: Option<f64>,
        problems: &'a [String],
        warnings: &'a [String],
    }

    #[derive(Serialize)]
    struct Row<'a> {
        subtype: &'a str,
        #[serde(flatten)]
        id: &'a MetricId,
        kind: Kind,
        from: &'a str,
        to: &'a str,
        change: f64,
        worse: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
    }

    let rows = all.trends.iter().flat_map(|trend| {
        trend.shifts.iter().map(move |shift| Row {
            subtype: &trend.subtype,
            id: &trend.id,
            kind: shift.kind,
            from: &all.commits[shift.from as usize],
            to: &all.commits[shift.to as usize],
            change: shift.change,
            worse: trend.suffers(shift),
            cause: shift.cause,
        })
    });
    let (findings, explained) = rows.partition(|row| row.cause.is_none());
    let Trends {
        trends,
        budget,
        problems,
        warnings,
        ..
    } = all;
    super::json(&Document {
        version: 1,
        findings,
        explained,
        trends,
        budget: *budget,
        problems,
        warnings,
    })
}

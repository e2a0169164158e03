//! The page of `history`.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::Page;
use super::parts::{Cell, Tags, Tone, cards, notes, section, table, text, titles};
use super::trend_chart::{chart, described, sparkline, tone};
use crate::analysis::{Kind, Shift, Trend, Trends};
use crate::model::MetricId;
use crate::render::trends::{next_step, noise, open_culprits, range, summary};
use crate::render::words::signed_percent;

const STATES: [&str; 5] = ["step", "drift", "stopped", "explained", "flat"];

/// Renders the page of all trends.
pub fn trends(all: &Trends) -> String {
    let mut shifts: Vec<_> = all
        .trends
        .iter()
        .flat_map(|trend| trend.shifts.iter().map(move |shift| (trend, shift)))
        .collect();
    shifts.sort_by_key(|(_, shift)| shift.cause);
    let mut metrics: IndexMap<&MetricId, Vec<&Trend>> = IndexMap::new();
    for trend in &all.trends {
        metrics.entry(&trend.id).or_default().push(trend);
    }
    for trends in metrics.values_mut() {
        trends.sort_by_key(|trend| &trend.subtype);
    }
    let charts = metrics.iter().map(|(id, trends)| {
        (
            *id,
            tags(trends),
            html! { div.beside { @for trend in trends { (chart(all, trend)) } } },
        )
    });

    let how = "Dots are the figures as they were measured. The line is what the latest card and driver would have read. \
               A band covers the commits of a step; a dashed line is a drift. \
               An upright line is a tag, and a triangle a culprit of the night watch.";
    let is_mixed = metrics.values().any(|trends| trends.len() > 1);
    let has = |state: &&str| all.trends.iter().any(|trend| states(trend).contains(state));
    let open = open_culprits(all);
    let badge = match all.trends.iter().any(|trend| trend.over_budget) {
        true => Some("over budget".into()),
        false => (!open.is_empty()).then(|| format!("{} open", open.len())),
    };
    Page {
        command: "history",
        badge: badge.map(|word| (Tone::Bad, word)),
        headline: summary(all),
        context: Vec::new(),
        notes: html! {
            (notes(Tone::Bad, "Open", &open))
            (notes(Tone::Bad, "Error", &all.problems))
            (notes(Tone::Doubtful, "Warning", &all.warnings))
            (notes(Tone::Plain, "Next", next_step(all).as_deref().map(text)))
        },
        states: STATES.into_iter().filter(has).map(String::from).collect(),
        sections: html! {
            (section("Findings", "Changes that noise cannot explain. Those with a known cause come last.", shifts.len(), || findings(all, &shifts)))
            (section("Trends", how, metrics.len(), || cards(if is_mixed { "whole" } else { "wide" }, charts)))
            (section("All metrics", "A change is that of all findings together.", all.trends.len(), || overview(&all.trends)))
        },
    }
    .render()
}

/// An index into [`STATES`].
fn state(shift: &Shift) -> usize {
    if shift.cause.is_some() {
        3
    } else {
        shift.kind as usize
    }
}

fn states(trend: &Trend) -> Vec<&'static str> {
    let flat = trend.findings().next().is_none().then_some(STATES[4]);
    trend
        .shifts
        .iter()
        .map(|shift| STATES[state(shift)])
        .chain(flat)
        .collect()
}

fn tags(trends: &[&Trend]) -> Tags {
    Tags::new(
        &trends[0].id,
        trends.iter().map(|trend| trend.subtype.as_str()),
        trends.iter().flat_map(|trend| states(trend)),
    )
}

fn names(trend: &Trend) -> [Cell; 3] {
    [
        trend.subtype.as_str(),
        &trend.id.benchmark,
        &trend.id.metric,
    ]
    .map(Cell::name)
}

/// A shift's range of commits, and the one at which all of it is there.
fn commits(all: &Trends, shift: &Shift) -> Markup {
    let (last, subject) = described(all, shift.to);
    html! {
        code { (text(&range(all, shift))) }
        @if !subject.is_empty() { small { (text(&last)) ": " (text(subject)) } }
    }
}

fn findings(all: &Trends, shifts: &[(&Trend, &Shift)]) -> Markup {
    let row = |&(trend, shift): &(&Trend, &Shift)| {
        let kind = Cell::state(tone(trend, shift), STATES[state(shift)], state(shift));
        let rest = [
            Cell::number(
                (shift.kind != Kind::Stopped).then_some(shift.change),
                signed_percent,
            ),
            Cell::name(if trend.suffers(shift) {
                "worse"
            } else {
                "better"
            }),
            Cell::of(Some(commits(all, shift)), Some(shift.to.into()), "name"),
            shift
                .cause
                .map(|cause| Cell::name(&cause.to_string()))
                .unwrap_or_default(),
        ];
        (
            Tags::new(&trend.id, [trend.subtype.as_str()], [STATES[state(shift)]]),
            [kind].into_iter().chain(names(trend)).chain(rest).collect(),
        )
    };
    table(
        &titles([
            "kind",
            "subtype",
            "benchmark",
            "metric",
            "change",
            "for",
            "commits",
            "cause",
        ]),
        shifts.iter().map(row),
    )
}

fn overview(trends: &[Trend]) -> Markup {
    let row = |trend: &Trend| {
        let unit = trend.unit.fitting(trend.first);
        let figure = |value| {
            Cell::number(Some(value), |value| {
                format!("{} {unit}", unit.number(value))
            })
        };
        let change = trend
            .findings()
            .find(|it| it.kind != Kind::Stopped)
            .map(|_| trend.change);
        let tone = change.map_or(Tone::Plain, |change| Tone::of_change(change, trend.better));
        let rest = [
            Cell::number(Some(trend.commits as f64), |commits| commits.to_string()),
            Cell::of(
                Some(sparkline(trend, tone)),
                Some(trend.change * trend.better.sign()),
                "plot",
            ),
            figure(trend.first),
            figure(trend.latest),
            Cell::number(trend.noise, noise),
            Cell::number(change, signed_percent),
            if trend.over_budget {
                Cell::state(Tone::Bad, "over", 0)
            } else {
                Cell::default()
            },
        ];
        (
            tags(&[trend]),
            names(trend).into_iter().chain(rest).collect(),
        )
    };
    let header = [
        "subtype",
        "benchmark",
        "metric",
        "commits",
        "trend",
        "first",
        "latest",
        "noise",
        "change",
        "budget",
    ];
    table(&titles(header), trends.iter().map(row))
}

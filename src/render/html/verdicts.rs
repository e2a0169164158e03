//! The page of `check` and `merge`.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, PreEscaped, html};

use super::Page;
use super::changes::{Change, Scale};
use super::figures::{self, Side};
use super::parts::{
    Cell, ROWS, Tags, Tone, aside, cards, notes, prose, section, table, text, titles,
};
use crate::model::text::{printable, short_commit};
use crate::model::{
    self, Better, Finding, Fleet, MetricId, Outcome, Reference, Report, Unit, Verdict,
};
use crate::render::advice::next_steps;
use crate::render::words::{
    acceptance, amounts, label, percent, setting, signed_percent, source, span, subtype, summary,
    throughput, verdict,
};

/// Renders the page of one check.
pub fn report(report: &Report) -> String {
    page(
        "check",
        report.outcome,
        std::slice::from_ref(report),
        &[],
        &report.changes,
    )
}

/// Renders the page of a fleet's merged reports.
pub fn fleet(fleet: &Fleet) -> String {
    page(
        "merge",
        fleet.outcome,
        &fleet.reports,
        &fleet.problems,
        &fleet.changes,
    )
}

/// A finding, and the subtype that it is of.
type Row<'a> = (&'a str, &'a Finding);

/// One metric on every subtype that has a figure for it.
struct Metric<'a> {
    id: &'a MetricId,
    unit: &'a Unit,
    better: Better,
    rows: Vec<Row<'a>>,
}

fn page(
    command: &str,
    outcome: Outcome,
    reports: &[Report],
    problems: &[String],
    edits: &[model::Change],
) -> String {
    let mut rows: Vec<Row> = reports
        .iter()
        .flat_map(|it| it.results.iter().map(|finding| (subtype(it), finding)))
        .collect();
    rows.sort_by_key(|(_, row)| row.urgency());
    let subtypes = Vec::from_iter(
        rows.iter()
            .map(|(subtype, _)| *subtype)
            .collect::<BTreeSet<_>>(),
    );
    let (metrics, is_mixed) = (metrics(&rows), subtypes.len() > 1);

    let each = |of: &dyn Fn(&Report) -> Vec<String>| -> IndexSet<String> {
        let whose = |report: &Report| {
            if reports.len() > 1 {
                format!("{}: ", label(report))
            } else {
                String::new()
            }
        };
        reports
            .iter()
            .flat_map(|report| {
                of(report)
                    .into_iter()
                    .map(move |text| whose(report) + &text)
            })
            .collect()
    };
    // A line break in these texts is part of a name. It does not start a program's output.
    let lines = |texts: Vec<String>| texts.iter().map(|line| text(line).into_owned()).collect();
    let accepted = each(&|report| lines(report.results.iter().filter_map(acceptance).collect()));
    let notes = html! {
        (notes(Tone::Doubtful, "Accepted", accepted))
        (notes(Tone::Doubtful, "Edited", edits.iter().map(ToString::to_string)))
        (notes(Tone::Bad, "Error", problems))
        (notes(Tone::Bad, "Unfit", each(&|report| report.unfit.clone())))
        (notes(Tone::Bad, "Error", each(&|report| [&report.unreadable[..], &report.errors].concat())))
        (notes(Tone::Doubtful, "Warning", each(&|report| report.warnings.clone())))
        (notes(Tone::Plain, "Commits", each(&|report| lines(crate::render::explanation::commits(report)))))
        (advice(reports, edits))
    };
    let how = "A dot is the change, and its line the 95% interval. Shading starts at the threshold: red for worse, green for better.";
    let has_passed = |row: &Row| {
        matches!(row.1.verdict, Verdict::Pass | Verdict::Skipped) && !row.1.is_accepted()
    };
    let (passing_rows, notable_rows): (Vec<Row>, Vec<Row>) =
        rows.iter().partition(|row| has_passed(row));
    let (passing, notable): (Vec<&Metric>, Vec<&Metric>) = metrics
        .iter()
        .partition(|it| it.rows.iter().all(has_passed));
    let charts = |metrics: &[&Metric]| {
        cards(
            "narrow",
            metrics
                .iter()
                .map(|metric| (metric.id, metric.tags(), metric.charts(is_mixed))),
        )
    };
    let sections = html! {
        (section("Changes", how, notable_rows.len(), || changes(&notable_rows, is_mixed)))
        (super::why::render(reports))
        (section("Their measurements", figures::CAPTION, notable.len(), || charts(&notable)))
        (section("Passed or skipped", how, passing_rows.len(), || changes(&passing_rows, is_mixed)))
        @if is_mixed {
            (section("Subtypes side by side", "Each figure, and its change on that subtype.", metrics.len(), || side_by_side(&metrics, &subtypes)))
        }
        (section("Other measurements", figures::CAPTION, passing.len(), || charts(&passing)))
    };
    let verdicts: BTreeSet<_> = rows.iter().map(|(_, finding)| finding.verdict).collect();
    Page {
        command,
        badge: Some((
            if outcome == Outcome::Pass {
                Tone::Good
            } else {
                Tone::Bad
            },
            outcome.to_string(),
        )),
        headline: summary(reports),
        context: reports.iter().map(context).collect(),
        notes,
        states: verdicts.iter().map(ToString::to_string).collect(),
        sections,
    }
    .render()
}

/// The next steps of every report, in one box.
fn advice(reports: &[Report], edits: &[model::Change]) -> Markup {
    let mut sentences = IndexSet::new();
    for report in reports {
        for mut step in next_steps(report, edits) {
            if reports.len() > 1 {
                step.text = format!("{}: {}", label(report), step.text);
            }
            let sentence = step.written(
                |text| prose(text).into_string(),
                |command| html! { code { (printable(command)) } }.into_string(),
            );
            sentences.insert((sentence, step.config));
        }
    }
    // Each part of a sentence was escaped as it was written.
    let paragraphs = sentences.into_iter().map(|(sentence, config)| {
        html! {
            p { (PreEscaped(sentence)) }
            @if let Some(config) = config { pre { (config) } }
        }
    });
    aside(Tone::Plain, "Next", paragraphs)
}

fn context(report: &Report) -> String {
    let facts = &report.conditions.facts;
    let minute = report.time.as_ref().and_then(|time| time.get(..16));
    let parts = [
        Some(setting(report)),
        report.stage.as_ref().map(|stage| format!("stage {stage}")),
        report.shard.map(|shard| format!("shard {shard}")),
        facts
            .driver
            .as_ref()
            .map(|driver| format!("driver {driver}")),
        facts
            .commit
            .as_deref()
            .map(|commit| format!("commit {}", short_commit(commit))),
        minute.map(|minute| minute.replace('T', " ") + " UTC"),
        crate::render::words::geometric_mean(report),
        report.cost.as_ref().map(crate::render::cost::line),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn change(finding: &Finding) -> Option<Change> {
    let Finding {
        interval,
        threshold,
        ..
    } = *finding;
    Some(Change {
        size: finding.change?,
        interval,
        threshold,
        better: finding.better?,
        tone: Tone::of(finding),
    })
}

fn changes(rows: &[Row], is_mixed: bool) -> Markup {
    let scale = Scale::of(
        rows.iter()
            .take(ROWS)
            .filter_map(|(_, finding)| change(finding)),
    );
    let header = [
        titles([
            "verdict",
            "subtype",
            "benchmark",
            "metric",
            "value",
            "baseline",
            "change",
        ]),
        vec![scale.ruler()],
        titles(["95% interval", "threshold", "runs", "throughput"]),
    ];
    let row = |&(subtype, finding): &Row| {
        let [value, baseline] = amounts(finding).map(Option::unwrap_or_default);
        let name = html! { (text(&finding.id.benchmark)) @if let Some(note) = &finding.note { small { (prose(note)) } } };
        let of = source(finding).filter(|source| source != subtype);
        let baseline = finding
            .baseline
            .map(|_| html! { (text(&baseline)) @if let Some(of) = of { small { (text(&of)) } } });
        let cells = vec![
            Cell::state(
                Tone::of(finding),
                verdict(finding),
                2 * finding.verdict as usize + usize::from(!finding.blocks),
            ),
            if is_mixed {
                Cell::name(subtype)
            } else {
                Cell::default()
            },
            Cell::of(Some(name), None, "name"),
            if finding.id.is_whole() {
                Cell::default()
            } else {
                Cell::name(&finding.id.metric)
            },
            Cell::number(finding.value, |_| value),
            Cell::of(baseline, finding.baseline, "number"),
            Cell::number(finding.change, signed_percent),
            scale.cell(change(finding)),
            Cell::of(
                finding.interval.map(|it| html! { (span(it)) }),
                finding.interval.map(|(low, _)| low),
                "figures",
            ),
            Cell::number(finding.threshold, percent),
            Cell::number((finding.runs > 0).then_some(finding.runs as f64), |runs| {
                runs.to_string()
            }),
            Cell::of(
                throughput(finding).map(|rates| html! { (rates) }),
                None,
                "figures",
            ),
        ];
        (Tags::new(&finding.id, [subtype], [finding.verdict]), cells)
    };
    table(&header.concat(), rows.iter().map(row))
}

/// Groups rows by metric, ordered by each metric's worst row. Figures in another unit or direction
/// count as another metric.
fn metrics<'a>(rows: &[Row<'a>]) -> Vec<Metric<'a>> {
    let mut metrics = IndexMap::new();
    for row @ (_, finding) in rows {
        if let Finding {
            id,
            unit: Some(unit),
            better: Some(better),
            value: Some(_),
            ..
        } = finding
        {
            let new = || Metric {
                id,
                unit,
                better: *better,
                rows: Vec::new(),
            };
            metrics
                .entry((id, unit.to_string(), better))
                .or_insert_with(new)
                .rows
                .push(*row);
        }
    }
    for metric in metrics.values_mut() {
        metric.rows.sort_by_key(|(subtype, _)| *subtype);
    }
    metrics.into_values().collect()
}

fn side_by_side(metrics: &[Metric], subtypes: &[&str]) -> Markup {
    let row = |metric: &Metric| {
        let unit = metric.unit.fitting(
            metric
                .rows
                .iter()
                .filter_map(|(_, it)| it.value)
                .fold(0.0, f64::max),
        );
        let cell = |wanted: &&str| {
            let found = metric
                .rows
                .iter()
                .find(|(subtype, _)| subtype == wanted)
                .map(|(_, finding)| finding);
            let content = found.and_then(|finding| {
                let change = finding.change.map_or(verdict(finding), signed_percent);
                Some(html! { (unit.number(finding.value?)) " " span.change.(Tone::of(finding).class()) { (change) } })
            });
            Cell::of(content, found.and_then(|finding| finding.value), "number")
        };
        let names = [
            metric.id.benchmark.as_str(),
            &metric.id.metric,
            &format!("{unit}; {} is better", metric.better),
        ];
        (
            metric.tags(),
            names
                .into_iter()
                .map(Cell::name)
                .chain(subtypes.iter().map(cell))
                .collect(),
        )
    };
    table(
        &titles(
            ["benchmark", "metric", "unit"]
                .into_iter()
                .chain(subtypes.iter().copied()),
        ),
        metrics.iter().map(row),
    )
}

impl Metric<'_> {
    fn tags(&self) -> Tags {
        Tags::new(
            self.id,
            self.rows.iter().map(|row| row.0),
            self.rows.iter().map(|row| row.1.verdict),
        )
    }

    fn charts(&self, is_mixed: bool) -> Markup {
        let groups: Vec<_> = self
            .rows
            .iter()
            .map(|&(subtype, finding)| sides(is_mixed.then_some(subtype), finding))
            .collect();
        figures::charts(self.unit, self.better, &groups)
    }
}

/// The bars for a finding: what was measured, and what it was compared with.
fn sides<'a>(subtype: Option<&str>, finding: &'a Finding) -> Vec<Side<'a>> {
    let side = |label: &str, tone, median: Option<f64>, sd, runs| {
        Some(Side {
            label: label.into(),
            tone,
            median: median?,
            sd,
            runs,
        })
    };
    let stored = if finding.against == Some(Reference::Base) {
        None
    } else {
        finding.baseline
    };
    let sides = [
        side(
            subtype.unwrap_or("this run"),
            Tone::of(finding),
            finding.value,
            finding.sd,
            &finding.figures,
        ),
        side(
            "base commit",
            Tone::Quiet,
            finding.base,
            finding.base_sd,
            &finding.base_figures,
        ),
        side("baseline", Tone::Quiet, stored, None, &[]),
    ];
    sides.into_iter().flatten().collect()
}

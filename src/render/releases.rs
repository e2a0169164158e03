//! The output of `history compare`, for a terminal and as Markdown.

use super::escape::{code, item, prose};
use super::table::{BAD, DOUBTFUL, GOOD, QUIET, paragraphs, remark, remarks, table};
use super::words::{signed_percent, span};
use crate::analysis::{Between, Movement};
use crate::model::text::{count, printable};

/// A metric's figures at both revisions, its change, the interval of that, and what else differs.
pub fn cells(it: &Movement) -> [String; 5] {
    let unit = it.unit.fitting(it.a.or(it.b).unwrap_or_default());
    let figure = |value: Option<f64>| {
        value
            .map(|it| format!("{} {unit}", unit.number(it)))
            .unwrap_or_default()
    };
    [
        figure(it.a),
        figure(it.b),
        it.change.map(signed_percent).unwrap_or_default(),
        it.interval.map(span).unwrap_or_default(),
        it.differs
            .map(|cause| format!("with {cause}"))
            .unwrap_or_default(),
    ]
}

/// "2 better, 1 worse and 11 within noise, of 14 metrics".
pub fn tally(results: &[Movement]) -> String {
    let with = |sign: f64| {
        results
            .iter()
            .filter(|it| it.is_significant() && it.worsening() * sign > 0.0)
            .count()
    };
    let judged = results.iter().filter(|it| it.interval.is_some()).count();
    let (better, worse, all) = (with(-1.0), with(1.0), count(results.len(), "metric"));
    match judged {
        0 => format!("{all}, with too few runs to know their noise"),
        _ => format!(
            "{better} better, {worse} worse and {} within noise, of {all}",
            judged - better - worse
        ),
    }
}

/// The results of each subtype.
pub fn by_subtype(all: &Between) -> impl Iterator<Item = &[Movement]> {
    all.results.chunk_by(|x, y| x.subtype == y.subtype)
}

/// A table for each subtype.
pub fn render(all: &Between) -> String {
    let [a, b] = [&all.a, &all.b].map(|it| format!(">{}", printable(it)));
    let header = [
        "benchmark",
        "metric",
        &a,
        &b,
        ">change",
        ">95% interval",
        "note",
    ];
    let row = |it: &Movement| {
        let style = match it.is_significant() {
            true if it.worsening() > 0.0 => BAD,
            true => GOOD,
            false => QUIET,
        };
        let [a, b, change, interval, note] = cells(it);
        (
            style,
            [
                it.id.benchmark.clone(),
                it.id.metric.clone(),
                a,
                b,
                change,
                interval,
                note,
            ],
        )
    };
    let part = |results: &[Movement]| {
        remark(QUIET, &results[0].subtype, &tally(results))
            + &table(header, &Vec::from_iter(results.iter().map(row)))
    };
    paragraphs([
        Vec::from_iter(by_subtype(all).map(part)).join("\n"),
        remarks(DOUBTFUL, "warning", &all.warnings) + &remarks(BAD, "error", &all.problems),
    ])
}

/// The same for release notes. A change that noise does not explain is in bold.
pub fn markdown(all: &Between) -> String {
    let (a, b) = (code(&all.a), code(&all.b));
    let mut text = format!("## Performance from {a} to {b}\n");
    for results in by_subtype(all) {
        text += &format!(
            "\n### {}\n\n{}.\n\n",
            code(&results[0].subtype),
            tally(results)
        );
        text += &format!(
            "| Benchmark | Metric | {a} | {b} | Change | 95% interval | Note |\n| --- | --- | ---: | ---: | ---: | ---: | --- |\n"
        );
        for it in results {
            let [a, b, mut change, interval, note] = cells(it).map(|cell| prose(&cell));
            if it.is_significant() {
                change = format!("**{change}**");
            }
            text += &format!(
                "| {} | {} | {a} | {b} | {change} | {interval} | {note} |\n",
                code(&it.id.benchmark),
                code(&it.id.metric)
            );
        }
    }
    let notes = all
        .warnings
        .iter()
        .map(|it| item("Warning: ", it))
        .chain(all.problems.iter().map(|it| item("Error: ", it)));
    paragraphs([text, notes.collect()])
}

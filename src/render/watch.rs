//! The output of `watch`: for a terminal, as JSON, and as Markdown for a summary or an issue.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use super::commands::{command_line, option};
use super::escape::{self, code, item, prose};
use super::explanation;
use super::table::{BAD, DOUBTFUL, GOOD, QUIET, list, paragraphs, remark, remarks};
use super::terminal::ending;
use super::words::{percent, signed_percent};
use crate::gate::watch::{Bump, Culprit, Night, Slowdown, State, Stop, Watch};
use crate::model::Explanation;
use crate::model::text::{count, printable, round_to, short_commit};
use crate::plan::Selection;

/// The most metrics that are listed for one culprit.
const MOST_METRICS: usize = 20;

fn moved(slowdown: &Slowdown) -> String {
    match slowdown.change() {
        change if change > 1e50 => "up from zero".into(),
        change => signed_percent(change),
    }
}

/// The commit, the package or the range to blame.
pub fn suspect(culprit: &Culprit) -> String {
    let bump = culprit
        .package
        .as_ref()
        .map(|Bump { name, good, bad }| format!("{name} {good} to {bad}"));
    match (&culprit.subject, bump) {
        (Some(subject), Some(bump)) => format!("{} \"{subject}\", by {bump}", culprit.name()),
        (Some(subject), None) => format!("{} \"{subject}\"", culprit.name()),
        (None, bump) => bump.unwrap_or(culprit.name()),
    }
}

/// A culprit with its worst slowdown, on one line.
pub fn headline(culprit: &Culprit) -> String {
    let worst = &culprit.slowdowns[0];
    let others = match culprit.slowdowns.len() - 1 {
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    format!(
        "{}: {} {}{others}",
        suspect(culprit),
        worst.id,
        moved(worst)
    )
}

/// The command that measures a culprit again. A driver has none.
fn reproduction(watch: &Watch, culprit: &Culprit) -> Option<String> {
    let worst = &culprit.slowdowns[0];
    let (from, to) = (
        short_commit(&culprit.from.commit),
        short_commit(&culprit.to.commit),
    );
    let mut words =
        Vec::from(["perf-gate", "bisect", "--good", from, "--bad", to].map(String::from));
    if !culprit.is_in_code() {
        let old = Vec::from_iter(
            culprit
                .from
                .pins
                .iter()
                .filter(|it| !culprit.to.pins.contains(it)),
        );
        old.first()?;
        words.extend(
            old.iter()
                .flat_map(|it| option("--good-with", &format!("{}=={}", it.name, it.version))),
        );
    }
    let ids = culprit.slowdowns.iter().map(|it| &it.id);
    words.extend(option(
        "--filter",
        &Selection::filter_for(&worst.id.benchmark, ids),
    ));
    let threshold = worst.threshold_at(worst.limit.min(worst.size / 2.0)).1;
    words.extend(option(
        "--threshold",
        &percent(round_to(threshold.fraction(), 2)),
    ));
    words.extend_from_slice(&watch.flags);
    Some(command_line(words.iter().map(String::as_str)))
}

fn acceptance(watch: &Watch, culprit: &Culprit) -> String {
    let name = culprit.name();
    let config = watch
        .flags
        .first_chunk::<2>()
        .filter(|it| it[0] == "--config")
        .into_iter()
        .flatten();
    command_line(
        [
            "perf-gate",
            "history",
            "accept",
            &name,
            "--comment",
            "REASON",
        ]
        .into_iter()
        .chain(config.map(String::as_str)),
    )
}

/// The open culprits, worst first, and those whose state has changed tonight.
fn shown(night: &Night) -> Vec<&Culprit> {
    let is_news =
        |it: &&Culprit| it.state() == State::Open || !night.settled_before.contains(&it.key);
    let mut culprits = Vec::from_iter(night.watch.culprits.iter().filter(is_news));
    culprits.sort_by(|a, b| {
        a.state()
            .cmp(&b.state())
            .then(b.slowdowns[0].size.total_cmp(&a.slowdowns[0].size))
    });
    culprits
}

fn pending(night: &Night) -> Vec<String> {
    Vec::from_iter(night.pending.iter().map(|it| {
        format!(
            "{} is {}, and its culprit is not known yet",
            it.id,
            moved(it)
        )
    }))
}

/// The errors, with the reason why the night ended early if that is one.
fn errors(night: &Night) -> Vec<String> {
    let stopped = match &night.stop {
        Some(Stop::Unfit(cause) | Stop::Broken(cause)) => Some(cause.clone()),
        _ => None,
    };
    night.errors.iter().cloned().chain(stopped).collect()
}

/// "1 open culprit, after 9 paired checks".
fn summary(night: &Night) -> String {
    let open = night
        .watch
        .culprits
        .iter()
        .filter(|it| it.state() == State::Open)
        .count();
    let left = match night.stop {
        None => "",
        Some(Stop::OutOfTime) if night.trials == 0 => "; --budget is too short for one check",
        Some(Stop::OutOfTime) => "; --budget ran out, and the next `watch` goes on from here",
        Some(_) => "; the next `watch` goes on from here",
    };
    format!(
        "{}, after {}{left}",
        count(open, "open culprit"),
        count(night.trials, "paired check")
    )
}

fn title(watch: &Watch) -> String {
    let subtype = watch.subtype.as_ref().map(|it| format!(" on {it}"));
    let examined = watch
        .examined
        .as_ref()
        .map(|it| format!(", up to {}", short_commit(it)));
    format!(
        "perf-gate watch{}{}",
        subtype.unwrap_or_default(),
        examined.unwrap_or_default()
    )
}

fn why(it: &Explanation) -> (String, Vec<String>) {
    (format!("Why: {}", it.id), explanation::lines(it))
}

/// Each culprit with its evidence, and then the conclusion.
pub fn render(night: &Night) -> String {
    let account = |culprit: &Culprit| match (culprit.state(), &culprit.accepted) {
        (State::Fixed, _) => remark(GOOD, "FIXED", &headline(culprit)),
        (_, Some(reason)) => remark(
            QUIET,
            "ACCEPTED",
            &format!("{}; {reason}", headline(culprit)),
        ),
        _ => {
            let author = culprit.author.iter().map(|it| format!("Author: {it}"));
            let metrics = culprit
                .slowdowns
                .iter()
                .take(MOST_METRICS)
                .map(|it| format!("{} {}", moved(it), it.id));
            let note = culprit.note.iter().map(|it| format!("Note: {it}"));
            let again =
                reproduction(&night.watch, culprit).map(|it| format!("Reproduce it with `{it}`."));
            let accept = format!(
                "Undo it, or accept it with `{}`.",
                acceptance(&night.watch, culprit)
            );
            let lines = author
                .chain(metrics)
                .chain(note)
                .chain(again)
                .chain([accept]);
            remark(BAD, "OPEN", &suspect(culprit))
                + &lines
                    .map(|it| format!("  {}\n", printable(&it)))
                    .collect::<String>()
                + &culprit
                    .explanations
                    .iter()
                    .map(why)
                    .map(|(title, lines)| list(&title, &lines))
                    .collect::<String>()
        }
    };
    paragraphs([
        format!("{}\n", printable(&title(&night.watch))),
        Vec::from_iter(shown(night).into_iter().map(account)).join("\n"),
        remarks(BAD, "pending", &pending(night))
            + &remarks(DOUBTFUL, "unsettled", &night.doubts)
            + &remarks(DOUBTFUL, "warning", &night.warnings)
            + &remarks(BAD, "error", &errors(night)),
        ending(night.outcome(), &summary(night)),
    ])
}

/// What one watch has measured of a culprit, as Markdown.
pub fn evidence(watch: &Watch, culprit: &Culprit) -> String {
    let mut text = String::from("| Benchmark | Metric | Change |\n| --- | --- | ---: |\n");
    for it in culprit.slowdowns.iter().take(MOST_METRICS) {
        text += &format!(
            "| {} | {} | {} |\n",
            code(&it.id.benchmark),
            code(&it.id.metric),
            moved(it)
        );
    }
    if culprit.slowdowns.len() > MOST_METRICS {
        text += &format!(
            "| and {} more | | |\n",
            culprit.slowdowns.len() - MOST_METRICS
        );
    }
    for (title, lines) in culprit
        .explanations
        .iter()
        .map(why)
        .filter(|it| !it.1.is_empty())
    {
        text += &format!(
            "\n{}\n\n{}",
            prose(&title),
            lines.iter().map(|it| item("", it)).collect::<String>()
        );
    }
    text.extend(
        culprit
            .note
            .iter()
            .map(|it| format!("\nNote: {}.\n", prose(it))),
    );
    text.extend(
        reproduction(watch, culprit)
            .map(|it| format!("\nReproduce it with {}.\n", escape::command(&it))),
    );
    text
}

/// The night as Markdown.
pub fn markdown(night: &Night) -> String {
    let mut text = format!(
        "## {}\n\n**{}**: {}.\n",
        prose(&title(&night.watch)),
        night.outcome(),
        prose(&summary(night))
    );
    for culprit in shown(night) {
        text += &match (culprit.state(), &culprit.accepted) {
            (State::Fixed, _) => format!("\n### Fixed\n\n{}\n", prose(&headline(culprit))),
            (_, Some(reason)) => format!(
                "\n### Accepted\n\n{}; {}\n",
                prose(&headline(culprit)),
                prose(reason)
            ),
            _ => format!(
                "\n### Open: {}\n\n{}{}\nUndo it, or accept it with {}.\n",
                prose(&suspect(culprit)),
                culprit
                    .author
                    .as_ref()
                    .map(|it| format!("By {}.\n\n", prose(it)))
                    .unwrap_or_default(),
                evidence(&night.watch, culprit),
                escape::command(&acceptance(&night.watch, culprit))
            ),
        };
    }
    let kinds = [
        ("Pending: ", pending(night)),
        ("Unsettled: ", night.doubts.clone()),
        ("Warning: ", night.warnings.clone()),
        ("Error: ", errors(night)),
    ];
    let notes = kinds
        .iter()
        .flat_map(|(label, texts)| texts.iter().take(MOST_METRICS).map(|it| item(label, it)));
    paragraphs([text, notes.collect()])
}

/// Every culprit that the watch knows. Fields may be added, never changed.
pub fn json(night: &Night) -> String {
    #[derive(Serialize)]
    struct Row<'a> {
        benchmark: &'a str,
        metric: &'a str,
        change: f64,
    }
    fn rows(slowdowns: &[Slowdown]) -> Vec<Row<'_>> {
        slowdowns
            .iter()
            .map(|it| Row {
                benchmark: &it.id.benchmark,
                metric: &it.id.metric,
                change: it.change(),
            })
            .collect()
    }
    let culprit = |it: &Culprit| {
        json!({
            "commit": it.commit, "author": it.author, "subject": it.subject, "state": it.state(),
            "change": it.slowdowns[0].change(),
            "metrics": Vec::from_iter(IndexSet::<_>::from_iter(it.slowdowns.iter().map(|it| &it.id.benchmark))),
            "package": it.package, "from": it.from.commit, "to": it.to.commit, "results": rows(&it.slowdowns),
            "explanations": it.explanations, "note": it.note, "accepted": it.accepted,
            "reproduce": reproduction(&night.watch, it),
        })
    };
    super::json(&json!({
        "version": 1, "outcome": night.outcome(), "subtype": night.watch.subtype, "examined": night.watch.examined,
        "culprits": Vec::from_iter(night.watch.culprits.iter().map(culprit)),
        "pending": rows(&night.pending), "finished": night.stop.is_none(), "trials": night.trials,
        "unsettled": night.doubts, "errors": errors(night), "warnings": night.warnings,
    }))
}

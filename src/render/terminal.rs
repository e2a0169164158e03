//! A check's report for people: a table, worst first, that ends with what to do next.

use super::advice::next_steps;
use super::table::{BAD, DOUBTFUL, GOOD, QUIET, list, paragraphs, remark, remarks};
use super::words::{acceptance, geometric_mean, percent, setting, summary};
use super::{explanation, results};
use crate::model::text::printable;
use crate::model::{Change, Cost, Outcome, Report, Verdict};

/// The whole report.
pub fn render(report: &Report) -> String {
    with_edits(report, &report.changes)
}

/// The whole report of a change that makes these edits to its own gate.
pub fn with_edits(report: &Report, edits: &[Change]) -> String {
    let shown = results::shown(report);
    let mut body = results::render(report);
    if let Some(mean) = geometric_mean(report) {
        body += &format!("{mean}\n");
    }

    // A failure's note is the first line of its error, which is given in full.
    let noted = shown
        .iter()
        .filter(|finding| finding.verdict != Verdict::Failed);
    let noted: Vec<_> = noted
        .filter_map(|finding| Some((finding, finding.note.as_deref()?)))
        .collect();
    let notes = noted.chunk_by(|a, b| a.1 == b.1).map(|alike| match alike {
        [(only, note)] => format!("{}: {note}", only.id),
        _ => format!(
            "{} and {} more: {}",
            alike[0].0.id,
            alike.len() - 1,
            alike[0].1
        ),
    });
    let shares = shown
        .iter()
        .filter(|finding| !finding.details.shares.is_empty())
        .map(|finding| {
            format!(
                "{}: its cards' shares are {}",
                finding.id,
                finding
                    .details
                    .shares
                    .iter()
                    .map(|share| percent(*share))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        });
    let after = [
        remarks(QUIET, "note", &shares.collect::<Vec<_>>()),
        remarks(QUIET, "note", &notes.collect::<Vec<_>>()),
        remarks(DOUBTFUL, "warning", &report.warnings),
        remarks(BAD, "error", &report.unreadable),
        remarks(BAD, "error", &report.errors),
        remarks(BAD, "unfit", &report.unfit),
    ];

    let mut ending = ending(report.outcome, &summary(std::slice::from_ref(report)));
    let steps = next_steps(report, edits);
    if steps.is_empty() {
        ending += "Nothing to do.\n";
    }
    for step in steps {
        let sentence = step.written(str::to_string, |command| format!("`{command}`"));
        ending += &format!("{}\n", printable(&sentence));
        for line in step.config.iter().flat_map(|config| config.lines()) {
            ending += format!("    {}", printable(line)).trim_end();
            ending.push('\n');
        }
    }

    let accepted = remarks(
        DOUBTFUL,
        "accepted",
        &report
            .results
            .iter()
            .filter_map(acceptance)
            .collect::<Vec<_>>(),
    ) + &remarks(
        DOUBTFUL,
        "edited",
        &edits.iter().map(ToString::to_string).collect::<Vec<_>>(),
    );
    let parts = [
        format!("perf-gate on {}\n", printable(&setting(report))),
        accepted,
        body,
        why(report),
        after.concat(),
        report.cost.as_ref().map(cost).unwrap_or_default(),
        ending,
    ];
    paragraphs(parts)
}

fn why(report: &Report) -> String {
    let mut text = String::new();
    for account in explanation::accounts(report) {
        text += &list(&format!("Why: {}", account.id), &account.lines);
    }
    text + &list("Commits since the base", &explanation::commits(report))
}

fn cost(cost: &Cost) -> String {
    let (whole, parts) = super::cost::describe(cost);
    let mut text = format!("{QUIET}{whole}{QUIET:#}\n");
    for part in parts {
        text += &format!("{QUIET}  {}{QUIET:#}\n", printable(&part));
    }
    text
}

/// The outcome, in capitals and colour.
pub fn ending(outcome: Outcome, summary: &str) -> String {
    remark(
        if outcome == Outcome::Pass {
            GOOD.bold()
        } else {
            BAD
        },
        &outcome.to_string().to_uppercase(),
        summary,
    )
}

//! The output of `bisect`.

use super::explanation;
use super::table::{BAD, DOUBTFUL, GOOD, QUIET, list, remark, remarks, style_of, table};
use super::words::{percent, signed_percent, span};
use crate::gate::{Answer, Bisection, Trial};
use crate::model::text::{count, printable, short_commit};

/// Each trial, then the answer.
pub fn render(found: &Bisection) -> String {
    let row = |trial: &Trial| {
        let cells = [
            trial.verdict.to_string(),
            short_commit(&trial.commit).into(),
            short_commit(&trial.against).into(),
            trial.change.map(signed_percent).unwrap_or_default(),
            trial.interval.map(span).unwrap_or_default(),
            trial.threshold.map(percent).unwrap_or_default(),
            if trial.runs > 0 {
                trial.runs.to_string()
            } else {
                String::new()
            },
            trial.note.clone().unwrap_or_default(),
        ];
        (style_of(trial.verdict), cells)
    };
    let header = [
        "verdict",
        "commit",
        "against",
        ">change",
        ">95% interval",
        ">threshold",
        ">pairs",
        "note",
    ];
    let subject = found
        .id
        .as_ref()
        .zip(found.subtype.as_ref())
        .map(|(id, subtype)| format!("{id} on {subtype}"));
    let parts = [
        subject
            .map(|subject| format!("perf-gate bisect of {}\n", printable(&subject)))
            .unwrap_or_default(),
        table(header, &found.trials.iter().map(row).collect::<Vec<_>>()),
        remarks(DOUBTFUL, "warning", &found.warnings) + &remarks(BAD, "error", &found.errors),
        found
            .explanations
            .iter()
            .map(|it| list(&format!("Why: {}", it.id), &explanation::lines(it)))
            .collect(),
        ending(found),
    ];
    super::table::paragraphs(parts)
}

fn ending(found: &Bisection) -> String {
    let range = format!("{}..{}", short_commit(&found.from), short_commit(&found.to));
    let [change, total] =
        [found.change, found.total].map(|change| change.map(signed_percent).unwrap_or_default());
    let stopped = format!(
        "it stopped with {} left, in {range}",
        count(found.suspects.len(), "suspect")
    );
    match found.answer {
        Answer::Culprit => {
            let subject = found.suspects.first().map_or("", |commit| &commit.subject);
            remark(BAD, "CULPRIT", &format!("{} {subject}", found.to))
                + &format!("It is {change} against its parent; the two ends are {total} apart.\n")
        }
        Answer::Range => {
            let suspects: Vec<_> = found
                .suspects
                .iter()
                .map(|it| format!("{} {}", short_commit(&it.id), it.subject))
                .collect();
            remarks(QUIET, "suspect", &suspects)
                + &remark(
                    DOUBTFUL.bold(),
                    "RANGE",
                    &format!("{range} is {change}; the two ends are {total} apart"),
                )
                + "No one commit could be blamed: those between gave no verdict, or the change came little by little.\n"
        }
        Answer::Packages => remark(
            BAD,
            "REPRODUCED",
            &format!("it is {total} against the good commit with those packages"),
        ),
        Answer::NotReproduced => {
            remark(
                GOOD.bold(),
                "NOT REPRODUCED",
                &format!("on this card, {range} is {total} at worst"),
            ) + "To look for a slowdown below the threshold, give a lower --threshold.\n"
        }
        Answer::Unclear => remark(
            DOUBTFUL.bold(),
            "UNCLEAR",
            "the runs allowed could not settle whether the ends differ",
        ),
        Answer::Broken if found.total.is_none() => {
            remark(BAD, "BROKEN", "the two ends could not be compared")
        }
        Answer::Broken => remark(BAD, "BROKEN", &stopped),
        Answer::Unfit => remark(BAD, "UNFIT", &stopped),
        Answer::Cancelled => remark(BAD, "CANCELLED", &stopped),
    }
}

//! The output of `rebaseline`.

use std::path::PathBuf;

use super::table::{BAD, DOUBTFUL, GOOD, QUIET, remark, remarks, table};
use super::words::{percent, signed_percent};
use crate::gate::{Action, Caveat, Revision};
use crate::model::Unit;
use crate::model::text::{count, round_to};

/// A row for each baseline, and the reason for each that was not written.
pub fn render(revisions: &[Revision]) -> String {
    let row = |revision: &Revision| {
        let (style, action) = match revision.action {
            Action::Added => (GOOD, "added"),
            Action::Updated => (DOUBTFUL, "updated"),
            Action::Kept => (QUIET, "kept"),
            Action::Pruned => (DOUBTFUL, "pruned"),
            Action::Skipped(_) => (QUIET, "skipped"),
            Action::Refused(_) => (BAD, "failed"),
        };
        let shown =
            |figure: &Option<(f64, Unit)>| figure.as_ref().map(|(value, unit)| unit.show(*value));
        let both = revision.old.as_ref().zip(revision.new.as_ref());
        let change = both.filter(|(old, new)| old.1 == new.1 && revision.action == Action::Updated);
        let cells = [
            Some(action.into()),
            Some(revision.id.benchmark.to_string()),
            (!revision.id.is_whole()).then(|| revision.id.metric.to_string()),
            shown(&revision.old),
            shown(&revision.new),
            change.map(|(old, new)| signed_percent(new.0 / old.0 - 1.0)),
            revision.noise.map(|noise| percent(noise.fraction())),
            revision
                .sensitivity
                .map(|sensitivity| rough(sensitivity.slowdown)),
            revision
                .sensitivity
                .map(|sensitivity| match sensitivity.time {
                    Some(time) => format!(
                        "{}, {}",
                        count(sensitivity.runs, "run"),
                        Unit::seconds().show(round_to(time.as_secs_f64(), 2))
                    ),
                    None => count(sensitivity.runs, "run"),
                }),
            revision
                .sensitivity
                .and_then(|sensitivity| sensitivity.elsewhere)
                .map(rough),
        ];
        (style, cells.map(Option::unwrap_or_default))
    };
    let rows: Vec<_> = revisions.iter().map(row).collect();
    let header = [
        "action",
        "benchmark",
        "metric",
        ">was",
        ">now",
        ">change",
        ">noise",
        ">can catch",
        ">at a cost of",
        ">on another card",
    ];
    let mut text = table(header, &rows);
    for revision in revisions {
        if let Some(sensitivity) = revision
            .sensitivity
            .filter(|sensitivity| sensitivity.threshold < sensitivity.slowdown)
        {
            let (threshold, slowdown) =
                (percent(sensitivity.threshold), rough(sensitivity.slowdown));
            let problem = format!(
                "its threshold of {threshold} is below the {slowdown} that a check can catch"
            );
            let cure = "raise it, rebaseline with more --runs, or check with --against";
            text += &remark(
                DOUBTFUL,
                "warning",
                &format!("{}: {problem}; {cure}", revision.id),
            );
        }
        match &revision.action {
            Action::Skipped(reason) => {
                text += &remark(QUIET, "note", &format!("{}: {reason}", revision.id))
            }
            Action::Refused(cause) => {
                text += &remark(BAD, "error", &format!("{}: {cause}", revision.id))
            }
            _ => {}
        }
    }
    text + &remarks(DOUBTFUL, "warning", &caveats(revisions))
}

/// A sentence for each caveat, except that all the baselines from one run share one.
fn caveats(revisions: &[Revision]) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut from_one_run = 0;
    for revision in revisions {
        let id = &revision.id;
        for caveat in &revision.caveats {
            match *caveat {
                Caveat::Outlier { run, change } => warnings.push(format!(
                    "{id}: run {run} is {} from the others, and was left out of the noise; \
                     if it was a cold start, warm the benchmark up",
                    signed_percent(change)
                )),
                Caveat::PoolReplaced => warnings.push(format!(
                    "{id}: its pool has other clocks, units, workload or timing method, so it was started anew; \
                     bring the other cards back with --add"
                )),
                Caveat::OneRun => from_one_run += 1,
            }
        }
    }
    if from_one_run > 0 {
        let warning = format!(
            "one run says nothing of the noise of {}; rebaseline with --runs 5, or from several result files",
            count(from_one_run, "timed metric")
        );
        warnings.insert(0, warning);
    }
    warnings
}

/// A line for each file that was written, or would have been in a dry run.
pub fn written(files: &[PathBuf], dry_run: bool) -> String {
    let verb = if dry_run { "Would write" } else { "Wrote" };
    files
        .iter()
        .map(|path| format!("{verb} {}\n", path.display()))
        .collect()
}

/// Formats an estimate to two digits, which is all that a few runs support.
fn rough(fraction: f64) -> String {
    if fraction > 10.0 {
        "over 1000%".into()
    } else {
        percent(round_to(fraction, 2))
    }
}

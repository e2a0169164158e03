//! Workflow commands that put a check's findings on the page of a GitHub Actions run.

use super::escape::hiding_commands;
use super::words::{describe, is_blocking, subtype};
use crate::model::text::{clipped, printable};
use crate::model::{Report, Verdict};

/// GitHub's runner shows at most this many annotations of one severity for a step.
const MOST: usize = 10;
/// GitHub's runner shows at most this many characters of a message.
const LENGTH: usize = 4000;

/// Errors and warnings, worst first.
pub fn render(report: &Report) -> String {
    let with = |verdicts: &'static [Verdict]| {
        report
            .results
            .iter()
            .filter(move |finding| verdicts.contains(&finding.verdict) && !is_blocking(finding))
            .map(describe)
    };
    let messages = report
        .unfit
        .iter()
        .chain(&report.unreadable)
        .chain(&report.errors)
        .cloned();
    let blocking = report.results.iter().filter(|it| is_blocking(it));
    let errors = with(&[Verdict::Regressed])
        .chain(blocking.map(describe))
        .chain(messages)
        .chain(with(&[Verdict::Missing]));
    let edits = report.changes.iter().map(ToString::to_string);
    let dropped = report.dropped.iter().map(|id| {
        format!("{id}: dropped; the base commit has this result, and this change does not")
    });
    let warnings =
        dropped
            .chain(edits)
            .chain(with(&[Verdict::Unclear, Verdict::Inherited, Verdict::New]));
    let title = format!("perf-gate on {}", subtype(report));
    commands("error", &title, errors.collect()) + &commands("warning", &title, warnings.collect())
}

/// One workflow command for each message, as far as the runner shows them.
pub fn commands(severity: &str, title: &str, mut messages: Vec<String>) -> String {
    if messages.len() > MOST {
        let more = messages.split_off(MOST - 1).len();
        messages.push(format!("... and {more} more; see the job's summary"));
    }
    let title = data(title).replace(':', "%3A").replace(',', "%2C");
    let lines = messages.iter().map(|text| {
        format!(
            "::{severity} title={title}::{}\n",
            data(&clipped(text, LENGTH))
        )
    });
    hiding_commands(lines.collect(), " [")
}

/// Encodes the line breaks of a command's text, and makes every other control character visible.
fn data(text: &str) -> String {
    let encoded = text
        .replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
        .replace('\t', "    ");
    printable(&encoded).into_owned()
}

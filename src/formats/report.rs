//! A saved JSON report, read back as the runs that it holds.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::definition::Definition;
use super::summary::checked;
use super::{Error, Results};
use crate::model::{Finding, Fleet, Narrowing, Outcome, Reading, Report, Verdict, text};

pub const FORMAT: Definition = Definition {
    names: &["report"],
    help: "A report saved by `check --json`",
    marks: &[&["version", "outcome"]],
    in_each_record: Some("\"verdict\""),
    read_json: Some(|documents, builder| builder.adopt(read(documents.take_text()?)?)),
    ..Definition::BLANK
};

/// The fields that every version of the report has.
#[derive(Deserialize)]
struct Envelope {
    version: u32,
    #[serde(rename = "outcome")]
    _outcome: IgnoredAny,
    /// Only a merged report has these.
    reports: Option<IgnoredAny>,
}

/// Whether the text is a merged report. Any report of a later version is an error.
fn is_merged(text: &str) -> Result<bool, Error> {
    match serde_json::from_str(text) {
        Ok(Envelope { version, .. }) if version > Report::VERSION => Err(Error::Malformed(
            format!("it is a version {version} report; upgrade perf-gate to read it"),
        )),
        Ok(Envelope { reports, .. }) => Ok(reports.is_some()),
        Err(error) if error.is_data() => Err(Error::Malformed(
            "it is not a report of `check --json`".into(),
        )),
        Err(error) => Err(error.into()),
    }
}

/// The reports in a file of `check` or of `merge`, and the problems that the merge met.
pub fn saved(bytes: &[u8]) -> Result<(Vec<Report>, Vec<String>), Error> {
    let text = text::decode(bytes).map_err(|invalid| Error::Malformed(invalid.0))?;
    let (mut reports, problems) = if is_merged(&text)? {
        let fleet: Fleet = serde_json::from_str(&text)?;
        (fleet.reports, fleet.problems)
    } else {
        (vec![serde_json::from_str(&text)?], Vec::new())
    };
    reports.iter_mut().for_each(migrate);
    Ok((reports, problems))
}

/// Turns a report of release 0.1.0 into one of today's, so that nothing else need know of it.
fn migrate(report: &mut Report) {
    // It kept other spellings of a base unit, such as `tokens/sec/gpu`.
    for unit in report.results.iter_mut().flat_map(|it| &mut it.unit) {
        if unit.to_base(1.0) == 1.0 {
            *unit = unit.base();
        }
    }
    // It wrote no `narrowed_by`, but listed the flags that were given.
    for (flag, narrowing) in [("--filter", Narrowing::Filter), ("--tag", Narrowing::Tag)] {
        let was_given = report.invocation.check.iter().any(|given| given == flag);
        if was_given && !report.narrowed_by.contains(&narrowing) {
            report.narrowed_by.push(narrowing);
        }
    }
}

/// Reads a report. Its verdicts are dropped: the runs are judged anew.
pub fn read(text: &str) -> Result<Results, Error> {
    if is_merged(text)? {
        return Err(Error::Malformed(
            "it merges several reports; give those of one subtype instead".into(),
        ));
    }
    let mut report: Report = serde_json::from_str(text)?;
    migrate(&mut report);
    if report.outcome == Outcome::Cancelled {
        report
            .conditions
            .faults
            .push("the check was cancelled".into());
    }
    if report.results.is_empty() && report.conditions.faults.is_empty() {
        return Err(Error::Empty);
    }
    let readings = report
        .results
        .into_iter()
        .filter_map(|finding| Some((finding.id.clone(), reading(finding)?)));
    Ok(Results {
        readings: readings.collect(),
        subtype: report.subtype.map(Ok),
        conditions: Some(report.conditions),
        unreadable: report.unreadable,
        ..Results::default()
    })
}

fn reading(finding: Finding) -> Option<Reading> {
    match (finding.series(), finding.verdict, finding.note) {
        (Some(_), Verdict::Skipped, _) if !finding.quarantined => None,
        (None, Verdict::Missing, _) => None,
        (Some(series), ..) => Some(checked(series)),
        (_, Verdict::Skipped, note) => Some(Reading::Skipped(note.unwrap_or_default())),
        _ if finding.narrowed => Some(Reading::Failed(
            "the report holds only narrowed runs of it, which fit no baseline".into(),
        )),
        (.., note) => Some(Reading::Failed(note.unwrap_or_else(|| {
            "the report holds no figure in base units for it".into()
        }))),
    }
}

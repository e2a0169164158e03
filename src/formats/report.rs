//! A saved JSON report, read back as the runs that it holds.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Error, Results, checked};
use crate::model::{Finding, Outcome, Reading, Report, Series, Verdict};

/// The fields that every version of the report has.
#[derive(Deserialize)]
struct Envelope {
    version: u32,
    #[serde(rename = "outcome")]
    _outcome: IgnoredAny,
}

/// Whether the text is a report.
pub fn is_one(text: &str) -> bool {
    text.contains("\"outcome\"") && serde_json::from_str::<Envelope>(text).is_ok()
}

/// Reads a report. Its verdicts are dropped: the runs are judged anew.
pub fn read(text: &str) -> Result<Results, Error> {
    let Envelope { version, .. } = serde_json::from_str(text)?;
    if version > Report::VERSION {
        return Err(Error::Malformed(format!(
            "it is a version {version} report; upgrade perf-gate to read it"
        )));
    }
    let mut report: Report = serde_json::from_str(text)?;
    report
        .conditions
        .faults
        .extend((report.outcome == Outcome::Cancelled).then(|| "the check was cancelled".into()));
    let readings =
        report.results.into_iter().filter_map(|finding| Some((finding.id.clone(), reading(finding)?)));
    Ok(Results {
        readings: readings.collect(),
        subtype: report.subtype,
        conditions: Some(report.conditions),
        unreadable: report.unreadable,
    })
}

fn reading(finding: Finding) -> Option<Reading> {
    let Finding { verdict, unit, better, value, method, bytes, note, mut figures, .. } = finding;
    if figures.is_empty() {
        figures.extend(value.map(crate::model::Figure::single));
    }
    match (verdict, unit, better) {
        (_, Some(unit), Some(better)) if !figures.is_empty() && unit == unit.base() => {
            Some(checked(Series { unit, better, method, bytes, figures }))
        }
        (Verdict::Missing, ..) => None,
        (Verdict::Skipped, ..) => Some(Reading::Skipped(note.unwrap_or_default())),
        _ => Some(Reading::Failed(
            note.unwrap_or_else(|| "the report holds no figure in base units for it".into()),
        )),
    }
}

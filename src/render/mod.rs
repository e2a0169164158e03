//! Reports as text. Renderers decide nothing and do no I/O.

pub mod rebaseline;
pub mod table;
pub mod terminal;
mod words;

use crate::model::Report;

/// The JSON report.
pub fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).expect("a report has only text keys") + "\n"
}

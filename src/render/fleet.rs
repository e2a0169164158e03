//! The output of `merge`, for a terminal and as JSON.

use serde::Serialize;

use super::table::{BAD, remark};
use super::terminal;
use super::words::summary;
use crate::model::{Better, Fleet, MetricId, Subtype, Unit, Verdict};

/// Each report, then the fleet's outcome.
pub fn render(fleet: &Fleet) -> String {
    let mut text: String = fleet
        .reports
        .iter()
        .map(|report| terminal::with_edits(report, &fleet.changes) + "\n")
        .collect();
    text.extend(
        fleet
            .problems
            .iter()
            .map(|problem| remark(BAD, "error", problem)),
    );
    text + &terminal::ending(
        fleet.outcome,
        &format!("in all, {}", summary(&fleet.reports)),
    )
}

/// The fleet, with all verdicts in one list beside the reports that hold their evidence.
pub fn json(fleet: &Fleet) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        fleet: &'a Fleet,
        results: Vec<Row<'a>>,
    }

    #[derive(Serialize)]
    struct Row<'a> {
        subtype: &'a Option<Subtype>,
        stage: &'a Option<String>,
        #[serde(flatten)]
        id: &'a MetricId,
        verdict: Verdict,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        blocks: bool,
        unit: &'a Option<Unit>,
        better: Option<Better>,
        value: Option<f64>,
        baseline: Option<f64>,
        baseline_subtype: &'a Option<Subtype>,
        change: Option<f64>,
        runs: usize,
    }

    let rows = fleet.reports.iter().flat_map(|report| {
        report.results.iter().map(|it| Row {
            subtype: &report.subtype,
            stage: &report.stage,
            id: &it.id,
            verdict: it.verdict,
            blocks: it.blocks,
            unit: &it.unit,
            better: it.better,
            value: it.value,
            baseline: it.baseline,
            baseline_subtype: &it.baseline_subtype,
            change: it.change,
            runs: it.runs,
        })
    });
    let mut results: Vec<_> = rows.collect();
    results.sort_by_key(|row| (row.verdict, !row.blocks));
    super::json(&Document { fleet, results })
}

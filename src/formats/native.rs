//! perf-gate's own result format: an array of records, or a record a line.

use serde::Deserialize;

use super::builder::{Data, Direction, Metric};
use super::definition::Definition;
use super::documents::Documents;
use super::marks::Marked;
use super::number::{Number, present};
use super::{Error, ResultsBuilder};
use crate::model::{Better, Reading};

pub const FORMAT: Definition = Definition {
    names: &["json"],
    help: "perf-gate's own results: a JSON array, or an object a line",
    weak_marks: &["benchmark", "samples", "value", "unit", "skipped", "failed"],
    has_shape,
    read_json: Some(read),
    ..Definition::BLANK
};

/// One result. Unknown keys are allowed, so that a harness can add its own. The aliases keep a
/// known key in another letter case from being ignored as unknown.
#[derive(Deserialize)]
struct Record {
    #[serde(default, alias = "Benchmark", alias = "BENCHMARK")]
    benchmark: String,
    #[serde(alias = "Metric", alias = "METRIC")]
    metric: Option<String>,
    #[serde(alias = "Unit", alias = "UNIT")]
    unit: Option<String>,
    #[serde(alias = "Better", alias = "BETTER")]
    better: Option<Better>,
    #[serde(alias = "Samples", alias = "SAMPLES")]
    samples: Option<Vec<Number>>,
    #[serde(
        default,
        deserialize_with = "present",
        alias = "Value",
        alias = "VALUE"
    )]
    value: Option<Number>,
    #[serde(alias = "Skipped", alias = "SKIPPED")]
    skipped: Option<String>,
    #[serde(alias = "Failed", alias = "FAILED")]
    failed: Option<String>,
}

/// Reads one record, or an array of them.
fn read(documents: &mut Documents, builder: &mut ResultsBuilder) -> Result<(), Error> {
    documents.take_each(|record| put(record, builder))
}

fn put(record: Record, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let Record {
        benchmark,
        metric,
        unit,
        better,
        samples,
        value,
        skipped,
        failed,
    } = record;
    let benchmark = &benchmark;
    let metric = metric.as_deref();
    let given = |reason: Option<String>| reason.filter(|reason| !reason.is_empty());
    if let Some(reading) = given(failed)
        .map(Reading::Failed)
        .or(given(skipped).map(Reading::Skipped))
    {
        return builder.mark(benchmark, metric, reading);
    }
    let name = metric.unwrap_or("time");
    let lack = || {
        Error::Malformed(format!(
            "`{}` needs `samples` or `value`",
            format!("{benchmark} {name}").trim()
        ))
    };
    let samples = Number::all(
        samples
            .or(value.map(|value| vec![value]))
            .ok_or_else(lack)?,
    );
    builder.put(
        benchmark,
        Metric::main(name, unit.as_deref())
            .direction(better.map_or(Direction::Known, Direction::Stated)),
        Data::Samples(&samples),
    )
}

/// Many programs write `failed` or `skipped`. Alone, those mark a record only if they give a reason.
fn has_shape(document: &Marked) -> bool {
    let has_any = |keys: &[&str]| keys.iter().any(|key| document.has(key));
    has_any(&["benchmark", "samples", "value", "unit"])
        || has_any(&["skipped", "failed"])
            && (document.text.starts_with('[') || document.read::<Record>().is_some())
}

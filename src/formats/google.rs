//! Google Benchmark's JSON.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::marks::Marked;
use super::number::of_value;
use super::{Error, ResultsBuilder};
use crate::model::Reading;

pub const FORMAT: Definition = Definition {
    names: &["google-benchmark", "gbench"],
    help: "Google Benchmark's JSON",
    marks: &[&["context", "benchmarks"]],
    in_each_record: Some("\"name\""),
    weak_marks: &["benchmarks"],
    has_shape,
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    pick_cases,
    ..Definition::BLANK
};

/// The numeric fields of a row that are not counters.
const BOOKKEEPING: [&str; 6] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
];

/// A whole file.
#[derive(Deserialize)]
struct File {
    benchmarks: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    run_name: Option<String>,
    run_type: Option<String>,
    aggregate_name: Option<String>,
    time_unit: Option<String>,
    #[serde(default)]
    error_occurred: bool,
    error_message: Option<String>,
    #[serde(default)]
    skipped: bool,
    skip_message: Option<String>,
    #[serde(flatten)]
    numbers: Map<String, Value>,
}

impl Row {
    /// For an aggregate row, returns the benchmark that it summarises and the statistic's name. In
    /// files from 2018, only the suffix of the row's name shows this.
    fn aggregate<'a>(&'a self, names: &HashSet<&str>) -> Option<(&'a str, &'a str)> {
        let by_name = self.name.rsplit_once('_');
        match self.run_type.as_deref() {
            Some("aggregate") => self
                .run_name
                .as_deref()
                .zip(self.aggregate_name.as_deref())
                .or(by_name),
            Some(_) => None,
            None => by_name.filter(|(run, how)| {
                matches!(*how, "BigO" | "RMS")
                    || ["mean", "stddev"]
                        .iter()
                        .all(|usual| names.contains(&*format!("{run}_{usual}")))
            }),
        }
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.numbers
            .get(key)
            .map(|value| of_value(value).unwrap_or(f64::NAN))
    }
}

#[derive(Default)]
struct Rows<'a> {
    repetitions: Vec<&'a Row>,
    aggregates: Vec<(&'a str, &'a Row)>,
}

/// Reads a file. Repetitions are the samples of one process run. Aggregates are used only when
/// there are no repetitions.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let names = file.benchmarks.iter().map(|row| &*row.name).collect();
    let mut benchmarks: IndexMap<&str, Rows> = IndexMap::new();
    for row in &file.benchmarks {
        match row.aggregate(&names) {
            Some((name, how @ ("median" | "mean" | "stddev"))) => benchmarks
                .entry(name)
                .or_default()
                .aggregates
                .push((how, row)),
            Some(_) => {}
            None => benchmarks
                .entry(&row.name)
                .or_default()
                .repetitions
                .push(row),
        }
    }
    for (name, rows) in &benchmarks {
        put(name, rows, builder)?;
    }
    Ok(())
}

/// Whether the rows of one name come from several registered benchmarks, and so are no repetitions.
fn has_namesakes(repetitions: &[&Row], aggregates: &[(&str, &Row)]) -> bool {
    let rows = || {
        repetitions
            .iter()
            .chain(aggregates.iter().map(|(_, row)| row))
    };
    let families: HashSet<u64> = rows()
        .filter_map(|row| row.number("family_index"))
        .map(f64::to_bits)
        .collect();
    // Versions before 1.5.4 do not number the families.
    let first_repetitions = repetitions
        .iter()
        .filter(|row| row.number("repetition_index") == Some(0.0));
    families.len() > 1 || families.is_empty() && first_repetitions.count() > 1
}

fn put(
    name: &str,
    Rows {
        repetitions,
        aggregates,
    }: &Rows,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    // Failed and skipped rows both carry a time of zero, which must not be read as a figure.
    if let Some(row) = repetitions.iter().find(|row| row.error_occurred) {
        return builder.mark(
            name,
            Some("time"),
            Reading::Failed(
                row.error_message
                    .clone()
                    .unwrap_or("it reported an error".into()),
            ),
        );
    } else if let Some(row) = repetitions.iter().find(|row| row.skipped) {
        return builder.mark(
            name,
            None,
            Reading::Skipped(row.skip_message.clone().unwrap_or_default()),
        );
    }
    if has_namesakes(repetitions, aggregates) {
        let cause = "it appears twice, as different benchmarks; give each its own name";
        return builder.mark(name, Some("time"), Reading::Failed(cause.into()));
    }
    let aggregate = |wanted| {
        aggregates
            .iter()
            .find(|(how, _)| *how == wanted)
            .map(|(_, row)| *row)
    };
    let Some(first) = repetitions
        .first()
        .copied()
        .or(aggregate("median"))
        .or(aggregate("mean"))
    else {
        return Ok(());
    };
    if first.number("real_time").is_none()
        || repetitions
            .iter()
            .any(|row| row.time_unit != first.time_unit)
    {
        return builder.mark(
            name,
            Some("time"),
            Reading::Failed("it has no `real_time`, or its rows differ in `time_unit`".into()),
        );
    }
    for (key, _) in first.numbers.iter().filter(|(key, value)| {
        !BOOKKEEPING.contains(&key.as_str()) && (*key == "real_time" || of_value(value).is_some())
    }) {
        if key != "real_time" && !builder.wants(key) {
            continue;
        }
        let time_unit = first.time_unit.as_deref();
        let metric = match key.as_str() {
            "real_time" => Metric::main("time", time_unit),
            "cpu_time" => Metric::extra(key, time_unit),
            "bytes_per_second" => Metric::extra(key, "B/s"),
            "items_per_second" => Metric::extra(key, "items/s"),
            _ => Metric::extra(key, None),
        };
        let of = |row: &Row| row.number(key).unwrap_or(f64::NAN);
        let samples: Vec<f64> = repetitions.iter().map(|row| of(row)).collect();
        let summary = Data::summary(
            of(first),
            aggregate("mean").map(of),
            aggregate("stddev").map(of),
            first.number("repetitions"),
        );
        builder.put(
            name,
            metric,
            if samples.is_empty() {
                summary
            } else {
                Data::Samples(&samples)
            },
        )?;
    }
    Ok(())
}

/// Many programs write `benchmarks`, so what that holds must fit too.
fn has_shape(document: &Marked) -> bool {
    let has_times = |file: serde_json::Value| {
        let rows = file["benchmarks"].as_array();
        rows.is_some_and(|rows| {
            rows.is_empty() || rows.iter().any(|row| row.get("real_time").is_some())
        })
    };
    // cargo-criterion's messages have a `reason`. A document that is cut short goes to the parser, whose error says so.
    document.has("benchmarks") && !document.has("reason") && document.read().is_none_or(has_times)
}

fn pick_cases(names: &[&str]) -> Result<Vec<String>, String> {
    let regex = super::cases::any_of(names, posix_escape);
    Ok(vec![format!("--benchmark_filter={regex}")])
}

/// In a POSIX extended regex, a backslash before any other character is an error.
fn posix_escape(name: &str) -> String {
    let mut escaped = String::new();
    for c in name.chars() {
        if r".[\()*+?{|^$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

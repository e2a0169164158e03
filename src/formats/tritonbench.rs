//! tritonbench: its printed table, its CSV, and the flat object of `--output-json`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::number::of_value;
use super::table::{Layout, Table, is_blank};
use super::{Error, ResultsBuilder};

pub const FORMAT: Definition = Definition {
    names: &["tritonbench"],
    help: "tritonbench's printed table, CSV or JSON",
    has_shape: |document| {
        document
            .text
            .trim_start_matches(['{', ' ', '\t', '\r', '\n'])
            .starts_with("\"tritonbench_")
    },
    read_json: Some(|documents, builder| read_object(&documents.take()?, builder)),
    is_table,
    read_tables: |tables, builder| tables.iter().try_for_each(|it| read_table(it, builder)),
    ..Definition::BLANK
};

/// The metrics whose units tritonbench fixes. These gate, and the others do only on request.
const UNITS: [(&str, &str); 7] = [
    ("latency", "ms"),
    ("walltime", "ms"),
    ("cuda_time", "ms"),
    ("compile_time", "ms"),
    ("tflops", "TFLOPS"),
    ("gbps", "GB/s"),
    ("gpu_peak_mem", "GB"),
];
/// The rows that close a table, and are no cases.
const CLOSING: [&str; 2] = ["average", "hashes"];

fn unit(metric: &str) -> Option<&'static str> {
    UNITS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(metric))
        .map(|it| it.1)
}

/// Its columns are `provider-metric`, after one for the input.
fn is_table(table: &Table) -> bool {
    let has_metric = table
        .header
        .iter()
        .skip(1)
        .any(|it| it.rsplit_once('-').is_some_and(|it| unit(it.1).is_some()));
    let has_average = table.rows.iter().any(|row| &row[0] == CLOSING[0]);
    let has_own_layout = [Layout::Aligned, Layout::Delimited(b';')].contains(&table.layout)
        && table.title.is_empty();
    has_metric && (has_average || has_own_layout)
}

fn read_table(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for row in table.rows.iter().filter(|row| !CLOSING.contains(&&row[0])) {
        for (title, cell) in table.header.iter().zip(row).skip(1) {
            let (provider, metric) = title.rsplit_once('-').unwrap_or(("", title));
            let value = match table.quantity(cell) {
                Some((number, _)) => Ok(number),
                None if is_blank(cell) => Ok(f64::NAN),
                None => Err(cell),
            };
            put(
                &format!("{provider}/x={}", table.spelling(&row[0])),
                metric,
                value,
                builder,
            )?;
        }
    }
    Ok(())
}

fn read_object(object: &Map<String, Value>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^tritonbench_([^\[]+)\[x_(.*)-([^-\]]*)\]_(.*)$").expect("a valid regex")
    });
    for (key, value) in object.iter().filter(|(key, _)| !key.ends_with("-avg")) {
        let Some((_, [operator, input, provider, metric])) =
            KEY.captures(key).map(|it| it.extract())
        else {
            builder.warn(format!(
                "`{key}` names no input and provider, and is left out"
            ));
            continue;
        };
        let figure = match (of_value(value), value) {
            (None, Value::String(text)) => Err(text.as_str()),
            (number, _) => Ok(number.unwrap_or(f64::NAN)),
        };
        if !CLOSING.contains(&input) {
            put(
                &format!("{operator}/{provider}/x={input}"),
                metric,
                figure,
                builder,
            )?;
        }
    }
    Ok(())
}

/// `value` is a figure, or the text in its place. Under a metric that gates, that is the provider's error.
fn put(
    name: &str,
    metric: &str,
    value: Result<f64, &str>,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let name = name.trim_start_matches('/');
    match (value, unit(metric)) {
        (Ok(value), Some(unit)) => builder.put(
            name,
            Metric::main(&metric.to_lowercase(), unit),
            Data::Value(value),
        ),
        (Err(error), Some(_)) => builder.fail(name, error.into()),
        (Ok(value), None) if !value.is_nan() => {
            if metric != "speedup"
                && !builder.reader.gates(metric, false)
                && builder.reader.gates(metric, true)
            {
                builder.warn(format!("`{metric}` has no known unit, and does not gate; give it a [[benchmark.metric]], or `exclude` it"));
            }
            builder.put(name, Metric::extra(metric, None), Data::Value(value))
        }
        (_, None) => Ok(()),
    }
}

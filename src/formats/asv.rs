//! A result file of airspeed velocity (asv), in version 2 of its layout.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::builder::{Data, Metric, within_limit};
use super::definition::Definition;
use super::number::of_value;
use super::{Error, ResultsBuilder};
use crate::model::Reading;

pub const FORMAT: Definition = Definition {
    names: &["asv"],
    help: "A result file of airspeed velocity",
    marks: &[&["result_columns"], &["commit_hash", "env_name"]],
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    ..Definition::BLANK
};

#[derive(Deserialize)]
struct File {
    /// What each item of a benchmark's list is. Items at the end may be left out.
    result_columns: Vec<String>,
    results: IndexMap<String, Vec<Value>>,
}

fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for (name, items) in &file.results {
        let column = |title: &str| {
            let at = file.result_columns.iter().position(|it| it == title);
            at.and_then(|at| items.get(at)).unwrap_or(&Value::Null)
        };
        let Some(results) = column("result").as_array() else {
            builder.fail(name, "it failed".into())?;
            continue;
        };
        let cases = cases(name, column("params"))?;
        if cases.len() != results.len() {
            return Err(Error::Malformed(format!(
                "`{name}` has {} results for {} combinations of its parameters",
                results.len(),
                cases.len()
            )));
        }
        for (at, (case, result)) in cases.iter().zip(results).enumerate() {
            match of_value(result) {
                None => builder.fail(case, "it failed".into())?,
                Some(value) if value.is_nan() => {
                    builder.mark(case, None, Reading::Skipped("asv skipped it".into()))?
                }
                Some(value) => {
                    let samples = Vec::from_iter(
                        column("samples")[at]
                            .as_array()
                            .into_iter()
                            .flatten()
                            .filter_map(of_value),
                    );
                    let data =
                        Data::summary(value, None, None, of_value(&column("stats_repeat")[at]));
                    builder.put(case, metric(name), data.spread_like(&samples))?;
                }
            }
        }
    }
    Ok(())
}

/// The start of a benchmark's function says what it measures. A tracked value's unit is not in this file.
fn metric(benchmark: &str) -> Metric<'static> {
    let function = benchmark
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    if function.starts_with("time") {
        Metric::main("time", "s")
    } else if function.starts_with("peakmem") {
        Metric::main("peak_memory", "B")
    } else if function.starts_with("mem") {
        Metric::main("memory", "B")
    } else {
        Metric::main("value", None)
    }
}

/// A name for each combination of the parameters, of which the last changes fastest.
fn cases(name: &str, parameters: &Value) -> Result<Vec<String>, Error> {
    let mut all = vec![Vec::new()];
    for values in parameters.as_array().into_iter().flatten() {
        let values = values.as_array().map_or(&[][..], Vec::as_slice);
        within_limit(all.len().saturating_mul(values.len()))?;
        let written = |value: &Value| {
            value
                .as_str()
                .map_or(value.to_string(), |it| it.trim_matches('\'').into())
        };
        all = all
            .iter()
            .flat_map(|start| {
                values
                    .iter()
                    .map(|it| [&start[..], &[written(it)]].concat())
            })
            .collect();
    }
    let case = |values: Vec<String>| {
        if values.is_empty() {
            name.into()
        } else {
            format!("{name}/{}", values.join(","))
        }
    };
    Ok(all.into_iter().map(case).collect())
}

//! Records for PyTorch's benchmark database, in version 3 of its schema.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::builder::{Data, Metric, with_parameters};
use super::definition::Definition;
use super::marks::Marked;
use super::number::Number;
use super::titles::Title;
use super::{Error, ResultsBuilder};
use crate::model::Reading;
use crate::model::case_name::{is_circumstance, without_folders};

pub const FORMAT: Definition = Definition {
    names: &["pytorch"],
    help: "Records for PyTorch's benchmark database",
    weak_marks: &["benchmark", "metric"],
    has_shape,
    read_json: Some(|documents, builder| documents.take_each(|it| read(it, builder))),
    ..Definition::BLANK
};

#[derive(Deserialize)]
struct Record {
    benchmark: Suite,
    #[serde(default)]
    model: Model,
    metric: Figures,
    inputs: Option<BTreeMap<String, Input>>,
}

#[derive(Deserialize)]
struct Input {
    dtype: Option<String>,
    #[serde(default)]
    extra_info: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Suite {
    name: String,
    mode: Option<String>,
    dtype: Option<String>,
    #[serde(default)]
    extra_info: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
struct Model {
    name: String,
    backend: Option<String>,
}

#[derive(Deserialize)]
struct Figures {
    name: String,
    unit: Option<String>,
    benchmark_values: Option<Vec<Number>>,
}

/// perf-gate's own records have these keys too, but as text.
fn has_shape(document: &Marked) -> bool {
    let is_record = |it: &Value| it["benchmark"].is_object() && it["metric"].is_object();
    let first = document
        .text
        .trim_start_matches(['[', ' ', '\n', '\r', '\t']);
    let first = || {
        serde_json::Deserializer::from_str(first)
            .into_iter::<Value>()
            .next()?
            .ok()
    };
    document.has("benchmark") && document.has("metric") && first().is_some_and(|it| is_record(&it))
}

fn read(
    Record {
        benchmark,
        model,
        metric,
        inputs,
    }: Record,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let settings = [
        ("mode", benchmark.mode),
        ("dtype", benchmark.dtype),
        ("backend", model.backend),
    ];
    let mut parameters = Vec::from_iter(
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    for (key, value) in &benchmark.extra_info {
        let is_asked_for = !is_circumstance(key)
            && !["description", "arch", "device_type"].contains(&key.as_str());
        match value {
            Value::String(text) if is_asked_for => {
                parameters.push((key, without_folders(text).into()))
            }
            Value::Number(_) | Value::Bool(_) if is_asked_for => {
                parameters.push((key, value.to_string()))
            }
            _ => {}
        }
    }
    for (name, input) in inputs.iter().flatten() {
        let others = input
            .extra_info
            .values()
            .map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
        parameters.push((
            name,
            Vec::from_iter(input.dtype.clone().into_iter().chain(others)).join(" "),
        ));
    }
    parameters.retain(|(_, value)| !value.is_empty());
    let stem = format!("{}/{}", benchmark.name, without_folders(&model.name));
    let name = with_parameters(stem.trim_end_matches('/'), parameters);
    let Some(values) = metric.benchmark_values else {
        return builder.mark(
            &name,
            Some(&metric.name),
            Reading::Skipped("it has no figures".into()),
        );
    };
    // Most records have their unit only in the metric's name, if anywhere.
    let title = Title::of(&metric.name);
    let counted = metric
        .name
        .ends_with("instruction_count")
        .then(|| "instructions".to_owned());
    let is_count = counted.is_some();
    let gates = !title.is_derived();
    let unit = metric.unit.or(title.unit).or(title.likely_unit).or(counted);
    let described = Metric::main(&metric.name, unit.as_deref()).gating(gates);
    if !gates {
        builder.note_derived(&metric.name);
    }
    builder.put(
        &name,
        if is_count {
            described.lower_is_better()
        } else {
            described
        },
        Data::Samples(&Number::all(values)),
    )
}

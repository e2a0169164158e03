//! hyperfine's JSON, in the layouts of 1.x and 2.0.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::builder::{Data, Direction, Metric};
use super::definition::Definition;
use super::marks::Marked;
use super::number::{Number, of_value};
use super::{Error, ResultsBuilder};
use crate::model::{Better, Reading};

pub const FORMAT: Definition = Definition {
    names: &["hyperfine"],
    help: "hyperfine's --export-json",
    in_each_record: Some("\"command\""),
    weak_marks: &["results"],
    has_shape,
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    ..Definition::BLANK
};

/// A whole file.
#[derive(Deserialize)]
struct File {
    results: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    command: String,
    name: Option<String>,
    /// In 2.0, this holds each run's exit code and metrics.
    #[serde(default)]
    measurements: Vec<Map<String, Value>>,
    /// This and the fields below are from 1.x. A run that a signal ended has a null code.
    #[serde(default)]
    exit_codes: Vec<Value>,
    times: Option<Vec<Number>>,
    median: Option<Number>,
    mean: Option<Number>,
    user: Option<Number>,
    system: Option<Number>,
    memory_usage_byte: Option<Vec<Number>>,
}

/// Reads a file. Wall time gates by default. Under `--ignore-failure`, hyperfine times a failed run
/// like any other, so the exit codes are checked here.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for benchmark in file.results {
        let name = benchmark
            .name
            .clone()
            .unwrap_or_else(|| benchmark.command.clone());
        let codes = benchmark
            .measurements
            .iter()
            .filter_map(|run| run.get("exit_code"));
        match codes
            .chain(&benchmark.exit_codes)
            .find(|code| of_value(code) != Some(0.0))
        {
            Some(code) => builder.mark(
                &name,
                Some("time"),
                Reading::Failed(format!("one of its runs ended with exit code {code}")),
            )?,
            None if benchmark.measurements.is_empty() => first_layout(&name, benchmark, builder)?,
            None => second_layout(&name, &benchmark.measurements, builder)?,
        }
    }
    Ok(())
}

fn first_layout(name: &str, it: Benchmark, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let one = |number: Option<Number>| number.map(|number| vec![number]);
    for (metric, samples) in [
        (
            Metric::main("time", "s"),
            Some(
                it.times
                    .or(one(it.median))
                    .or(one(it.mean))
                    .unwrap_or_default(),
            ),
        ),
        (Metric::extra("time_user", "s"), one(it.user)),
        (Metric::extra("time_system", "s"), one(it.system)),
        (
            Metric::extra("memory_peak_resident", "B"),
            it.memory_usage_byte,
        ),
    ] {
        if let Some(samples) = samples {
            builder.put(name, metric, Data::Samples(&Number::all(samples)))?;
        }
    }
    Ok(())
}

fn second_layout(
    name: &str,
    runs: &[Map<String, Value>],
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    for (key, first) in runs[0].iter().filter(|(_, value)| value.is_object()) {
        let unit = first["unit"].as_str();
        let metric = match key.as_str() {
            "time_wall_clock" => Metric::main("time", unit),
            // The other metrics, such as cycles, instructions and misses, are better when lower.
            _ => Metric::extra(key, unit.unwrap_or("count"))
                .direction(Direction::Stated(Better::Lower)),
        };
        let samples: Vec<f64> = runs
            .iter()
            .map(|run| {
                run.get(key)
                    .and_then(|it| of_value(&it["value"]))
                    .unwrap_or(f64::NAN)
            })
            .collect();
        builder.put(name, metric, Data::Samples(&samples))?;
    }
    Ok(())
}

/// Many programs write `results`, so what that holds must fit too.
fn has_shape(document: &Marked) -> bool {
    let has_commands = |file: serde_json::Value| {
        let results = file["results"].as_array();
        results.is_some_and(|all| all.iter().all(|it| it.get("command").is_some()))
    };
    // A document that is cut short goes to the parser, whose error says so.
    document.has("results") && document.read().is_none_or(has_commands)
}

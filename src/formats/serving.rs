//! The saved results of vLLM's and SGLang's serving benchmarks, which descend from one script.
//!
//! A run is one flat object. Appended runs are one a line.

use serde_json::{Map, Value};

use super::builder::{Data, Metric, with_parameters};
use super::number::of_value;
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;

/// The error message for the printed table, which cannot be used as a result.
pub const NOT_SAVED: &str = "this printed table does not say what was run; give vLLM \
    `--save-result --result-filename {output}`, or SGLang `--output-file {output}`";

/// The settings that distinguish configurations, each with the default that is left out of names.
const SETTINGS: [(&str, Option<f64>); 4] = [
    ("request_rate", None),
    ("max_concurrency", None),
    ("num_prompts", None),
    ("burstiness", Some(1.0)),
];

/// One run.
pub type Run = Map<String, Value>;

/// Reads one run. Runs of the same configuration count as repeats.
pub fn read(run: &Run, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let number = |key: &str| run.get(key).and_then(of_value);
    let setting = |(key, usual): &(&'static str, _)| {
        number(key)
            .filter(|value| Some(*value) != *usual)
            .map(|value| (*key, value.to_string()))
    };
    let name = with_parameters(
        model(run, builder)?,
        SETTINGS.iter().filter_map(setting).collect(),
    );

    // A server that drops requests answers the rest sooner, so any lost request fails the run.
    let completed = number("completed").unwrap_or(0.0);
    let lost = lost_requests(run, completed);
    if lost > 0.0 || completed == 0.0 {
        return builder.fail(
            &name,
            format!("{lost} of its requests failed, and {completed} completed"),
        );
    }

    let workload = workload(run);
    // An embedding model generates no tokens. SGLang then writes zeros for all that is about them.
    let generates =
        run.contains_key("output_throughput") && number("total_output_tokens") != Some(0.0);
    let rate = if generates {
        "output_throughput"
    } else {
        "request_throughput"
    };
    for (key, value) in run.iter().filter(|(key, _)| !key.starts_with("std_")) {
        let (metric, unit) = match key.trim_end_matches(':') {
            "duration" => ("duration", "s"),
            rate @ ("request_throughput" | "request_goodput") => (rate, "requests/s"),
            rate @ "input_sequence_throughput" => (rate, "sequences/s"),
            rate if rate.ends_with("_throughput") => (rate, "tokens/s"),
            time if time.ends_with("_ms") => (time.trim_end_matches("_ms"), "ms"),
            _ => continue,
        };
        let gates = metric == rate || metric.starts_with("median_");
        let value = match of_value(value) {
            Some(value) => value,
            None if gates => f64::NAN,
            None => continue,
        };
        // With one token a request, there is no time between tokens.
        let is_between_tokens = metric.ends_with("_tpot") || metric.ends_with("_itl");
        if value == 0.0 && (is_between_tokens || !generates && metric.ends_with("_ttft")) {
            continue;
        }
        let beside = |how: &str| number(&format!("{how}_{}", key.strip_prefix("median_")?));
        let data = Data::summary(value, beside("mean"), beside("std"), Some(completed));
        let metric = Metric::main(metric, unit).gating(gates).repeating(true);
        builder.put(&name, metric.workload(&workload), data)?;
    }
    Ok(())
}

/// The model that vLLM names. Older results of its offline benchmarks, and SGLang's, name none here.
pub fn model<'a>(run: &'a Run, builder: &mut ResultsBuilder) -> Result<&'a str, Error> {
    builder.model_name(
        run.get("model_id")
            .and_then(Value::as_str)
            .unwrap_or_default(),
    )
}

/// A dataset may yield fewer prompts than were asked for, so the file's own count of failures comes first.
fn lost_requests(run: &Run, completed: f64) -> f64 {
    if let Some(failed) = run.get("failed").and_then(of_value) {
        return failed;
    }
    // A detailed result has a text for each request, which is empty if that succeeded.
    if let Some(errors) = run.get("errors").and_then(Value::as_array)
        && !errors.is_empty()
    {
        return (errors.len() as f64 - completed).max(0.0);
    }
    let asked_for = run.get("num_prompts").and_then(of_value);
    asked_for.map_or(0.0, |count| (count - completed).max(0.0))
}

fn workload(run: &Run) -> Option<WorkloadFacts> {
    let written = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let own = |key: &str| run.get(key).and_then(written);
    let of_server = |key: &str| written(run.get("server_info")?.get(key)?);
    // The folder of a local model differs between runners, and between the two sides.
    let model = of_server("model_path")
        .and_then(|path| Some(path.trim_end_matches('/').rsplit('/').next()?.to_string()));
    WorkloadFacts::of([
        ("model", model),
        ("dataset", own("dataset_name")),
        ("requests", own("completed")),
        ("input_tokens", own("total_input_tokens")),
        ("output_tokens", own("total_output_tokens")),
        ("ramp_up", own("ramp_up_strategy")),
        ("ramp_up_from", own("ramp_up_start_rps")),
        ("ramp_up_to", own("ramp_up_end_rps")),
        ("tp", of_server("tp_size")),
        ("pp", of_server("pp_size")),
        ("dp", of_server("dp_size")),
        ("ep", of_server("ep_size")),
    ])
}

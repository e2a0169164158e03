//! The saved result of vLLM's serving benchmark: one flat object, or one a line where runs were appended.

use serde_json::{Map, Value};

use super::builder::{Data, Metric, with_parameters};
use super::documents::Documents;
use super::number::of_value;
use super::{Error, ResultsBuilder};

/// The error message for vLLM's printed table, which cannot be used as a result.
pub const NOT_SAVED: &str = "vLLM's printed table does not say what was run; give it `--save-result --result-filename {output}`";

/// The settings that distinguish configurations, each with the default that is left out of names.
const SETTINGS: [(&str, Option<f64>); 4] = [
    ("request_rate", None),
    ("max_concurrency", None),
    ("num_prompts", None),
    ("burstiness", Some(1.0)),
];
const GATED: [&str; 3] = ["output_throughput", "median_ttft", "median_tpot"];
/// The relative difference in input tokens that two runs of one dataset may have. A larger one
/// means that their prompt lengths were set differently.
const SAME_PROMPTS: f64 = 0.1;

/// Reads one run, or an array of runs. Runs of the same configuration count as repeats.
pub fn read(documents: &mut Documents, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let runs: Vec<Map<String, Value>> = if documents.is_array() {
        documents.take()?
    } else {
        vec![documents.take()?]
    };
    for run in &runs {
        put(run, builder)?;
    }
    Ok(())
}

fn put(run: &Map<String, Value>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let number = |key: &str| run.get(key).and_then(of_value);
    let setting = |(key, usual): &(&'static str, _)| {
        number(key)
            .filter(|value| Some(*value) != *usual)
            .map(|value| (*key, value.to_string()))
    };
    let model = run
        .get("model_id")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let name = with_parameters(model, SETTINGS.iter().filter_map(setting).collect());

    // A server that drops requests answers the rest sooner, so any lost request fails the run.
    let completed = number("completed").unwrap_or(0.0);
    let lost = number("failed")
        .unwrap_or(0.0)
        .max(number("num_prompts").unwrap_or(0.0) - completed);
    if lost > 0.0 || completed == 0.0 {
        return builder.fail(
            &name,
            format!("{lost} of its requests failed, and {completed} completed"),
        );
    }
    if let Some(tokens) = number("total_input_tokens") {
        let first_tokens = *builder.memo.entry(name.clone()).or_insert(tokens);
        if (tokens / first_tokens - 1.0).abs() > SAME_PROMPTS {
            return builder.fail(
            &name,
            "its appended runs had prompts of different lengths; save each length to a file of its own"
                .into(),
        );
        }
    }

    for (key, value) in run.iter().filter(|(key, _)| !key.starts_with("std_")) {
        let (metric, unit) = match key.trim_end_matches(':') {
            "duration" => ("duration", "s"),
            rate @ ("request_throughput" | "request_goodput") => (rate, "requests/s"),
            rate if rate.ends_with("_throughput") => (rate, "tokens/s"),
            time if time.ends_with("_ms") => (time.trim_end_matches("_ms"), "ms"),
            _ => continue,
        };
        let gates = GATED.contains(&metric);
        let value = match of_value(value) {
            Some(value) => value,
            None if gates => f64::NAN,
            None => continue,
        };
        // With one token a request, there is no time between tokens.
        if value == 0.0 && (metric.ends_with("_tpot") || metric.ends_with("_itl")) {
            continue;
        }
        let beside = |how: &str| number(&format!("{how}_{}", key.strip_prefix("median_")?));
        let data = Data::summary(value, beside("mean"), beside("std"), Some(completed));
        builder.put(
            &name,
            Metric::main(metric, unit).gating(gates).repeating(true),
            data,
        )?;
    }
    Ok(())
}

//! trtllm-bench: its log, whose labels change between versions, and its `--report_json`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builder::{Data, Metric, snake_case};
use super::number::{of_value, on_line};
use super::{Error, ResultsBuilder};

/// Each metric's name, whether it gates, and the labels and keys that it has gone by.
const KNOWN: [(&str, bool, &[&str]); 9] = [
    (
        "token_throughput",
        true,
        &["total_output_throughput", "system_output_throughput"],
    ),
    (
        "ttft",
        true,
        &["average_time_to_first_token_ttft", "avg_ttft"],
    ),
    (
        "tpot",
        true,
        &["average_time_per_output_token_tpot", "avg_tpot"],
    ),
    ("request_throughput", false, &[]),
    (
        "total_token_throughput",
        false,
        &["system_total_throughput"],
    ),
    (
        "request_latency",
        false,
        &["average_request_latency", "avg_request_latency"],
    ),
    (
        "user_throughput",
        false,
        &[
            "per_user_output_throughput_w_ctx",
            "per_user_output_throughput",
            "output_throughput_per_user",
        ],
    ),
    (
        "gpu_throughput",
        false,
        &["per_gpu_output_throughput", "output_throughput_per_gpu"],
    ),
    (
        "user_speed",
        false,
        &["per_user_output_speed", "token_output_speed"],
    ),
];

static OVERVIEW: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?im)= PERFORMANCE OVERVIEW\s*$").expect("a valid regex"));

/// Whether a text is a trtllm-bench log.
pub fn is_log(text: &str) -> bool {
    OVERVIEW.is_match(text)
}

fn put(
    model: &str,
    label: &str,
    unit: &str,
    value: f64,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let label = snake_case(label);
    let known = KNOWN
        .iter()
        .find(|(name, _, others)| *name == label || others.contains(&&*label));
    let (name, gates) = known.map_or((&*label, false), |(name, gates, _)| (name, *gates));
    builder.put(
        model,
        Metric::main(name, unit).gating(gates),
        Data::Value(value),
    )
}

/// Reads the lines `Label (unit): value` of the overview.
pub fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\w[^:]*?)\s*\(([^()]+)\)\s*:\s*(\S+)$").expect("a valid regex")
    });
    let mut model = "";
    let mut within = false;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if let Some(name) = line.strip_prefix("Model:") {
            model = name.trim();
        } else if line.starts_with("= ") || OVERVIEW.is_match(line) {
            within = OVERVIEW.is_match(line);
        } else if within && let Some(found) = FIGURE.captures(line) {
            let (_, [label, unit, value]) = found.extract();
            let unit = if unit.starts_with("tps") {
                "tokens/s"
            } else {
                unit
            };
            // The overview of old versions also describes the requests.
            if unit != "tokens" {
                put(model, label, unit, on_line(index, value)?, builder)?;
            }
        }
    }
    Ok(())
}

/// A whole report.
#[derive(Deserialize)]
pub struct File {
    #[serde(default)]
    engine: Value,
    performance: Map<String, Value>,
    streaming_metrics: Option<Map<String, Value>>,
}

/// Reads the keys that end in a unit.
pub fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let model = file.engine["model"].as_str().unwrap_or_default();
    for (key, value) in file
        .performance
        .iter()
        .chain(file.streaming_metrics.iter().flatten())
        .filter(|(_, value)| !value.is_object())
    {
        let units = [
            ("_ms", "ms"),
            ("_tok_s", "tokens/s"),
            ("_req_s", "requests/s"),
        ];
        if let Some((label, unit)) = units
            .iter()
            .find_map(|(ending, unit)| Some((key.strip_suffix(ending)?, unit)))
        {
            put(
                model,
                label,
                unit,
                of_value(value).unwrap_or(f64::NAN),
                builder,
            )?;
        }
    }
    Ok(())
}

//! trtllm-bench: its log, whose labels change between versions, and its `--report_json`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::builder::{Data, Metric, snake_case, within_limit};
use super::definition::Definition;
use super::number::{of_value, on_line};
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;
use crate::model::text::round_to;

pub const FORMAT: Definition = Definition {
    names: &["trtllm-bench"],
    help: "trtllm-bench's log or --report_json",
    marks: &[&["world_info", "performance"]],
    in_each_record: Some("\":"),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    is_log,
    read_log,
    ..Definition::BLANK
};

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
fn is_log(text: &str) -> bool {
    OVERVIEW.is_match(text)
}

/// The facts of a workload: each one's name, its label in the log, and its key in the JSON.
const FACTS: [(&str, &str, &str); 6] = [
    ("requests", "Number of requests", "num_requests"),
    (
        "mean_input_tokens",
        "Average Input Length (tokens)",
        "avg_input_length",
    ),
    (
        "mean_output_tokens",
        "Average Output Length (tokens)",
        "avg_output_length",
    ),
    ("tp", "TP Size", "tp_size"),
    ("pp", "PP Size", "pp_size"),
    ("ep", "EP Size", "ep_size"),
];

/// One run of the benchmark.
#[derive(Default)]
struct Run<'a> {
    model: &'a str,
    /// The value of each of [`FACTS`].
    facts: [Option<f64>; 6],
    /// Each figure's label, unit and value.
    figures: Vec<(&'a str, &'a str, f64)>,
}

impl Run<'_> {
    fn put(self, builder: &mut ResultsBuilder) -> Result<(), Error> {
        let facts = FACTS.iter().zip(self.facts);
        let workload = WorkloadFacts::of(
            facts.map(|((name, ..), value)| (*name, value.map(|it| round_to(it, 7).to_string()))),
        );
        for (label, unit, value) in self.figures {
            let label = snake_case(label);
            let known = KNOWN
                .iter()
                .find(|(name, _, others)| *name == label || others.contains(&&*label));
            let (name, gates) = known.map_or((&*label, false), |(name, gates, _)| (name, *gates));
            let metric = Metric::main(name, unit).gating(gates).workload(&workload);
            builder.put(self.model, metric, Data::Value(value))?;
        }
        Ok(())
    }
}

/// Reads the lines `Label (unit): value` of the overview.
fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\w[^:]*?)\s*\(([^()]+)\)\s*:\s*(\S+)$").expect("a valid regex")
    });
    let mut run = Run::default();
    let mut within = false;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let (label, value) = line.split_once(':').unwrap_or_default();
        if label == "Model" {
            std::mem::take(&mut run).put(builder)?;
            run.model = value.trim();
        } else if line.starts_with("= ") || OVERVIEW.is_match(line) {
            within = OVERVIEW.is_match(line);
        } else if let Some(at) = FACTS
            .iter()
            .position(|fact| fact.1.eq_ignore_ascii_case(label))
        {
            run.facts[at] = value.trim().parse().ok();
        } else if within && let Some(found) = FIGURE.captures(line) {
            let (_, [label, unit, value]) = found.extract();
            // Versions spell these `tps/gpu` and `tokens/sec/gpu`, and the label already says per what.
            let is_token_rate = unit.starts_with("tps") || unit.starts_with("tokens/sec");
            let unit = if is_token_rate { "tokens/s" } else { unit };
            if unit != "tokens" {
                run.figures.push((label, unit, on_line(index, value)?));
                within_limit(run.figures.len())?;
            }
        }
    }
    run.put(builder)
}

/// A whole report.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    engine: Value,
    #[serde(default)]
    world_info: Value,
    #[serde(default)]
    request_info: Value,
    performance: Map<String, Value>,
    streaming_metrics: Option<Map<String, Value>>,
}

/// Reads the keys that end in a unit.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    const UNITS: [(&str, &str); 3] = [
        ("_ms", "ms"),
        ("_tok_s", "tokens/s"),
        ("_req_s", "requests/s"),
    ];
    let mut run = Run {
        model: file.engine["model"].as_str().unwrap_or_default(),
        facts: FACTS
            .map(|(.., key)| of_value(&file.request_info[key]).or(of_value(&file.world_info[key]))),
        figures: Vec::new(),
    };
    for (key, value) in file
        .performance
        .iter()
        .chain(file.streaming_metrics.iter().flatten())
    {
        for (ending, unit) in UNITS {
            if let Some(label) = key.strip_suffix(ending)
                && !value.is_object()
            {
                run.figures
                    .push((label, unit, of_value(value).unwrap_or(f64::NAN)));
            }
        }
    }
    run.put(builder)
}

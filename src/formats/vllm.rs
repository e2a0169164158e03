//! The JSON of `vllm bench`: `serve`, and the offline `throughput` and `latency`.

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::documents::Documents;
use super::number::of_value;
use super::serving::{self, Run, model};
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;

pub const FORMAT: Definition = Definition {
    names: &["vllm"],
    help: "The JSON of `vllm bench` serve, throughput or latency",
    marks: &[
        &["completed", "request_throughput"],
        &["total_num_tokens", "tokens_per_second"],
        &["avg_latency", "latencies"],
    ],
    read_json: Some(read),
    ..Definition::BLANK
};

pub const SGLANG: Definition = Definition {
    names: &["sglang"],
    help: "The output file of SGLang's serving benchmark",
    marks: &[
        &["dataset_name", "server_info"],
        &["dataset_name", "random_input_len"],
    ],
    read_json: Some(read),
    ..Definition::BLANK
};

/// Reads one run, or an array of runs. SGLang's results have the layout of `serve`.
fn read(documents: &mut Documents, builder: &mut ResultsBuilder) -> Result<(), Error> {
    documents.take_each(|run: Run| {
        if run.contains_key("completed") {
            serving::read(&run, builder)
        } else if run.contains_key("avg_latency") {
            latency(&run, builder)
        } else if run.contains_key("tokens_per_second") {
            throughput(&run, builder)
        } else {
            Err(Error::Malformed(
                "it has none of `completed`, `tokens_per_second` and `avg_latency`".into(),
            ))
        }
    })
}

/// The rate counts the tokens of the prompts too.
fn throughput(run: &Run, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let number = |key: &str| run.get(key).and_then(of_value);
    let workload = WorkloadFacts::of([
        ("requests", number("num_requests").map(|it| it.to_string())),
        (
            "total_tokens",
            number("total_num_tokens").map(|it| it.to_string()),
        ),
    ]);
    for (key, unit, gates) in [
        ("tokens_per_second", "tokens/s", true),
        ("requests_per_second", "requests/s", false),
        ("elapsed_time", "s", false),
    ] {
        let metric = Metric::main(key, unit).gating(gates).repeating(true);
        let value = Data::Value(number(key).unwrap_or(f64::NAN));
        let name = model(run, builder)?;
        builder.put(name, metric.workload(&workload), value)?;
    }
    Ok(())
}

/// Each sample is the time of one whole batch, in seconds.
fn latency(run: &Run, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let latencies = run.get("latencies").and_then(|it| it.as_array());
    let samples: Vec<f64> = latencies
        .into_iter()
        .flatten()
        .map(|sample| of_value(sample).unwrap_or(f64::NAN))
        .collect();
    let metric = Metric::main("latency", "s").repeating(true);
    let name = model(run, builder)?;
    builder.put(name, metric, Data::Samples(&samples))
}

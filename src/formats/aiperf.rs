//! The summary of AIPerf or of GenAI-Perf, its forerunner, as JSON or CSV. A file is one run, and names no benchmark.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value};

use super::builder::{Data, Metric, snake_case};
use super::definition::Definition;
use super::number::of_value;
use super::table::{Table, is_blank};
use super::{Error, ResultsBuilder};
use crate::model::text::round_to;
use crate::model::{Unit, WorkloadFacts};

pub const FORMAT: Definition = Definition {
    names: &["aiperf", "genai-perf"],
    help: "AIPerf's or GenAI-Perf's summary, as JSON or CSV",
    marks: &[
        &["aiperf_version"],
        &["request_throughput", "request_latency", "request_count"],
        &["request_throughput", "request_latency", "input_config"],
    ],
    in_each_record: Some("\"avg\""),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    is_log: is_csv,
    read_log: read_csv,
    ..Definition::BLANK
};

/// The statistics of one metric. One that covers the whole run has only a mean.
struct Row {
    unit: String,
    mean: f64,
    median: Option<f64>,
    sd: Option<f64>,
    p99: Option<f64>,
}

/// The metrics by their names, which the CSV's titles and the JSON's keys share.
type Rows = IndexMap<String, Row>;

/// Reads the JSON.
fn read(file: Map<String, Value>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let flag = |key: &str| file.get(key).and_then(Value::as_bool);
    if flag("was_cancelled") == Some(true) || flag("is_complete") == Some(false) {
        return builder.fail("", "the run was cancelled, or did not complete".into());
    }
    let mut rows = Rows::new();
    for (name, value) in &file {
        if let Some(mean) = value.get("avg") {
            let unit = value["unit"].as_str().unwrap_or_default();
            let row = Row {
                unit: unit.into(),
                mean: of_value(mean).unwrap_or(f64::NAN),
                median: value.get("p50").and_then(of_value),
                sd: of_value(&value["std"]),
                p99: of_value(&value["p99"]),
            };
            rows.insert(name.clone(), row);
        }
    }
    put(
        &rows,
        file.get("input_config").unwrap_or(&Value::Null),
        builder,
    )
}

/// The model and the load. The last phase is the measured one, and each earlier version has them elsewhere.
fn settings(config: &Value) -> [(&'static str, Option<String>); 3] {
    let phase = config["phases"].as_array().and_then(|all| all.last());
    let loads = [
        phase.unwrap_or(&config["loadgen"]),
        &config["perf_analyzer"]["stimulus"],
        config,
    ];
    let number = |key: &str| {
        loads
            .iter()
            .find_map(|it| of_value(&it[key]))
            .map(|it| it.to_string())
    };
    let models = [
        &config["models"]["items"][0]["name"],
        &config["endpoint"]["model_names"][0],
        &config["model_names"][0],
        &config["model"][0],
    ];
    let model = models.into_iter().find_map(Value::as_str);
    [
        // The folder of a local model differs between runners, and between the two sides.
        (
            "model",
            model
                .and_then(|path| path.trim_end_matches('/').rsplit('/').next())
                .map(String::from),
        ),
        ("concurrency", number("concurrency")),
        ("request_rate", number("rate").or(number("request_rate"))),
    ]
}

/// Whether a text is AIPerf's CSV.
fn is_csv(text: &str) -> bool {
    static ROW: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)Request Throughput \((?:requests/|per )sec\)|Error Request Count")
            .expect("a valid regex")
    });
    HEADER.is_match(text) && ROW.is_match(text)
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?im)^[\s",;]*(Metric|Endpoint)[" ]*[,;\t]"#).expect("a valid regex")
});

/// Reads the CSV: a table of statistics per request, one of totals, and any of telemetry, which are left out.
fn read_csv(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut starts: Vec<usize> = HEADER.find_iter(text).map(|found| found.start()).collect();
    starts.push(text.len());
    let mut rows = Rows::new();
    for bounds in starts.windows(2) {
        // The lines above are kept as empty ones, so that errors name the right line.
        let lines_above = "\n".repeat(text[..bounds[0]].matches('\n').count());
        let section = lines_above + &text[bounds[0]..bounds[1]];
        if let Some(table) = super::delimited::find(&section, builder.reader)?
            && ["endpoint", "gpu"]
                .iter()
                .all(|it| table.column(it).is_none())
        {
            add_rows(&table, &mut rows)?;
        }
    }
    put(&rows, &Value::Null, builder)
}

fn add_rows(table: &Table, rows: &mut Rows) -> Result<(), Error> {
    let mean = table.column("avg").or(table.column("value"));
    let (Some(title), Some(mean)) = (table.column("metric"), mean) else {
        return Err(Error::Malformed(
            "a table of it has neither `avg` nor `Value`".into(),
        ));
    };
    for cells in &table.rows {
        let statistic = |name: &str| {
            let column = table.column(name).filter(|at| !is_blank(&cells[*at]));
            column.map(|at| table.figure(cells, at)).transpose()
        };
        let with_unit = cells[title]
            .strip_suffix(')')
            .and_then(|it| it.rsplit_once('('));
        let (name, unit) = with_unit.unwrap_or((&cells[title], "count"));
        let row = Row {
            unit: unit.replace(
                "per sec",
                if name.to_lowercase().contains("token") {
                    "tokens/s"
                } else {
                    "requests/s"
                },
            ),
            mean: table.figure(cells, mean)?,
            median: statistic("p50")?,
            sd: statistic("std")?,
            p99: statistic("p99")?,
        };
        if rows.insert(snake_case(name), row).is_some() {
            return Err(Error::Malformed(format!(
                "`{}` appears twice; give each run a file",
                name.trim()
            )));
        }
    }
    Ok(())
}

fn put(rows: &Rows, config: &Value, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mean = |name: &str| rows.get(name).map(|row| row.mean);
    let (completed, failed) = (
        mean("request_count"),
        mean("error_request_count").unwrap_or(0.0),
    );
    if failed > 0.0 || !rows.contains_key("request_throughput") {
        let completed = completed.unwrap_or(0.0);
        return builder.fail(
            "",
            format!("{failed} of its requests failed, and {completed} completed"),
        );
    }
    // The number of requests is left out, since in a run of fixed duration it is a result.
    let length = |name| mean(name).map(|tokens| round_to(tokens, 4).to_string());
    let lengths = [
        ("mean_input_tokens", length("input_sequence_length")),
        ("mean_output_tokens", length("output_sequence_length")),
    ];
    let workload = WorkloadFacts::of(lengths.into_iter().chain(settings(config)));
    for (name, row) in rows {
        let gates = match name.as_str() {
            "output_token_throughput" | "time_to_first_token" | "inter_token_latency" => true,
            // A run that does not stream, or that makes embeddings, has only these.
            "request_latency" => !rows.contains_key("time_to_first_token"),
            "request_throughput" => !rows.contains_key("output_token_throughput"),
            _ => false,
        };
        if gates
            && !row
                .unit
                .parse::<Unit>()
                .is_ok_and(|unit| unit.is_timed() && unit.better().is_some())
        {
            return Err(Error::Malformed(format!(
                "`{name}` is in `{}`, which is no known time or rate",
                row.unit
            )));
        } else if row.unit.trim().is_empty() {
            continue;
        }
        let data = match row.median {
            Some(median) => Data::summary(median, Some(row.mean), row.sd, completed),
            None => Data::Value(row.mean),
        };
        builder.put(
            "",
            Metric::main(name, &*row.unit)
                .gating(gates)
                .workload(&workload),
            data,
        )?;
        if let Some(p99) = row.p99 {
            let name = format!("p99_{name}");
            builder.put(
                "",
                Metric::extra(&name, &*row.unit).workload(&workload),
                Data::Value(p99),
            )?;
        }
    }
    Ok(())
}

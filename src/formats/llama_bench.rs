//! llama.cpp's llama-bench: JSON, JSON lines, CSV, and the Markdown table that it prints by default.
//!
//! A result is named `model/test`. The settings that the file sweeps for that test are added to the
//! name, and the others are its workload.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value};

use super::builder::{Data, Metric, snake_case, with_parameters, within_limit};
use super::definition::Definition;
use super::documents::Documents;
use super::number::{of_value, on_line};
use super::table::Table;
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;

pub const FORMAT: Definition = Definition {
    names: &["llama-bench"],
    help: "llama-bench's JSON, JSON lines, CSV or Markdown",
    marks: &[&["n_gen", "avg_ts"]],
    read_json: Some(read),
    is_log,
    read_log,
    is_table,
    read_table,
    ..Definition::BLANK
};

/// The Markdown table's short titles, and the fields that they stand for.
const TITLES: [(&str, &str); 12] = [
    ("backend", "backends"),
    ("ngl", "n_gpu_layers"),
    ("sm", "split_mode"),
    ("threads", "n_threads"),
    ("nkvo", "no_kv_offload"),
    ("fa", "flash_attn"),
    ("mmap", "use_mmap"),
    ("embd", "embeddings"),
    ("nopo", "no_op_offload"),
    ("ts", "tensor_split"),
    ("ot", "tensor_buft_overrides"),
    ("dev", "devices"),
];
/// The fields that are figures, or name the test, or differ between runs of one test.
const NOT_SETTINGS: [&str; 14] = [
    "model_type",
    "n_prompt",
    "n_gen",
    "n_depth",
    "test_time",
    "avg_ns",
    "stddev_ns",
    "avg_ts",
    "stddev_ts",
    "samples_ns",
    "samples_ts",
    "build_commit",
    "build_number",
    "cpu_info",
];
/// The settings that define a workload. Others, such as the threads, have defaults that depend on the host.
const WORKLOAD: [&str; 9] = [
    "embeddings",
    "n_gpu_layers",
    "n_cpu_moe",
    "n_batch",
    "n_ubatch",
    "type_k",
    "type_v",
    "flash_attn",
    "split_mode",
];

type Settings = BTreeMap<String, String>;

/// One row of results.
struct Test {
    /// The index of its settings among the distinct ones of the file.
    settings: usize,
    /// The mean rate, which is the figure that every layout has.
    tokens_per_second: f64,
    sd: Option<f64>,
    rates: Vec<f64>,
    nanoseconds: Option<f64>,
}

/// The rows of one file.
#[derive(Default)]
struct Tests {
    by_name: IndexMap<String, Vec<Test>>,
    settings: indexmap::IndexSet<Settings>,
    build: Option<String>,
}

impl Tests {
    fn add(&mut self, name: String, settings: Settings, test: Test) -> Result<(), Error> {
        let (settings, _) = self.settings.insert_full(settings);
        let rows = self.by_name.entry(name).or_default();
        rows.reserve_exact(1);
        rows.push(Test { settings, ..test });
        within_limit(self.by_name.len().max(self.settings.len()))
    }

    fn add_record(&mut self, record: &Map<String, Value>) -> Result<(), Error> {
        let number = |key: &str| record.get(key).and_then(of_value);
        let text = |key: &str| record.get(key).map(written);
        let build = text("build_commit").unwrap_or_default();
        if *self.build.get_or_insert_with(|| build.clone()) != build {
            return Err(Error::Malformed(
                "it holds the results of several builds; give each a file".into(),
            ));
        }
        let [prompt, generated, depth] =
            ["n_prompt", "n_gen", "n_depth"].map(|key| number(key).unwrap_or(0.0));
        let mut test = match (prompt > 0.0, generated > 0.0) {
            (true, false) => format!("pp{prompt}"),
            (false, true) => format!("tg{generated}"),
            _ => format!("pp{prompt}+tg{generated}"),
        };
        if depth > 0.0 {
            test += &format!("@d{depth}");
        }
        let settings = record
            .iter()
            .filter(|(key, _)| !NOT_SETTINGS.contains(&key.as_str()));
        let settings = settings
            .map(|(key, value)| (key.clone(), written(value)))
            .collect();
        let rates = record.get("samples_ts").and_then(Value::as_array);
        let figures = Test {
            settings: 0,
            tokens_per_second: number("avg_ts").unwrap_or(f64::NAN),
            sd: number("stddev_ts"),
            rates: rates.into_iter().flatten().filter_map(of_value).collect(),
            nanoseconds: number("avg_ns"),
        };
        self.add(
            format!("{}/{test}", text("model_type").unwrap_or_default()),
            settings,
            figures,
        )
    }

    fn put(self, builder: &mut ResultsBuilder) -> Result<(), Error> {
        for (name, tests) in &self.by_name {
            let first = &self.settings[tests[0].settings];
            let mut swept: Vec<&String> = first.keys().collect();
            swept.retain(|key| {
                tests
                    .iter()
                    .any(|it| self.settings[it.settings].get(*key) != first.get(*key))
            });
            for test in tests {
                let settings = &self.settings[test.settings];
                let parameters = swept.iter().map(|key| {
                    (
                        key.as_str(),
                        settings.get(*key).cloned().unwrap_or_default(),
                    )
                });
                let name = with_parameters(name, parameters.collect());
                let workload =
                    WorkloadFacts::of(WORKLOAD.map(|key| (key, settings.get(key).cloned())));
                let mean = test.tokens_per_second;
                let data = Data::summary(mean, Some(mean), test.sd, Some(test.rates.len() as f64));
                let metric = Metric::main("throughput", "tokens/s").repeating(true);
                builder.put(
                    &name,
                    metric.workload(&workload),
                    data.spread_like(&test.rates),
                )?;
                if let Some(time) = test.nanoseconds {
                    let metric = Metric::extra("time", "ns").repeating(true);
                    builder.put(&name, metric.workload(&workload), Data::Value(time))?;
                }
            }
        }
        Ok(())
    }
}

/// A value as the Markdown table shows it.
fn written(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(truth) => u8::from(*truth).to_string(),
        other => other.to_string(),
    }
}

/// Reads the document here and all that follow, since a sweep shows only in all of them together.
fn read(documents: &mut Documents, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut tests = Tests::default();
    documents.take_each(|record| tests.add_record(&record))?;
    while documents.seek() {
        match documents.detect()? {
            Some(format) if format == FORMAT.format() => {
                documents.take_each(|record| tests.add_record(&record))?
            }
            Some(_) => break,
            None => drop(documents.take_text()?),
        }
    }
    tests.put(builder)
}

/// Whether a table is llama-bench's CSV.
fn is_table(table: &Table) -> bool {
    ["model_type", "n_gen", "avg_ts"]
        .iter()
        .all(|name| table.column(name).is_some())
}

/// Reads the CSV, whose columns are the fields of the JSON.
fn read_table(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut tests = Tests::default();
    for row in &table.rows {
        let mut record = Map::new();
        for (title, cell) in table.header.iter().zip(row) {
            let number = table.quantity(cell).filter(|(_, unit)| unit.is_none());
            let cell = number.map_or(cell.to_string(), |(number, _)| number.to_string());
            record.insert(snake_case(title), cell.into());
        }
        tests.add_record(&record)?;
    }
    tests.put(builder)
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^\s*\|\s*model\s*\|.*\|\s*test\s*\|\s*t/s\s*\|").expect("a valid regex")
});

/// Whether a text holds the Markdown table.
fn is_log(text: &str) -> bool {
    HEADER.is_match(text)
}

/// Reads the Markdown tables in a log.
fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut tests = Tests::default();
    let mut header: Vec<&str> = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let Some(inner) = line.strip_prefix('|') else {
            continue;
        };
        let cells: Vec<&str> = inner
            .trim_end_matches('|')
            .split('|')
            .map(str::trim)
            .collect();
        if HEADER.is_match(line) {
            header = cells;
            continue;
        }
        if header.is_empty() || inner.chars().all(|c| "|-: ".contains(c)) {
            continue;
        }
        let ([model, values @ .., test, rate], true) = (
            &cells[..],
            cells.len() == header.len() && line.ends_with('|'),
        ) else {
            return Err(Error::Malformed(format!(
                "line {}: this row is cut short, or other output broke into it",
                index + 1
            )));
        };
        let mut settings = Settings::new();
        for (title, value) in header[1..].iter().zip(values) {
            let field = TITLES.iter().find(|(short, _)| short == title);
            settings.insert(field.map_or(*title, |it| it.1).into(), value.to_string());
        }
        // The table does not say how many samples its deviation is of, so that is of no use.
        let mean = rate.split_whitespace().next().unwrap_or_default();
        let figures = Test {
            settings: 0,
            tokens_per_second: on_line(index, mean)?,
            sd: None,
            rates: Vec::new(),
            nanoseconds: None,
        };
        tests.add(
            format!("{model}/{}", test.replace(' ', "")),
            settings,
            figures,
        )?;
    }
    tests.put(builder)
}

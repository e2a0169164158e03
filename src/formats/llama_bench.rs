//! llama.cpp's llama-bench: JSON, JSON lines, CSV, and the Markdown table that it prints by default.
//!
//! A result is named `model/test`. The settings that the file sweeps for that test are added to the
//! name, and the others are its workload.

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::builder::{Data, Metric, snake_case, with_parameters, within_limit};
use super::definition::Definition;
use super::documents::Documents;
use super::number::of_value;
use super::table::Table;
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;
use crate::model::case_name::without_folders;

pub const FORMAT: Definition = Definition {
    names: &["llama-bench"],
    help: "llama-bench's JSON, JSON lines, CSV or Markdown",
    marks: &[&["n_gen", "avg_ts"]],
    read_json: Some(read),
    is_table: |table| is_csv(table) || is_printed(table),
    read_tables,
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
const WORKLOAD: [&str; 10] = [
    MODEL_FILE,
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

const MODEL_FILE: &str = "model_filename";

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
            // A path differs between checkouts, so it is kept only where two files have one name.
            let paths = BTreeSet::from_iter(
                tests
                    .iter()
                    .filter_map(|it| self.settings[it.settings].get(MODEL_FILE)),
            );
            let names = BTreeSet::from_iter(paths.iter().map(|it| without_folders(it)));
            for test in tests {
                let mut settings = self.settings[test.settings].clone();
                if let Some(path) = settings
                    .get_mut(MODEL_FILE)
                    .filter(|_| names.len() == paths.len())
                {
                    *path = without_folders(path).into();
                }
                let parameters = swept.iter().map(|key| {
                    (
                        key.as_str(),
                        settings.get(*key).cloned().unwrap_or_default(),
                    )
                });
                let name = with_parameters(name, parameters.collect());
                let workload = WorkloadFacts::of(
                    WORKLOAD.map(|key| (key, settings.get(key).map(|it| file_name(key, it)))),
                );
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

/// A setting as a fact of the workload, to which a model's folder is no matter.
fn file_name(key: &str, value: &str) -> String {
    let name = value.rsplit('/').next().filter(|_| key == MODEL_FILE);
    name.unwrap_or(value).into()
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

fn is_csv(table: &Table) -> bool {
    ["model_type", "n_gen", "avg_ts"]
        .iter()
        .all(|name| table.column(name).is_some())
}

/// Whether a table is the one that it prints by default.
fn is_printed(table: &Table) -> bool {
    let titles = Vec::from_iter(table.header.iter().map(str::to_lowercase));
    matches!(&titles[..], [model, .., test, rate] if model == "model" && test == "test" && rate == "t/s")
}

fn read_tables(tables: &[Table], builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut tests = Tests::default();
    for table in tables {
        for row in &table.rows {
            if is_printed(table) {
                add_printed(table, row, &mut tests)?;
                continue;
            }
            // The CSV's columns are the fields of the JSON.
            let cells = table.header.iter().zip(row);
            tests.add_record(
                &cells
                    .map(|(title, cell)| (snake_case(title), table.spelling(cell).into()))
                    .collect(),
            )?;
        }
    }
    tests.put(builder)
}

fn add_printed(table: &Table, row: &StringRecord, tests: &mut Tests) -> Result<(), Error> {
    let last = table.header.len() - 1;
    let mut settings = Settings::new();
    for (title, value) in table.header.iter().zip(row).take(last - 1).skip(1) {
        let field = TITLES.iter().find(|(short, _)| *short == title);
        settings.insert(field.map_or(title, |it| it.1).into(), value.into());
    }
    // The table does not say how many samples its deviation is of, so that is of no use.
    let figures = Test {
        settings: 0,
        tokens_per_second: table.figure(row, last)?,
        sd: None,
        rates: Vec::new(),
        nanoseconds: None,
    };
    tests.add(
        format!("{}/{}", &row[0], row[last - 1].replace(' ', "")),
        settings,
        figures,
    )
}

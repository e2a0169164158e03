//! llama.cpp's llama-batched-bench: its Markdown table, and its JSON lines.

use serde_json::{Map, Value};

use super::builder::{Data, Metric, with_parameters};
use super::definition::Definition;
use super::number::of_value;
use super::table::Table;
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;

pub const FORMAT: Definition = Definition {
    names: &["llama-batched-bench"],
    help: "llama-batched-bench's Markdown or JSON lines",
    marks: &[&["pl", "speed_pp"], &["pl", "speed_tg"]],
    read_json: Some(|documents, builder| documents.take_each(|it| read_record(&it, builder))),
    is_table: |table| {
        KEYS.iter()
            .chain(&[("speed_pp", "S_PP t/s")])
            .all(|it| table.column(it.1).is_some())
    },
    read_tables,
    ..Definition::BLANK
};

/// The lengths of the prompt and of the answer, and the batch: each as a field of the JSON, and as a column.
const KEYS: [(&str, &str); 3] = [("pp", "PP"), ("tg", "TG"), ("pl", "B")];
/// The same for each figure, with its unit and the key of the tokens that it is about. Only the first two gate by default.
const FIGURES: [(&str, &str, &str, &str); 6] = [
    ("speed_pp", "S_PP t/s", "tokens/s", "pp"),
    ("speed_tg", "S_TG t/s", "tokens/s", "tg"),
    ("speed", "S t/s", "tokens/s", "pl"),
    ("t_pp", "T_PP s", "s", "pp"),
    ("t_tg", "T_TG s", "s", "tg"),
    ("t", "T s", "s", "pl"),
];
const WORKLOAD: [&str; 5] = [
    "n_batch",
    "n_ubatch",
    "flash_attn",
    "is_pp_shared",
    "n_gpu_layers",
];

fn read_record(record: &Map<String, Value>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let number = |field: &str| record.get(field).and_then(of_value);
    let mut parameters = Vec::new();
    for (key, _) in KEYS {
        let value =
            number(key).ok_or_else(|| Error::Malformed(format!("it has no number `{key}`")))?;
        parameters.push((key, value.to_string()));
    }
    let name = with_parameters("", parameters);
    let workload =
        WorkloadFacts::of(WORKLOAD.map(|it| (it, number(it).map(|value| value.to_string()))));
    for (index, (field, _, unit, tokens)) in FIGURES.into_iter().enumerate() {
        if number(tokens) != Some(0.0) {
            let metric = Metric::main(field, unit).gating(index < 2).repeating(true);
            builder.put(
                &name,
                metric.workload(&workload),
                Data::Value(number(field).unwrap_or(f64::NAN)),
            )?;
        }
    }
    Ok(())
}

fn read_tables(tables: &[Table], builder: &mut ResultsBuilder) -> Result<(), Error> {
    // Tables say nothing of their model or their settings, so two of them may be of anything.
    if let [_, second, ..] = tables {
        let line = super::table::line(&second.header);
        return Err(Error::Malformed(format!(
            "line {line}: a second table of llama-batched-bench; give each a file"
        )));
    }
    let table = &tables[0];
    for row in &table.rows {
        let mut record = Map::new();
        for (field, title) in KEYS.into_iter().chain(FIGURES.map(|it| (it.0, it.1))) {
            if let Some(at) = table.column(title) {
                record.insert(field.into(), table.figure(row, at)?.into());
            }
        }
        read_record(&record, builder)?;
    }
    Ok(())
}

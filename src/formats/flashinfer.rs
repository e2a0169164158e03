//! The CSV of FlashInfer's benchmark. Every routine shares one header, and leaves blank what it does not use.

use super::builder::{Data, Metric, snake_case, with_parameters};
use super::definition::Definition;
use super::table::{Table, is_blank};
use super::{Error, ResultsBuilder};
use crate::model::WorkloadFacts;
use crate::model::case_name::is_circumstance;

pub const FORMAT: Definition = Definition {
    names: &["flashinfer"],
    help: "The CSV of FlashInfer's benchmark",
    is_table,
    read_tables: |tables, builder| tables.iter().try_for_each(|it| read_table(it, builder)),
    ..Definition::BLANK
};

/// Each figure's column and unit. Only the first gates by default.
const FIGURES: [(&str, &str); 3] = [
    ("median_time", "ms"),
    ("tflops", "TFLOPS"),
    ("tb_per_sec", "TB/s"),
];
/// The other columns that are no parameter of a case.
const BOOKKEEPING: [&str; 8] = [
    "routine",
    "std_time",
    "refcheck",
    "allow_output_mismatch",
    "generate_repro_command",
    "repro_command",
    "use_cupti",
    "no_cuda_graph",
];

/// Whether a table is FlashInfer's.
fn is_table(table: &Table) -> bool {
    ["routine", "median_time", "tb_per_sec", "backend"]
        .iter()
        .all(|name| table.column(name).is_some())
}

/// Reads the table. A result is named by its routine and by every parameter that it has.
fn read_table(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let titles: Vec<String> = table.header.iter().map(snake_case).collect();
    let is_parameter = |title: &str| {
        !title.is_empty()
            && !is_circumstance(title)
            && !BOOKKEEPING.contains(&title)
            && FIGURES.iter().all(|(name, _)| *name != title)
    };
    let column = |name: &str| titles.iter().position(|title| title == name);
    for row in &table.rows {
        let mut parameters = Vec::new();
        for (title, cell) in titles.iter().zip(row) {
            if is_parameter(title) && !is_blank(cell) {
                parameters.push((title.as_str(), table.spelling(cell)));
            }
        }
        // Some titles come twice in the header.
        parameters.sort();
        parameters.dedup();
        let cell = |name: &str| column(name).map(|at| &row[at]);
        let name = with_parameters(cell("routine").unwrap_or_default(), parameters);
        let timer =
            ["use_cupti", "no_cuda_graph"].map(|name| (name, cell(name).map(str::to_lowercase)));
        let workload = WorkloadFacts::of(timer);
        for (index, (title, unit)) in FIGURES.into_iter().enumerate() {
            if let Some(at) = column(title) {
                let metric = Metric::main(title, unit).gating(index == 0).repeating(true);
                builder.put(
                    &name,
                    metric.workload(&workload),
                    Data::Value(table.figure(row, at)?),
                )?;
            }
        }
    }
    Ok(())
}

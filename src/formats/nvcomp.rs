//! The text and the CSV of nvCOMP's benchmarks. Neither names the algorithm, so a file holds one run.

use std::sync::LazyLock;

use regex::Regex;

use super::builder::{Data, Direction, Metric};
use super::definition::Definition;
use super::number::on_line;
use super::table::Table;
use super::{Error, ResultsBuilder};
use crate::model::Better;

pub const FORMAT: Definition = Definition {
    names: &["nvcomp"],
    help: "nvCOMP's text or CSV",
    is_log,
    read_log,
    is_table,
    read_tables: |tables, builder| tables.iter().try_for_each(|it| read_table(it, builder)),
    ..Definition::BLANK
};

/// Each metric's name and unit, its label in the text, and its column.
const METRICS: [(&str, &str, &str, &str); 5] = [
    (
        "compression",
        "GB/s",
        "compression throughput (gb/s):",
        "Compression throughput (uncompressed) in GB/s",
    ),
    (
        "decompression",
        "GB/s",
        "decompression throughput (gb/s):",
        "Decompression throughput (uncompressed) in GB/s",
    ),
    ("ratio", "ratio", "compressed ratio:", "Compression ratio"),
    (
        "compression_time",
        "ms",
        "compression time (ms):",
        "Compression time (ms)",
    ),
    (
        "decompression_time",
        "ms",
        "decompression time (ms):",
        "Decompression time (ms)",
    ),
];

fn metric(name: &'static str, unit: &'static str) -> Metric<'static> {
    Metric::main(name, unit)
        .gating(unit != "ms")
        .direction(if unit == "ratio" {
            Direction::Stated(Better::Higher)
        } else {
            Direction::Known
        })
}

/// Whether a text is an nvCOMP log.
fn is_log(text: &str) -> bool {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im)^\s*(?:de)?compression throughput \(GB/s\):").expect("a valid regex")
    });
    LINE.is_match(text)
}

/// Reads a log. The throughputs and the compression ratio gate by default.
fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for (index, line) in text.lines().enumerate() {
        for part in line.to_lowercase().split(", ").map(str::trim) {
            if let Some((name, unit, value)) = METRICS
                .iter()
                .find_map(|(name, unit, label, _)| Some((name, unit, part.strip_prefix(label)?)))
            {
                builder.put("", metric(name, unit), Data::Value(on_line(index, value)?))?;
            }
        }
    }
    Ok(())
}

/// Whether a table is nvCOMP's CSV.
fn is_table(table: &Table) -> bool {
    METRICS[..2]
        .iter()
        .any(|(.., column)| table.column(column).is_some())
}

/// Reads the CSV. Columns are found by name, since ports of nvCOMP add their own.
fn read_table(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for (name, unit, column) in METRICS
        .iter()
        .filter_map(|(name, unit, _, column)| Some((name, unit, table.column(column)?)))
    {
        for row in &table.rows {
            builder.put(
                "",
                metric(name, unit),
                Data::Value(table.figure(row, column)?),
            )?;
        }
    }
    Ok(())
}

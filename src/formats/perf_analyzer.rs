//! The CSV of Triton Inference Server's perf_analyzer, which has a row for each level of load.

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::table::Table;
use super::{Error, ResultsBuilder};

pub const FORMAT: Definition = Definition {
    names: &["perf-analyzer"],
    help: "The CSV of perf_analyzer",
    is_table: |table| {
        [RATE, "Client Send"]
            .iter()
            .all(|it| table.column(it).is_some())
    },
    read_tables: |tables, builder| tables.iter().try_for_each(|it| read(it, builder)),
    ..Definition::BLANK
};

const RATE: &str = "Inferences/Second";
/// How the titles of the parts of a request's time start.
const PARTS: [&str; 5] = ["client", "network", "server", "request/", "response wait"];

/// The rate and the median latency gate. The parts of a request's time, some of which are rightly zero, do not.
fn read(table: &Table, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let load = table
        .column("Concurrency")
        .or(table.column("Request Rate"))
        .unwrap_or(0);
    for row in &table.rows {
        let name = format!("{}={}", &table.header[load], table.spelling(&row[load]));
        for (at, title) in table.header.iter().enumerate().filter(|it| it.0 != load) {
            let lower = title.to_lowercase();
            let is_time =
                lower.ends_with("latency") || PARTS.iter().any(|it| lower.starts_with(it));
            let metric = if Some(at) == table.column(RATE) {
                Metric::main(title, RATE)
            } else if is_time {
                Metric::main(title, "us").gating(lower == "p50 latency")
            } else if table.quantity(&row[at]).is_some() {
                Metric::extra(title, None)
            } else {
                // The telemetry of its GPUs is text.
                continue;
            };
            builder.put(&name, metric, Data::Value(table.figure(row, at)?))?;
        }
    }
    Ok(())
}

//! nvbandwidth's text and JSON. Each test gives a matrix of links, and their sum.
//!
//! Each link gates beside the sum, which one slow link among 56 hardly moves.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::builder::{Data, Metric, within_limit};
use super::definition::Definition;
use super::number::{Number, on_line};
use super::{Error, ResultsBuilder};
use crate::model::Reading;

pub const FORMAT: Definition = Definition {
    names: &["nvbandwidth"],
    help: "nvbandwidth's text or JSON",
    marks: &[&["nvbandwidth"]],
    in_each_record: Some("\"status\""),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    is_log,
    read_log,
    ..Definition::BLANK
};

/// Whether a text is an nvbandwidth log.
fn is_log(text: &str) -> bool {
    static SUM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:nvbandwidth Version|SUM \w+_(?:ce|sm)\w* \S+\s*$)")
            .expect("a valid regex")
    });
    SUM.is_match(text) && text.contains("SUM ")
}

/// Returns the unit in a description's closing brackets, as in `bandwidth (GB/s)`.
fn unit_in(description: &str) -> Option<&str> {
    description
        .trim_end()
        .strip_suffix(')')?
        .rsplit_once('(')
        .map(|(_, unit)| unit)
        .filter(|unit| unit.contains('/') || *unit == "ns")
}

/// A cell of the matrix.
struct Link {
    row: usize,
    column: usize,
    figure: f64,
}

/// The links of one row. A cell is `N/A` where there is none.
fn links_of<'a>(row: usize, cells: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Link> {
    cells.enumerate().filter_map(move |(column, cell)| {
        let figure = cell.trim().parse().ok()?;
        Some(Link {
            row,
            column,
            figure,
        })
    })
}

fn put(
    name: &str,
    sum: f64,
    unit: Option<&str>,
    links: &[Link],
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let latency = unit.map_or(name.contains("latency"), |unit| unit == "ns");
    let (metric, unit) = if latency {
        ("latency", "ns")
    } else {
        ("bandwidth", unit.unwrap_or("GB/s"))
    };
    if links.len() > 1 {
        // Some tests leave a zero where they measure nothing. A link that drops to zero goes missing.
        for Link {
            row,
            column,
            figure,
        } in links.iter().filter(|link| link.figure != 0.0)
        {
            let metric = format!("{metric}_{row}_{column}");
            builder.put(name, Metric::main(&metric, unit), Data::Value(*figure))?;
        }
    }
    // The sum grows with the number of GPUs, so the method records the number of links.
    let method = (!links.is_empty()).then(|| format!("a sum over {} links", links.len()));
    builder.put(
        name,
        Metric::main(metric, unit).method(method),
        Data::Value(sum),
    )
}

/// Records the device from a line such as `0: NVIDIA H200 (00000000:1A:00)`.
fn device(line: &str, builder: &mut ResultsBuilder) {
    if let Some((name, _)) = line
        .split_once(": ")
        .and_then(|(_, rest)| rest.split_once(" ("))
    {
        builder.device(name);
    }
}

/// A row is an index and then figures. The indices of the columns, above it, have no decimal point.
fn is_row(cells: &[&str]) -> bool {
    let is_cell = |cell: &&str| {
        cell.eq_ignore_ascii_case("N/A") || cell.contains('.') && cell.parse::<f64>().is_ok()
    };
    cells.len() > 1 && cells[1..].iter().all(is_cell)
}

/// Reads each test's matrix and its `SUM` line.
fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut unit = None;
    let mut links = Vec::new();
    let mut rows = 0;
    let mut running = "";
    for (index, line) in text.lines().enumerate() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Device", ..] => device(line, builder),
            ["Running", name] => {
                unit = None;
                links.clear();
                running = name.trim_end_matches('.');
            }
            ["SUM", name, sum] => put(
                name,
                on_line(index, sum)?,
                unit.take(),
                &std::mem::take(&mut links),
                builder,
            )?,
            [first, ..] if first.starts_with("ERROR") || first.starts_with("[CUDA_ERROR") => {
                builder.fail(running, line.trim().into())?
            }
            ref cells => {
                if let Some(found) = unit_in(line) {
                    unit = Some(found);
                    if links.is_empty() {
                        rows = 0;
                    }
                } else if unit.is_some() && is_row(cells) {
                    links.extend(links_of(rows, cells[1..].iter().copied()));
                    rows += 1;
                    within_limit(links.len())?;
                }
            }
        }
    }
    Ok(())
}

/// A whole file.
#[derive(Deserialize)]
struct File {
    nvbandwidth: Body,
}

#[derive(Deserialize)]
struct Body {
    #[serde(default, rename = "GPU Device list")]
    devices: Vec<String>,
    #[serde(default)]
    testcases: Vec<Test>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    status: String,
    error: Option<String>,
    sum: Option<Number>,
    #[serde(default)]
    bandwidth_description: String,
    #[serde(default)]
    bandwidth_matrix: Vec<Vec<String>>,
}

/// Reads each test's links and their sum.
fn read(File { nvbandwidth: body }: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    if let Some(error) = body.error {
        return Err(Error::Malformed(format!("nvbandwidth failed: {error}")));
    }
    for line in &body.devices {
        device(line, builder);
    }
    for test in body.testcases {
        let rows = test.bandwidth_matrix.iter().enumerate();
        let links: Vec<Link> = rows
            .flat_map(|(row, cells)| links_of(row, cells.iter().map(String::as_str)))
            .collect();
        match (&*test.status.to_lowercase(), test.sum, test.error) {
            ("passed", Some(sum), None) => put(
                &test.name,
                sum.0,
                unit_in(&test.bandwidth_description),
                &links,
                builder,
            )?,
            ("waived", ..) => builder.mark(&test.name, None, Reading::Skipped("waived".into()))?,
            (.., error) => builder.fail(
                &test.name,
                error.unwrap_or(format!("its status is {}", test.status)),
            )?,
        }
    }
    Ok(())
}

//! nvbandwidth's text and JSON. Each test gives a matrix of links, and their sum.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::builder::{Data, Metric};
use super::number::{Number, on_line};
use super::{Error, ResultsBuilder};
use crate::model::Reading;

/// Whether a text is an nvbandwidth log.
pub fn is_log(text: &str) -> bool {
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

fn put(
    name: &str,
    sum: f64,
    unit: Option<&str>,
    links: usize,
    builder: &mut ResultsBuilder,
) -> Result<(), Error> {
    let latency = unit.map_or(name.contains("latency"), |unit| unit == "ns");
    let metric = if latency {
        Metric::main("latency", "ns")
    } else {
        Metric::main("bandwidth", unit.unwrap_or("GB/s"))
    };
    // The sum grows with the number of GPUs, so the method records the number of links.
    builder.put(
        name,
        metric.method((links > 0).then(|| format!("a sum over {links} links"))),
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

/// Reads the `SUM` lines.
pub fn read_log(text: &str, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let mut unit = None;
    let mut links = 0;
    let mut running = "";
    for (index, line) in text.lines().enumerate() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Device", ..] => device(line, builder),
            ["Running", name] => {
                unit = None;
                links = 0;
                running = name.trim_end_matches('.');
            }
            ["SUM", name, sum] => put(
                name,
                on_line(index, sum)?,
                unit.take(),
                std::mem::take(&mut links),
                builder,
            )?,
            [first, ..] if first.starts_with("ERROR") || first.starts_with("[CUDA_ERROR") => {
                builder.fail(running, line.trim().into())?
            }
            ref cells => {
                if let Some(found) = unit_in(line) {
                    unit = Some(found);
                } else if unit.is_some() {
                    // Row and column indices have no decimal point, so they are not counted as links.
                    links += cells
                        .iter()
                        .filter(|cell| cell.contains('.') && cell.parse::<f64>().is_ok())
                        .count();
                }
            }
        }
    }
    Ok(())
}

/// A whole file.
#[derive(Deserialize)]
pub struct File {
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

/// Reads each test's sum.
pub fn read(File { nvbandwidth: body }: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    if let Some(error) = body.error {
        return Err(Error::Malformed(format!("nvbandwidth failed: {error}")));
    }
    for line in &body.devices {
        device(line, builder);
    }
    for test in body.testcases {
        let links = test
            .bandwidth_matrix
            .iter()
            .flatten()
            .filter(|cell| *cell != "N/A")
            .count();
        match (&*test.status.to_lowercase(), test.sum, test.error) {
            ("passed", Some(sum), None) => put(
                &test.name,
                sum.0,
                unit_in(&test.bandwidth_description),
                links,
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

//! pytest-benchmark's JSON.

use serde::Deserialize;

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::number::Number;
use super::{Error, ResultsBuilder};

pub const FORMAT: Definition = Definition {
    names: &["pytest-benchmark", "pytest"],
    help: "pytest-benchmark's JSON",
    marks: &[&["machine_info"]],
    in_each_record: Some("\"fullname\""),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    ..Definition::BLANK
};

/// A whole file.
#[derive(Deserialize)]
struct File {
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    /// The test's full name. The `name` field is not used, as it leaves out the test's file.
    fullname: String,
    stats: Stats,
}

/// The raw samples are optional and may be cut short, so only the summary is read.
#[derive(Deserialize)]
struct Stats {
    median: Number,
    mean: Option<f64>,
    stddev: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    rounds: Option<f64>,
}

/// Reads a file. The median time of a round gates by default.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for Benchmark { fullname, stats } in file.benchmarks {
        builder.put(
            &fullname,
            Metric::main("time", "s"),
            Data::summary(stats.median.0, stats.mean, stats.stddev, stats.rounds),
        )?;
        for (name, value) in [("min", stats.min), ("max", stats.max)] {
            if let Some(value) = value {
                builder.put(
                    &fullname,
                    Metric::extra(name, "s"),
                    Data::summary(value, None, None, stats.rounds),
                )?;
            }
        }
    }
    Ok(())
}

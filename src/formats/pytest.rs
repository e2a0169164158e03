//! pytest-benchmark's JSON.

use serde::Deserialize;

use super::builder::{Data, Metric};
use super::number::Number;
use super::{Error, ResultsBuilder};

/// A whole file.
#[derive(Deserialize)]
pub struct File {
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    /// `name` leaves out the test's file.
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

/// The median round gates.
pub fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for Benchmark { fullname, stats } in file.benchmarks {
        builder.put(
            &fullname,
            Metric::main("time", "s"),
            Data::summary(stats.median.0, stats.mean, stats.stddev, stats.rounds),
        )?;
        for (name, value) in [("min", stats.min), ("max", stats.max)] {
            value.map_or(Ok(()), |value| {
                builder.put(
                    &fullname,
                    Metric::extra(name, "s"),
                    Data::summary(value, None, None, stats.rounds),
                )
            })?;
        }
    }
    Ok(())
}

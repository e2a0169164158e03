//! Turns what a harness wrote into readings. A file per format; no I/O.

mod json;
mod number;
pub mod patterns;
pub mod report;

use crate::model::{Better, Conditions, Figure, Format, Reading, Readings, Series, Subtype, Unit, text};
use crate::stats::{Moments, Sample, median};

/// The contents of one result file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Results {
    /// By the names in the file. A result that names no benchmark has an empty name.
    pub readings: Readings,
    /// The device that the file names.
    pub subtype: Option<Subtype>,
    /// The circumstances, where the file records them.
    pub conditions: Option<Conditions>,
    /// The files that a saved check could not read.
    pub unreadable: Vec<String>,
}

/// Why a result file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It holds no result.
    #[error("it holds no results")]
    Empty,
    /// It is in no format that perf-gate knows.
    #[error("its format is not recognised; name one, or pick figures out of it with [[benchmark.metric]]")]
    Unrecognised,
    /// It breaks its format's rules. The text gives the line.
    #[error("{0}")]
    Malformed(String),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        Self::Malformed(format!("line {}: {}", error.line(), text::with_suggestion(cause)))
    }
}

/// Reads a result file, detecting its format unless one is given.
pub fn read(bytes: &[u8], format: Option<Format>) -> Result<Results, Error> {
    let text = text::decode(bytes).map_err(|invalid| Error::Malformed(invalid.0))?;
    let results = match format.map_or_else(|| detect(&text), Ok)? {
        Format::Json => Results { readings: json::read(&text)?, ..Results::default() },
        Format::Report => report::read(&text)?,
    };
    let explained = results.conditions.as_ref().is_some_and(|conditions| !conditions.faults.is_empty());
    if results.readings.is_empty() && !explained { Err(Error::Empty) } else { Ok(results) }
}

fn detect(text: &str) -> Result<Format, Error> {
    match text.trim_start().chars().next() {
        None => Err(Error::Empty),
        Some('{') if report::is_one(text) => Ok(Format::Report),
        Some('{' | '[') => Ok(Format::Json),
        Some(_) => Err(Error::Unrecognised),
    }
}

/// Summarises the samples of one process run, or says why they are no measurement.
pub fn reading(samples: &[f64], unit: &Unit, better: Better) -> Reading {
    let samples: Vec<f64> = samples.iter().map(|sample| unit.to_base(*sample)).collect();
    if let Some(bad) = samples.iter().find(|sample| !(sample.is_finite() && **sample >= 0.0)) {
        let bad = text::round_to(unit.express(*bad), 6);
        return Reading::Failed(format!("it reported {bad} {unit}, which is no measurement"));
    }
    let moments = Moments::of(&samples);
    let error = Sample::of(&samples).spread.map(|spread| (spread.variance / samples.len() as f64).sqrt());
    let figure = Figure {
        median: median(&samples),
        mean: moments.mean,
        sd: moments.sd(),
        error,
        samples: moments.count,
    };
    checked(Series::new(unit, better, vec![figure]))
}

/// Lets through only figures whose ratios mean something.
fn checked(series: Series) -> Reading {
    match series.figures.iter().find(|figure| !Figure::USABLE.contains(&figure.median)) {
        Some(figure) if figure.samples == 0 => Reading::Failed("it reported no samples".into()),
        Some(Figure { median, .. }) if *median == 0.0 => {
            Reading::Failed(format!("it reported zero {}, with which nothing can be compared", series.unit))
        }
        Some(Figure { median, .. }) => {
            Reading::Failed(format!("it reported {median:e} {}, which is no measurement", series.unit))
        }
        None => Reading::Measured(series),
    }
}

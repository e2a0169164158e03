//! Criterion: its folder, one `sample.json` of it, or the messages of cargo-criterion.

use std::path::Path;

use serde::Deserialize;

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::{Error, FileContext, Results, ResultsBuilder};
use crate::model::{Reader, text};

pub const FORMAT: Definition = Definition {
    names: &["criterion"],
    help: "Criterion's folder, or cargo-criterion's JSON",
    marks: &[&["iters", "times"], &["reason", "measured_values"]],
    has_shape: |document| {
        document.text.starts_with("[[") && !document.has_keys() && (document.is_alone)()
    },
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    pick_cases: |names| Ok(vec![super::cases::any_of(names, regex::escape)]),
    output_variable: Some("CRITERION_HOME"),
    ..Definition::BLANK
};

/// The batches of one benchmark.
#[derive(Deserialize)]
#[serde(untagged, expecting = "Criterion's `iters` and `times`")]
pub enum Batches {
    /// `sample.json`, and a message of cargo-criterion.
    Named {
        /// The iterations of each batch.
        #[serde(alias = "iteration_count")]
        iters: Vec<f64>,
        /// The time of each whole batch.
        #[serde(alias = "measured_values")]
        times: Vec<f64>,
        /// The benchmark's id. Only cargo-criterion's messages have it.
        id: Option<String>,
        /// The unit of `times`. Only cargo-criterion's messages have it.
        unit: Option<String>,
    },
    /// The same two lists without names, as Criterion wrote them before 2020.
    Listed(Vec<f64>, Vec<f64>),
}

#[derive(Deserialize)]
struct About {
    full_id: String,
}

/// Reads one benchmark, whose name is in the `benchmark.json` beside the file.
pub fn read(batches: Batches, builder: &mut ResultsBuilder) -> Result<(), Error> {
    put(batches, Path::new(""), builder)
}

/// Reads a Criterion folder, given the paths of its `new/sample.json` files.
pub fn read_folder(
    samples: &[impl AsRef<Path>],
    reader: &Reader,
    context: FileContext,
) -> Result<Results, Error> {
    let mut builder = ResultsBuilder::new(reader, context);
    for path in samples.iter().map(AsRef::as_ref) {
        let wrong = |cause: String| Error::Malformed(format!("{}: {cause}", path.display()));
        let bytes = (context.beside)(path).ok_or_else(|| wrong("it cannot be read".into()))?;
        let batches = serde_json::from_str(&text::decode_lossy(&bytes))
            .map_err(|error| wrong(Error::from(error).to_string()))?;
        put(batches, path, &mut builder)?;
    }
    Ok(Results {
        format: Some(FORMAT.format()),
        ..builder.finish()?
    })
}

fn put(batches: Batches, path: &Path, builder: &mut ResultsBuilder) -> Result<(), Error> {
    let (iters, times, id, unit) = match batches {
        Batches::Named {
            iters,
            times,
            id,
            unit,
        } => (iters, times, id, unit),
        Batches::Listed(iters, times) => (iters, times, None, None),
    };
    let about = || {
        serde_json::from_str::<About>(&text::decode_lossy(&(builder.context.beside)(
            &path.with_file_name("benchmark.json"),
        )?))
        .ok()
    };
    let folder = || {
        path.ancestors()
            .nth(2)
            .map(|folder| folder.to_string_lossy().into())
            .unwrap_or_default()
    };
    let name = id.or_else(|| Some(about()?.full_id)).unwrap_or_else(folder);
    if iters.len() != times.len() {
        return Err(Error::Malformed(format!(
            "`{name}` has {} batches, but {} times",
            iters.len(),
            times.len()
        )));
    }
    let samples: Vec<f64> = times
        .iter()
        .zip(iters)
        .map(|(time, iters)| time / iters)
        .collect();
    // The folder names no unit. Criterion's own clock is in nanoseconds, and a custom measurement
    // counts something else, which the user must name.
    let declared = builder
        .reader
        .declaration("time")
        .and_then(|it| it.unit.as_ref());
    let given = declared.or(builder.reader.unit.as_ref());
    let is_custom = given.is_some_and(|unit| !unit.is_timed());
    let usual = if is_custom { None } else { Some("ns") };
    builder.put(
        &name,
        Metric::main("time", unit.as_deref().or(usual)),
        Data::Samples(&samples),
    )
}

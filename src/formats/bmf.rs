//! Bencher Metric Format. It holds no unit or direction; only Bencher's built-in measures have a usual one.

use serde::Deserialize;

use super::builder::{Data, Metric};
use super::members::Members;
use super::number::Number;
use super::{Error, ResultsBuilder};

/// By benchmark, and then by measure.
pub type File = Members<String, Members<String, Measure>>;

/// Its bounds may mean anything, and are not read.
#[derive(Deserialize)]
pub struct Measure {
    value: Number,
}

/// Every measure gates.
pub fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for (benchmark, measures) in &file.0 {
        for (name, measure) in &measures.0 {
            let usual = match &*name.to_lowercase() {
                // A convention only, so what the config says of this very metric comes first.
                _ if builder
                    .reader
                    .declaration(name)
                    .is_some_and(|it| it.unit.is_some()) =>
                {
                    None
                }
                "latency" => Some("ns"),
                "throughput" => Some("ops/s"),
                "file-size" => Some("B"),
                "build-time" => Some("s"),
                _ => None,
            };
            // So does a unit of the same kind that the user gives.
            let overruled = |usual: &&str| {
                usual.parse().is_ok_and(|usual| {
                    builder
                        .reader
                        .unit
                        .as_ref()
                        .is_some_and(|given| given.same_kind(&usual))
                })
            };
            builder.put(
                benchmark,
                Metric::main(name, usual.filter(|usual| !overruled(usual))),
                Data::Value(measure.value.0),
            )?;
        }
    }
    Ok(())
}

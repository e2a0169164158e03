//! Reads Bencher Metric Format. It gives no unit or direction; only Bencher's built-in measures
//! have a conventional one.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::builder::{Data, Metric};
use super::definition::Definition;
use super::members::Members;
use super::number::Number;
use super::{Error, ResultsBuilder};
use crate::model::Reader;

pub const FORMAT: Definition = Definition {
    names: &["bmf"],
    help: "Bencher Metric Format",
    in_each_record: Some("\"value\""),
    has_shape: |document| document.read().is_some_and(|it: Probe| it.has_a_measure),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    ..Definition::BLANK
};

/// A whole file, keyed by benchmark and then by measure.
type File = Members<String, Members<String, Measure>>;

/// One measure of a benchmark. Its bounds have no fixed meaning, so they are not read.
#[derive(Deserialize)]
struct Measure {
    value: Number,
}

/// A document that has this format's shape. Reading one keeps none of its benchmarks in memory.
#[derive(Default)]
struct Probe {
    /// Whether any benchmark of it has a measure.
    pub has_a_measure: bool,
}

impl<'de> Deserialize<'de> for Probe {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Probe {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((_, measures)) =
            map.next_entry::<IgnoredAny, Members<IgnoredAny, Measure>>()?
        {
            self.has_a_measure |= !measures.is_empty();
        }
        Ok(self)
    }
}

/// Reads a file. Every measure gates by default.
fn read(file: File, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for (benchmark, measures) in &file.0 {
        for (name, measure) in &measures.0 {
            let usual = usual_unit(name, builder.reader);
            builder.put(
                benchmark,
                Metric::main(name, usual),
                Data::Value(measure.value.0),
            )?;
        }
    }
    Ok(())
}

/// The conventional unit of a built-in measure, unless the user's settings override it.
fn usual_unit(name: &str, reader: &Reader) -> Option<&'static str> {
    // The unit is only a convention, so a unit that the config declares for this metric wins.
    if reader.declaration(name).is_some_and(|it| it.unit.is_some()) {
        return None;
    }
    let usual = match &*name.to_lowercase() {
        "latency" => "ns",
        "throughput" => "ops/s",
        "file-size" => "B",
        "build-time" => "s",
        _ => return None,
    };
    // So does the user's unit for the whole file, if it measures the same kind of quantity.
    if let Some(given) = &reader.unit
        && usual.parse().is_ok_and(|usual| given.same_kind(&usual))
    {
        return None;
    }
    Some(usual)
}

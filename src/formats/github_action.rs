//! The custom JSON of github-action-benchmark. Its bigger-is-better and smaller-is-better files look the same.

use serde::Deserialize;

use super::builder::{Data, Direction, Metric};
use super::definition::Definition;
use super::number::Number;
use super::{Error, ResultsBuilder};

pub const FORMAT: Definition = Definition {
    names: &["github-action-benchmark"],
    help: "github-action-benchmark's custom JSON",
    in_each_record: Some("\"value\""),
    weak_marks: &["name", "value"],
    has_shape: |it| it.has("name") && it.has("value") && !it.has("benchmark") && !it.has("samples"),
    read_json: Some(|documents, builder| read(documents.take()?, builder)),
    ..Definition::BLANK
};

/// One item of the array.
#[derive(Deserialize)]
struct Item {
    name: String,
    unit: Option<String>,
    value: Number,
}

/// Reads the items. The user must give the direction, since even the unit does not imply it: the
/// action's own example has free memory, in megabytes, as bigger-is-better.
fn read(items: Vec<Item>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for Item { name, unit, value } in &items {
        let unit = unit.as_deref().filter(|unit| !unit.trim().is_empty());
        builder.put(
            name,
            Metric::main("value", unit).direction(Direction::Withheld),
            Data::Value(value.0),
        )?;
    }
    Ok(())
}

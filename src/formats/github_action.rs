//! The custom JSON of github-action-benchmark. Its bigger-is-better and smaller-is-better files look the same.

use serde::Deserialize;

use super::builder::{Data, Metric, Way};
use super::number::Number;
use super::{Error, ResultsBuilder};

/// One item of the array.
#[derive(Deserialize)]
pub struct Item {
    name: String,
    unit: Option<String>,
    value: Number,
}

/// Reads the items. The user must give the direction, since even the unit does not imply it: the
/// action's own example has free memory, in megabytes, as bigger-is-better.
pub fn read(items: Vec<Item>, builder: &mut ResultsBuilder) -> Result<(), Error> {
    for Item { name, unit, value } in &items {
        let unit = unit.as_deref().filter(|unit| !unit.trim().is_empty());
        builder.put(
            name,
            Metric::main("value", unit).way(Way::Withheld),
            Data::Value(value.0),
        )?;
    }
    Ok(())
}

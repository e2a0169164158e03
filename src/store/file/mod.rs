//! Converts between the text of one baseline file and a [`BaselineSet`].

mod read;

use serde::Serialize;
use serde_yaml::{Mapping, Value};

use super::yaml::{self, Aliases, Mistake, layout};
use crate::model::BaselineSet;
pub use read::{line_of, parse};

/// The version of the format.
const VERSION: u32 = 1;

/// Renders the text of a new file.
pub fn render(set: &BaselineSet) -> Result<String, String> {
    let source: String = layout::children(&document(set))
        .map(|(key, value)| layout::block_entry(key, value, 1, "\n"))
        .collect();
    verified(format!("{}\n", source.trim_start()), set)
}

/// Edits `source`, which parses to `old`, so that it parses to `new`. Comments and all unchanged
/// text are kept.
pub fn edit(source: &str, old: &BaselineSet, new: &BaselineSet) -> Result<String, String> {
    let patched = |aliases| {
        let root = yaml::outline(source).ok_or("it is not valid YAML")?;
        Ok::<_, String>(yaml::patch(
            source,
            &root,
            &document(old),
            &document(new),
            aliases,
        ))
    };
    verified(patched(Aliases::Keep)?, new).or_else(|_| verified(patched(Aliases::Expand)?, new))
}

/// Returns `source` only if it parses back to `meant`, so that a faulty edit is never saved.
fn verified(source: String, meant: &BaselineSet) -> Result<String, String> {
    match parse(&source) {
        Ok(read) if read == *meant => Ok(source),
        Ok(_) => {
            Err("its YAML is laid out in a way that cannot be edited safely; simplify it".into())
        }
        Err(Mistake(_, cause)) => Err(format!("it would not read back ({cause})")),
    }
}

/// The document of a set.
fn document(set: &BaselineSet) -> Value {
    let mut benchmarks = Value::Mapping(Mapping::new());
    for (id, entry) in &set.entries {
        benchmarks[id.benchmark.as_str()][id.metric.as_str()] = fields(entry);
    }
    let mut document = Value::Null;
    document["version"] = VERSION.into();
    document["subtype"] = fields(&set.subtype);
    if !set.cards.is_empty() {
        document["cards"] = fields(&set.cards);
    }
    document["benchmarks"] = benchmarks;
    document
}

/// A value without the fields that it does not have.
fn fields(value: &impl Serialize) -> Value {
    let mut value = serde_yaml::to_value(value).expect("baselines hold only texts and numbers");
    if let Value::Mapping(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
        fields.shrink_to_fit();
    }
    value
}

#[cfg(test)]
mod tests;

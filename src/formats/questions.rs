//! What a table leaves open. It is asked once, with the lines that answer it.

use indexmap::IndexSet;

use super::Error;
use super::meanings::Meaning;
use super::titles::Title;
use crate::model::{Better, Reader, Unit};

/// The open points, and the settings that would settle them.
#[derive(Default)]
pub struct Questions {
    points: IndexSet<String>,
    /// Whether `keys` is among the answers.
    needs_keys: bool,
    /// The titles of the key columns, and of those that may be.
    pub keys: IndexSet<String>,
    exclude: IndexSet<String>,
    /// The gating metrics that the file gives no unit of their own, each with the unit that it shares with the others.
    without_unit: Vec<(String, Option<Unit>)>,
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|it| format!("`{it}`"))).join(", ")
}

/// What a metric's name says that it is, if that limits its unit.
fn kind(name: &str) -> Option<Meaning> {
    let title = Title::of(name);
    match (title.meaning, title.sense) {
        (Some(Meaning::Amount), _) => title.meaning,
        (_, Some(Better::Lower)) => Some(Meaning::Time),
        (_, Some(Better::Higher)) => Some(Meaning::Rate),
        _ => None,
    }
}

impl Questions {
    /// Asks whether a column is a key. `why` says what leaves that open.
    pub fn ask_of_key(&mut self, column: &str, why: String) {
        self.needs_keys = true;
        self.keys.insert(column.into());
        self.points.insert(why);
    }

    /// Notes a gating metric whose unit is the user's `unit`, or that of a `unit` column which serves several.
    pub fn note_shared_unit(&mut self, name: &str, unit: Option<&Unit>) {
        let entry = (name.to_owned(), unit.cloned());
        if !self.without_unit.contains(&entry) {
            self.without_unit.push(entry);
        }
    }

    /// One unit serves only columns of one kind: its own, or else that of the first whose name has one.
    fn ask_of_units(&mut self) -> bool {
        self.without_unit
            .retain(|(name, _)| !self.keys.contains(name));
        let first = self.without_unit.iter().find_map(|(name, _)| kind(name));
        let mut lacking = Vec::new();
        for (name, unit) in &self.without_unit {
            let served = match unit {
                Some(unit) if unit.is_timed() => Some(if unit.is_time() {
                    Meaning::Time
                } else {
                    Meaning::Rate
                }),
                // A count such as `cycles` may well be a latency.
                _ => first,
            };
            if kind(name).is_some_and(|own| Some(own) != served) {
                self.points.insert(match unit {
                    Some(unit) => format!("`{name}` does not look like a figure in {unit}"),
                    None => format!("`{name}` is unlike the other figures that have no unit"),
                });
                self.exclude.insert(name.clone());
            } else if unit.is_none() {
                lacking.push(name);
            }
        }
        if !lacking.is_empty() {
            self.points.insert(format!(
                "{} needs a `unit`, which the file does not give",
                listed(lacking.iter().copied())
            ));
        }
        !lacking.is_empty()
    }

    /// Fails if anything is open.
    pub fn finish(mut self, reader: &Reader) -> Result<(), Error> {
        let needs_unit = self.ask_of_units();
        if self.points.is_empty() {
            return Ok(());
        }
        let list = |names: Vec<String>| {
            let quoted = names
                .into_iter()
                .map(|it| serde_json::Value::from(it).to_string());
            format!("[{}]", Vec::from_iter(quoted).join(", "))
        };
        let mut lines = vec![
            Vec::from_iter(self.points).join("; "),
            "Check these lines, and add them to the benchmark. With --results, give them as --key, --exclude and --unit.".into(),
        ];
        if self.needs_keys {
            lines.push(format!("keys = {}", list(self.keys.into_iter().collect())));
        }
        if !self.exclude.is_empty() {
            let all = reader
                .exclude
                .iter()
                .map(ToString::to_string)
                .chain(self.exclude);
            lines.push(format!(
                "exclude = {}  # or give each its unit, in its title or in a [[benchmark.metric]]",
                list(all.collect())
            ));
        }
        if needs_unit {
            lines.push(r#"unit = "?"  # such as "ms" or "GB/s""#.into());
        }
        Err(Error::Malformed(lines.join("\n")))
    }
}

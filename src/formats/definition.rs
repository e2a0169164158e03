//! What a format tells the rest of perf-gate about itself.

use super::builder::ResultsBuilder;
use super::documents::Documents;
use super::marks::Marked;
use super::table::Table;
use super::{Error, cases};
use crate::model::Format;

type ReadJson = fn(&mut Documents, &mut ResultsBuilder) -> Result<(), Error>;

/// A format's names, its marks, its readers, and how its harness picks cases.
pub struct Definition {
    /// Its name, and then any aliases.
    pub names: &'static [&'static str],
    /// What `--help` says of it.
    pub help: &'static str,
    /// The sets of keys that each identify a JSON document. For an array, the keys of its first item count.
    pub marks: &'static [&'static [&'static str]],
    /// Keys that other programs write too, and which only `has_shape` looks at.
    pub weak_marks: &'static [&'static str],
    /// Whether a document that has no format's marks is this one's.
    pub has_shape: fn(&Marked) -> bool,
    /// What stands once in each record of a document that is parsed whole, so that a huge one can be refused first.
    pub in_each_record: Option<&'static str>,
    /// Reads the JSON document at the cursor.
    pub read_json: Option<ReadJson>,
    /// Whether a text is its log.
    pub is_log: fn(&str) -> bool,
    /// Reads a text for which `is_log` holds.
    pub read_log: fn(&str, &mut ResultsBuilder) -> Result<(), Error>,
    /// Whether a table is one of its own.
    pub is_table: fn(&Table) -> bool,
    /// Reads tables for which `is_table` holds.
    pub read_tables: fn(&[Table], &mut ResultsBuilder) -> Result<(), Error>,
    /// Whether it is a mere layout, whose columns the user may have to explain.
    pub takes_any_columns: bool,
    /// The arguments that make its harness run these cases and no others, or why there are none.
    pub pick_cases: fn(&[&str]) -> Result<Vec<String>, String>,
    /// The options that its harness binds to the case before them, and that must therefore precede those arguments.
    pub before_cases: &'static [&'static str],
    /// The variable that tells its harness where to write.
    pub output_variable: Option<&'static str>,
}

impl Definition {
    /// A format that recognises nothing, from which each takes what it does not define.
    pub const BLANK: Self = Self {
        names: &[],
        help: "",
        marks: &[],
        weak_marks: &[],
        has_shape: |_| false,
        in_each_record: None,
        read_json: None,
        is_log: |_| false,
        read_log: |_, _| Err(Error::Unrecognised),
        is_table: |_| false,
        read_tables: |_, _| Err(Error::Unrecognised),
        takes_any_columns: false,
        pick_cases: cases::as_arguments,
        before_cases: &[],
        output_variable: None,
    };

    /// Its name.
    pub fn format(&self) -> Format {
        Format(self.names[0])
    }
}

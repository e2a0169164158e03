//! Reports as text. Renderers decide nothing and do no I/O.

pub mod contrast;
pub mod rebaseline;
pub mod table;
pub mod terminal;
mod words;

/// Any of the JSON documents.
pub fn json<T: serde::Serialize>(document: &T) -> String {
    serde_json::to_string_pretty(document).expect("documents have only text keys") + "\n"
}

//! Reports as text. Renderers decide nothing and do no I/O.

mod advice;
pub mod annotations;
pub mod bisection;
pub mod bmf;
mod commands;
pub mod compare;
mod cost;
pub mod diff;
pub mod escape;
mod explanation;
pub mod fleet;
pub mod html;
pub mod issue;
pub mod junit;
pub mod markdown;
pub mod rebaseline;
pub mod releases;
mod results;
mod rules;
pub mod table;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod trends;
pub mod watch;
pub mod words;

/// Any of the JSON documents.
pub fn json<T: serde::Serialize>(document: &T) -> String {
    let text =
        serde_json::to_string_pretty(document).expect("documents have only text keys") + "\n";
    escape::hiding_commands(text, r"\u005b")
}

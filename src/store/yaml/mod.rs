//! YAML as text: where each node lies, and how to change some without touching the rest.
//!
//! The lossless-editing crates that we tried either drop keys or search a mapping once per edit,
//! which is quadratic in a file of 100,000 metrics. Splicing at the parser's spans is linear.

mod outline;
mod patch;
mod tree;

pub use outline::{Node, outline};
pub use patch::{Aliases, patch};
pub use tree::Tree;

/// A mistake, and its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake(pub usize, pub String);

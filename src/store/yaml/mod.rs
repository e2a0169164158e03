//! YAML as text: how to read it in one pass, where each node lies, and how to change some without touching the rest.
//!
//! The lossless-editing crates that we tried either drop keys or search a mapping once per edit,
//! which is quadratic in a file of 100,000 metrics. Splicing at the parser's spans is linear.

mod events;
mod outline;
mod patch;
mod read;
mod tree;

pub use outline::outline;
pub use patch::{Aliases, patch};
pub use read::read;
pub use tree::{Tree, key_line};

/// A mistake, and its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake(pub usize, pub String);

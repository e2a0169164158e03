//! What baselines need of YAML beside serde_yaml: limits, the line of a key, and edits that keep comments.
//!
//! The crates for lossless editing either drop keys or search a mapping once per edit, which is
//! quadratic in a file of 100,000 metrics. Splicing at a parser's spans is linear.

pub mod layout;
pub mod limits;
mod outline;
mod patch;

pub use outline::outline;
pub use patch::{Aliases, patch};

/// A mistake, and its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake(pub usize, pub String);

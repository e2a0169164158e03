//! The cases of a command: the results that its harness can run without the others.

use std::collections::BTreeSet;

use super::Format;

/// Some cases of one benchmark.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cases {
    /// The format of the benchmark's output, which tells how its harness picks cases.
    pub format: Option<Format>,
    /// Their names in that output, after any `rename`.
    pub names: BTreeSet<String>,
}

//! The cases of a command: the results that its harness can run without the others.

use std::collections::BTreeSet;

use super::{Benchmark, Format, Output, Workload};

/// The placeholder that becomes a harness's arguments for picking cases.
pub const CASES: &str = "cases";

/// Some cases of one benchmark.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cases {
    /// The format of the benchmark's output, which tells how its harness picks cases.
    pub format: Option<Format>,
    /// Their names in that output, after any `rename`.
    pub names: BTreeSet<String>,
}

impl Benchmark {
    /// Whether a process run can be narrowed to some of its cases.
    ///
    /// The client of a server cannot. Its cost lies in the server's start, and its sweep has points.
    pub fn can_narrow(&self) -> bool {
        match &self.workload {
            Workload::Command(command, Output::Results(_)) => {
                self.service.is_none() && command.uses(CASES)
            }
            _ => false,
        }
    }

    /// The format of its output, if the config names that.
    pub fn named_format(&self) -> Option<Format> {
        match &self.workload {
            Workload::Command(_, Output::Results(reader)) => reader.format,
            _ => None,
        }
    }
}

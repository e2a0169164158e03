//! What became of the benchmarks whose sides were to share a process.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Measurements;

/// What earlier rounds have shown of each benchmark, by name.
#[derive(Default)]
pub struct PairHistory {
    /// Its sides need a process each.
    pub apart: BTreeSet<String>,
    /// Its outputs have been compared, which once is enough.
    pub compared: BTreeSet<String>,
    /// The fault that it had while its sides shared a process.
    pub faults: BTreeMap<String, String>,
}

impl PairHistory {
    /// Warns of each fault that neither side had again, and that so cannot be charged to either.
    pub fn warnings(&self, measurements: &Measurements) -> Vec<String> {
        let base = measurements
            .base
            .iter()
            .flat_map(|it| it.readings.failures());
        let failed: BTreeSet<&str> = measurements
            .readings
            .failures()
            .chain(base)
            .map(|(id, _)| &*id.benchmark)
            .collect();
        let unexplained = self
            .faults
            .iter()
            .filter(|(name, _)| !failed.contains(name.as_str()));
        let warning = |(name, cause)| {
            format!(
                "{name}: one of its sides failed once and not again, so it may have a race: {cause}"
            )
        };
        unexplained.map(warning).collect()
    }
}

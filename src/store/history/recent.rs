//! Reads the newest figures of one subtype, from which a check learns its metrics' noise.

use std::collections::BTreeMap;

use polars::prelude::*;

use super::table::{self, text};
use super::{Archive, stacked};
use crate::model::{Figure, MetricId, Subtype};

/// The number of a subtype's files that are used. A runner's noise changes over the months.
const FILES: usize = 30;
/// The search for them ends after this many files, so that a long history does not delay a check.
const SEARCHED: usize = 512;

/// The figures of rows that agree on these can differ only by noise or by the code.
const SETUP: [&str; 8] = [
    "benchmark",
    "metric",
    "unit",
    "method",
    "card",
    "driver",
    "clocks",
    "power_limit_w",
];

/// Each setup's figures of one metric, newest first. A figure comes with its number of process runs.
pub type BySetup = Vec<Vec<(f64, u32)>>;

impl Archive {
    /// The valid figures in a subtype's newest files. Whatever cannot be read is left out.
    pub fn recent(&self, subtype: &Subtype) -> BTreeMap<MetricId, BySetup> {
        let names = self.checks().unwrap_or_default();
        let newest: Vec<_> = names.iter().rev().take(SEARCHED).collect();
        let columns = [&SETUP[..], &["subtype", "faults", "value", "runs"]].concat();
        // A file holds one check, so its first row speaks for the others.
        let is_wanted = |rows: &DataFrame| {
            rows.height() > 0
                && text(rows, "subtype", 0) == Some(subtype.as_str())
                && text(rows, "faults", 0).is_none()
        };
        let tables = self.read(&newest, &columns).flatten().filter(is_wanted);
        let rows = stacked(tables.take(FILES));
        rows.and_then(|rows| by_setup(&rows).ok())
            .unwrap_or_default()
    }
}

fn by_setup(rows: &DataFrame) -> PolarsResult<BTreeMap<MetricId, BySetup>> {
    let (values, runs) = (rows["value"].f64()?, rows["runs"].i64()?);
    let figure = |row| {
        let value = values.get(row).filter(|it| Figure::USABLE.contains(it))?;
        let runs = runs.get(row).and_then(|it| it.try_into().ok());
        Some((value, runs.unwrap_or(1)))
    };
    let mut metrics = BTreeMap::<_, BySetup>::new();
    for group in table::groups(rows, &SETUP)? {
        let name = |column| text(rows, column, group[0]);
        if let Some((benchmark, metric)) = name("benchmark").zip(name("metric")) {
            let setups = metrics.entry(MetricId::new(benchmark, metric));
            setups
                .or_default()
                .push(group.into_iter().filter_map(figure).collect());
        }
    }
    Ok(metrics)
}

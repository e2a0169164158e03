//! Reads the newest figures of one subtype, from which a check learns its metrics' noise.

use std::collections::BTreeMap;

use super::table::Row;
use super::{Archive, BATCH};
use crate::model::{Figure, MetricId, Subtype};

/// The number of a subtype's files that are used. A runner's noise changes over the months.
const FILES: usize = 30;
/// The search for them ends after this many files, so that a long history does not delay a check.
const SEARCHED: usize = 512;

const COLUMNS: &[&str] = &[
    "version",
    "subtype",
    "benchmark",
    "metric",
    "value",
    "unit",
    "runs",
    "method",
    "card",
    "driver",
    "clocks",
    "power_limit_w",
    "faults",
];

/// Each setup's figures of one metric, newest first. A figure comes with its number of process runs.
pub type BySetup = BTreeMap<String, Vec<(f64, u32)>>;

impl Archive {
    /// The valid figures in a subtype's newest files. Whatever cannot be read is left out.
    pub fn recent(&self, subtype: &Subtype) -> BTreeMap<MetricId, BySetup> {
        let names = self.names().unwrap_or_default();
        let newest: Vec<_> = names.iter().rev().take(SEARCHED).collect();
        let is_wanted = |row: &Row| row.subtype == Some(subtype.as_str()) && row.faults.is_none();
        let mut metrics = BTreeMap::new();
        let mut files = 0;
        for batch in newest.chunks(BATCH) {
            self.read(batch, COLUMNS, |_, table| {
                // A file holds one check, so its first row speaks for the others.
                let mut rows = table.rows().peekable();
                if files < FILES && rows.peek().is_some_and(is_wanted) {
                    files += 1;
                    for row in rows {
                        add(&mut metrics, &row);
                    }
                }
            });
            if files == FILES {
                break;
            }
        }
        metrics
    }
}

fn add(metrics: &mut BTreeMap<MetricId, BySetup>, row: &Row) {
    let (Some(benchmark), Some(metric), Some(value)) = (row.benchmark, row.metric, row.value)
    else {
        return;
    };
    if !Figure::USABLE.contains(&value) {
        return;
    }
    let runs = u32::try_from(row.runs.unwrap_or(1)).unwrap_or(1);
    let setups = metrics.entry(MetricId::new(benchmark, metric)).or_default();
    setups.entry(setup(row)).or_default().push((value, runs));
}

/// A key that is equal for rows whose figures can differ only by noise or by the code.
fn setup(row: &Row) -> String {
    let texts = [row.card, row.driver, row.method, row.clocks, row.unit];
    format!("{texts:?} {:?}", row.power_limit_w)
}

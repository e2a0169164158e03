//! The limit on what a whole config may expand to, which is checked before each table is expanded.

use super::schema::RawBenchmark;
use crate::plan::Service;

/// The most benchmarks in a config, where each point of a sweep and each launch of a kernel counts as one.
const MAX_POINTS: usize = 100_000;
/// Each point has its own copy of its table's settings, and this bounds the text of all those copies.
const MAX_BYTES: usize = 128 << 20;

/// What the tables so far expand to.
pub struct Expansion {
    /// Where each table's name stands in the config, and then where the config ends.
    offsets: Vec<usize>,
    tables: usize,
    points: usize,
    bytes: usize,
}

impl Expansion {
    /// Starts with nothing counted, for the tables of a config of `length` bytes.
    pub fn new(tables: &[RawBenchmark], length: usize) -> Self {
        let names = tables.iter().map(|table| table.name.span().start);
        Self {
            offsets: names.chain([length]).collect(),
            tables: 0,
            points: 0,
            bytes: 0,
        }
    }

    /// Counts the next table. The text of an error follows the benchmark's name.
    pub fn add(&mut self, table: &RawBenchmark, service: Option<&Service>) -> Result<(), String> {
        let mut bytes = self.offsets[self.tables + 1].saturating_sub(self.offsets[self.tables]);
        self.tables += 1;
        let mut axes: Vec<&Vec<toml::Value>> = table.axes.values().collect();
        if let Some(kernel) = &table.kernel {
            axes.extend(kernel.get_ref().axis_values());
        }
        let mut points = 1_usize;
        for values in axes {
            points = points.saturating_mul(values.len());
            // A point holds one value of each axis, and not the whole list.
            let listed: usize = values
                .iter()
                .skip(1)
                .map(|value| value.to_string().len() + 1)
                .sum();
            bytes = bytes.saturating_sub(listed);
        }
        // One table with too many points gets the error of its own kind, which is more exact.
        let points = points.min(super::kernel::MAX_LAUNCHES);
        bytes += service.map_or(0, |service| format!("{service:?}").len());
        self.points += points;
        self.bytes += points * bytes;
        if self.points > MAX_POINTS {
            return Err(format!(
                "takes the config over the limit of {MAX_POINTS} benchmarks, points and launches"
            ));
        }
        if self.bytes > MAX_BYTES {
            return Err(format!(
                "takes the config over the limit of {} MiB, once its axes are expanded",
                MAX_BYTES >> 20
            ));
        }
        Ok(())
    }
}

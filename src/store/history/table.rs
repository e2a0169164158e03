//! The Parquet table: a row for each metric of a run. Columns may be added, never changed.

use std::io::Cursor;
use std::panic::{self, UnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use polars::prelude::DataType::{Boolean, Float64, Int64, String as Text};
use polars::prelude::*;

/// The version of the schema.
pub const VERSION: i64 = 1;

/// docs/history.md describes the columns.
pub const COLUMNS: [(&str, DataType); 36] = [
    ("version", Int64),
    ("run", Text),
    ("time", Text),
    ("commit", Text),
    ("committed", Text),
    ("subtype", Text),
    ("benchmark", Text),
    ("metric", Text),
    ("value", Float64),
    ("unit", Text),
    ("better", Text),
    ("runs", Int64),
    ("mean", Float64),
    ("sd", Float64),
    ("method", Text),
    ("verdict", Text),
    ("against", Text),
    ("baseline", Float64),
    ("change", Float64),
    ("threshold", Float64),
    ("accepted_from", Float64),
    ("accepted", Text),
    ("outcome", Text),
    ("stage", Text),
    ("card", Text),
    ("driver", Text),
    ("clocks", Text),
    ("lowest_sm_mhz", Float64),
    ("temperature_c", Float64),
    ("power_limit_w", Float64),
    ("host_cpu", Text),
    ("faults", Text),
    ("workload", Text),
    ("base", Text),
    ("uncommitted", Boolean),
    ("filtered", Boolean),
];

/// Only the night watch's files have this column, which holds what it knows as JSON.
pub const NOTE: (&str, DataType) = ("note", Text);

/// The names of all columns.
pub fn names() -> [&'static str; COLUMNS.len()] {
    COLUMNS.map(|(name, _)| name)
}

/// A table as a Parquet file. A column that it lacks is null.
pub fn encode(table: &DataFrame) -> PolarsResult<Vec<u8>> {
    let column = |(name, kind): &(&str, DataType)| match table.column(name) {
        Ok(column) => column.clone(),
        Err(_) => Column::full_null((*name).into(), table.height(), kind),
    };
    let columns = COLUMNS
        .iter()
        .map(column)
        .chain(table.column(NOTE.0).cloned());
    let mut table = DataFrame::new(table.height(), columns.collect())?;
    let mut bytes = Vec::new();
    ParquetWriter::new(&mut bytes)
        .with_compression(ParquetCompression::Snappy)
        .set_parallel(false)
        .finish(&mut table)?;
    Ok(bytes)
}

/// Reads the `wanted` columns of a file, in the schema's order. One that the file lacks is null.
pub fn decode(bytes: Vec<u8>, wanted: &[&str]) -> Result<DataFrame, String> {
    quietly(|| decode_or_panic(bytes, wanted)).unwrap_or(Err("it is damaged".into()))
}

fn decode_or_panic(bytes: Vec<u8>, wanted: &[&str]) -> Result<DataFrame, String> {
    let damaged = |error: PolarsError| format!("it is damaged: {error}");
    let mut reader = ParquetReader::new(Cursor::new(bytes)).read_parallel(ParallelStrategy::None);
    let schema = reader.schema().map_err(damaged)?;
    let needed = ["version", "run", "benchmark", "value"];
    if !needed.iter().all(|name| schema.contains(name)) {
        return Err("it is not a perf-gate history table".into());
    }
    let stored = schema.iter_names().enumerate();
    let stored = stored.filter(|(_, name)| *name == "version" || wanted.contains(&name.as_str()));
    let places = stored.map(|(place, _)| place).collect();
    let stored = reader.with_projection(Some(places)).finish();
    let stored = stored.map_err(damaged)?;

    let versions = stored["version"].i64();
    if let Some(newest) = versions.ok().and_then(ChunkAgg::max)
        && newest > VERSION
    {
        return Err(format!(
            "it is of version {newest}; upgrade perf-gate to read it"
        ));
    }
    let mut columns = Vec::new();
    for (name, kind) in COLUMNS
        .iter()
        .chain([&NOTE])
        .filter(|(name, _)| wanted.contains(name))
    {
        let place = stored.get_column_index(name);
        // Another program may give a column with no value any type.
        match place.map(|it| &stored[it]) {
            Some(column) if column.dtype() == kind => columns.push(column.clone()),
            Some(column) if column.null_count() < column.len() => {
                return Err(format!(
                    "it is damaged: its column `{name}` has the wrong type"
                ));
            }
            _ => columns.push(Column::full_null((*name).into(), stored.height(), kind)),
        }
    }
    DataFrame::new(stored.height(), columns).map_err(damaged)
}

/// Runs `work`, and returns `None` without printing anything if it panics. polars panics on some
/// damaged files, which should not be reported as a bug in perf-gate.
fn quietly<T>(work: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    static HOOK: Once = Once::new();
    static AT_WORK: AtomicUsize = AtomicUsize::new(0);
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if AT_WORK.load(Ordering::SeqCst) == 0 {
                usual(info);
            }
        }));
    });
    AT_WORK.fetch_add(1, Ordering::SeqCst);
    let result = panic::catch_unwind(work);
    AT_WORK.fetch_sub(1, Ordering::SeqCst);
    result.ok()
}

/// The rows whose text in a column passes a test.
pub fn filter(
    table: &DataFrame,
    column: &str,
    is_wanted: impl Fn(Option<&str>) -> bool,
) -> PolarsResult<DataFrame> {
    let mask: BooleanChunked = table[column].str()?.iter().map(is_wanted).collect();
    table.filter(&mask)
}

/// The numbers of the rows in each group that agrees on some columns, in the table's order.
pub fn groups(table: &DataFrame, columns: &[&str]) -> PolarsResult<Vec<Vec<usize>>> {
    let grouped = table.group_by_stable(columns.iter().copied())?;
    let rows = |group| match group {
        GroupsIndicator::Idx((_, rows)) => rows.iter().map(|row| *row as usize).collect(),
        GroupsIndicator::Slice([first, count]) => {
            (first as usize..(first + count) as usize).collect()
        }
    };
    Ok(grouped.get_groups().iter().map(rows).collect())
}

/// The truth value in one row of a column, if it is not null.
pub fn flag(table: &DataFrame, column: &str, row: usize) -> Option<bool> {
    table[column].bool().ok()?.get(row)
}

/// The text in one row of a column, if it is not null.
pub fn text<'a>(table: &'a DataFrame, column: &str, row: usize) -> Option<&'a str> {
    table[column].str().ok()?.get(row)
}

//! The Parquet table: a row for each metric of a run. Columns may be added, never changed.

use std::io::Cursor;
use std::panic::{self, UnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use polars::prelude::{
    Column, DataFrame, FileMetadata, ParallelStrategy, ParquetCompression, ParquetReader,
    ParquetWriter, PlSmallStr, PolarsError, PolarsResult, SerReader,
};

/// The version of the schema.
pub const VERSION: i64 = 1;

/// A function that returns a column's cell, given the row's index.
type Cells<'a, T> = Box<dyn Fn(usize) -> Option<T> + 'a>;

/// A type that a column can have.
trait Cell<'a>: Copy + 'a {
    fn cells(column: &'a Column) -> PolarsResult<Cells<'a, Self>>;
    fn csv(self) -> String;

    /// Returns the text as a cell if this is the text type, and `None` for other types.
    fn of_text(_: &'a str) -> Option<Self> {
        None
    }
}

impl<'a> Cell<'a> for &'a str {
    fn cells(column: &'a Column) -> PolarsResult<Cells<'a, Self>> {
        let typed = column.str()?;
        Ok(Box::new(|row| typed.get(row)))
    }

    fn of_text(text: &'a str) -> Option<Self> {
        Some(text)
    }

    /// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
    fn csv(self) -> String {
        let is_live =
            self.starts_with(['\t', '\r']) || self.trim_start().starts_with(['=', '+', '-', '@']);
        if is_live {
            format!("'{self}")
        } else {
            self.into()
        }
    }
}

impl<'a> Cell<'a> for f64 {
    fn cells(column: &'a Column) -> PolarsResult<Cells<'a, Self>> {
        let typed = column.f64()?;
        Ok(Box::new(|row| typed.get(row)))
    }

    fn csv(self) -> String {
        self.to_string()
    }
}

impl<'a> Cell<'a> for i64 {
    fn cells(column: &'a Column) -> PolarsResult<Cells<'a, Self>> {
        let typed = column.i64()?;
        Ok(Box::new(|row| typed.get(row)))
    }

    fn csv(self) -> String {
        self.to_string()
    }
}

/// Names each column once, for the row's type, for writing, for reading and for CSV.
macro_rules! columns {
    ($($name:ident: $type:ty,)*) => {
        /// One metric of one run. docs/history.md describes the columns.
        #[derive(Debug, Clone, Copy, Default, PartialEq)]
        pub struct Row<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Row<'a> {
            /// The names of the columns.
            pub const COLUMNS: &'static [&'static str] = &[$(stringify!($name)),*];

            /// Its fields as CSV has them.
            pub fn csv(&self) -> impl Iterator<Item = String> {
                [$(self.$name.map(Cell::csv).unwrap_or_default()),*].into_iter()
            }

            fn is_text(name: &str) -> bool {
                $((name == stringify!($name) && <$type>::of_text("").is_some()))||*
            }

            fn columns(rows: &[Self]) -> Vec<Column> {
                vec![$(Column::new(stringify!($name).into(), rows.iter().map(|row| row.$name).collect::<Vec<_>>())),*]
            }

            fn all(table: &'a Table) -> PolarsResult<impl Iterator<Item = Self>> {
                $(let $name = table.cells::<$type>(stringify!($name))?;)*
                Ok((0..table.frame.height()).map(move |row| Self { $($name: $name.as_ref().and_then(|cell| cell(row)),)* }))
            }
        }
    };
}

columns! {
    version: i64,
    run: &'a str,
    time: &'a str,
    commit: &'a str,
    committed: &'a str,
    subtype: &'a str,
    benchmark: &'a str,
    metric: &'a str,
    value: f64,
    unit: &'a str,
    better: &'a str,
    runs: i64,
    mean: f64,
    sd: f64,
    method: &'a str,
    verdict: &'a str,
    against: &'a str,
    baseline: f64,
    change: f64,
    threshold: f64,
    accepted_from: f64,
    accepted: &'a str,
    outcome: &'a str,
    stage: &'a str,
    card: &'a str,
    driver: &'a str,
    clocks: &'a str,
    lowest_sm_mhz: f64,
    temperature_c: f64,
    power_limit_w: f64,
    host_cpu: &'a str,
    faults: &'a str,
}

/// The rows as a Parquet file.
pub fn encode(rows: &[Row]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let writer = ParquetWriter::new(&mut bytes)
        .with_compression(ParquetCompression::Snappy)
        .set_parallel(false);
    let written = DataFrame::new(rows.len(), Row::columns(rows))
        .and_then(|mut frame| writer.finish(&mut frame));
    written.map(|_| bytes).map_err(|error| error.to_string())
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

/// The rows of one file.
pub struct Table {
    frame: DataFrame,
    /// The columns that have one text in every row. Most do, and decoding them would be most of the work.
    constants: Vec<(PlSmallStr, String)>,
}

impl Table {
    /// Reads those of the `wanted` columns that a file has.
    pub fn decode(bytes: Vec<u8>, wanted: &[&str]) -> Result<Self, String> {
        quietly(|| Self::decode_or_panic(bytes, wanted)).unwrap_or(Err("it is damaged".into()))
    }

    fn decode_or_panic(bytes: Vec<u8>, wanted: &[&str]) -> Result<Self, String> {
        let damaged = |error: PolarsError| format!("it is damaged: {error}");
        let mut reader =
            ParquetReader::new(Cursor::new(bytes)).read_parallel(ParallelStrategy::None);
        let schema = reader.schema().map_err(damaged)?;
        let footer = reader.get_metadata().map_err(damaged)?;
        if !["version", "run", "benchmark", "value"]
            .iter()
            .all(|name| schema.contains(name))
        {
            return Err("it is not a perf-gate history table".into());
        }
        let mut constants = Vec::new();
        let mut places = Vec::new();
        for (place, name) in schema
            .iter_names()
            .enumerate()
            .filter(|(_, name)| wanted.contains(&name.as_str()))
        {
            match foreseen(footer, name) {
                Some(Some(text)) => constants.push((name.clone(), text)),
                // The column is all null, so there is nothing to read.
                Some(None) => {}
                None => places.push(place),
            }
        }
        let table = Self {
            frame: reader
                .with_projection(Some(places))
                .finish()
                .map_err(damaged)?,
            constants,
        };
        let versions = table.cells::<i64>("version").map_err(damaged)?;
        let newest = versions.and_then(|cell| (0..table.frame.height()).filter_map(cell).max());
        if let Some(version) = newest
            && version > VERSION
        {
            return Err(format!(
                "it is of version {version}; upgrade perf-gate to read it"
            ));
        }
        // Check the columns' types now, so that `rows` cannot fail.
        Row::all(&table).map(drop).map_err(damaged)?;
        Ok(table)
    }

    /// A column that is absent or all null, whatever type another program gave it, has no cells.
    fn cells<'a, T: Cell<'a>>(&'a self, name: &str) -> PolarsResult<Option<Cells<'a, T>>> {
        let constant = self.constants.iter().find(|(constant, _)| constant == name);
        if let Some(cell) = constant.and_then(|(_, text)| T::of_text(text)) {
            return Ok(Some(Box::new(move |_| Some(cell))));
        }
        let column = self
            .frame
            .columns()
            .iter()
            .find(|column| column.name() == name);
        column
            .filter(|column| column.null_count() < column.len())
            .map(T::cells)
            .transpose()
    }

    /// Iterates over the rows. A column that was not read is null.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        Row::all(self).expect("the columns' types were checked")
    }
}

/// Uses the footer's statistics to avoid decoding a constant column. Returns `Some(Some(text))` if
/// every row has that text, `Some(None)` if all are null, and `None` if it must be decoded.
fn foreseen(footer: &FileMetadata, name: &str) -> Option<Option<String>> {
    let [group] = &footer.row_groups[..] else {
        return None;
    };
    let statistics = group
        .columns_under_root_iter(name)?
        .next()?
        .statistics(&footer.footer_buf)?
        .ok()?
        .serialize();
    match statistics.null_count? {
        0 if Row::is_text(name) && statistics.min_value == statistics.max_value => {
            String::from_utf8(statistics.min_value?).ok().map(Some)
        }
        nulls => (nulls > 0 && nulls as usize == group.num_rows()).then_some(None),
    }
}

//! The Parquet table: a row for each metric of a run. Columns may be added, never changed.

use std::collections::HashMap;
use std::panic::{self, UnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use parquet::basic::Compression;
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::column::{Cell, Column};

/// The version of the schema.
pub const VERSION: i64 = 1;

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

            fn schema() -> String {
                format!("message root {{ {} }}", [$(<$type>::declaration(stringify!($name))),*].concat())
            }

            fn write(rows: &[Self], group: &mut SerializedRowGroupWriter<&mut Vec<u8>>) -> ParquetResult<()> {
                $(<$type>::write(rows.iter().map(|row| row.$name).collect(), group)?;)*
                Ok(())
            }

            fn fits(name: &str, column: &Column) -> bool {
                $((name == stringify!($name) && <$type>::fits(column)))||*
            }

            fn all(table: &'a Table) -> impl Iterator<Item = Self> {
                $(let $name = table.columns.get(stringify!($name));)*
                (0..table.height).map(move |row| Self { $($name: $name.and_then(|it| Cell::at(it, row)),)* })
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
    write(rows, &mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn write(rows: &[Row], bytes: &mut Vec<u8>) -> ParquetResult<()> {
    let schema = parse_message_type(&Row::schema())?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut file = SerializedFileWriter::new(bytes, schema.into(), properties.into())?;
    let mut group = file.next_row_group()?;
    Row::write(rows, &mut group)?;
    group.close()?;
    file.close().map(drop)
}

/// Runs `work`, and returns `None` without printing anything if it panics. The reader panics on some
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
    height: usize,
    /// A column that is all null is left out, whatever type another program gave it.
    columns: HashMap<String, Column>,
}

impl Table {
    /// Reads those of the `wanted` columns that a file has.
    pub fn decode(bytes: Vec<u8>, wanted: &[&str]) -> Result<Self, String> {
        quietly(|| Self::decode_or_panic(bytes, wanted)).unwrap_or(Err("it is damaged".into()))
    }

    fn decode_or_panic(bytes: Vec<u8>, wanted: &[&str]) -> Result<Self, String> {
        let damaged = |error| format!("it is damaged: {error}");
        let file = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
        let footer = file.metadata().file_metadata();
        let names: Vec<String> = footer
            .schema_descr()
            .columns()
            .iter()
            .map(|it| it.path().string())
            .collect();
        if !["version", "run", "benchmark", "value"]
            .iter()
            .all(|needed| names.iter().any(|name| name == needed))
        {
            return Err("it is not a perf-gate history table".into());
        }
        let mut table = Self {
            height: footer.num_rows() as usize,
            columns: HashMap::new(),
        };
        for (place, name) in names.into_iter().enumerate() {
            if (name == "version" || wanted.contains(&name.as_str()))
                && let Some(column) = Column::read(&file, place).map_err(damaged)?
            {
                table.columns.insert(name, column);
            }
        }
        if let Some(Column::Integers(versions)) = table.columns.get("version")
            && let Some(newest) = versions.iter().flatten().max().filter(|it| **it > VERSION)
        {
            return Err(format!(
                "it is of version {newest}; upgrade perf-gate to read it"
            ));
        }
        match table
            .columns
            .iter()
            .find(|(name, column)| !Row::fits(name, column))
        {
            Some((name, _)) => Err(format!(
                "it is damaged: its column `{name}` has the wrong type"
            )),
            None => Ok(table),
        }
    }

    /// Iterates over the rows. A column that was not read is null.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        Row::all(self)
    }
}

//! Recorded runs: a folder of Parquet files, one for each run.
//!
//! A file is named after its contents and never changes. So writers need no lock, recording a report twice
//! changes nothing, and two copies of a history merge by taking the files of both.

mod branch;
mod gather;
mod notes;
mod recent;
mod record;
mod table;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use polars::prelude::{AnyValue, DataFrame, PolarsError, PolarsResult};
use rayon::prelude::*;

use super::Error;
use super::atomic::Staged;
use crate::analysis::History;
use crate::model::{Report, Subtype};
use crate::plan::Selection;
pub use branch::Branch;
use gather::Gatherer;
pub use notes::Topic;

/// The number of files that are decoded in parallel, and so are in memory at once.
const BATCH: usize = 32;
/// polars gets about this many rows at a time.
const ROWS: usize = 200_000;

/// A folder of runs, which need not exist yet.
#[derive(Debug, Clone)]
pub struct Archive {
    dir: PathBuf,
}

/// Whether a file name is a recorded run's. This also keeps names from a remote branch from
/// pointing outside the folder.
fn is_run(name: &str) -> bool {
    name.ends_with(".parquet") && !name.starts_with('.') && !name.contains(['/', '\n', '\r', '"'])
}

/// Whether a file in a history's folder would be read as a recorded run.
pub fn is_run_file(path: &Path) -> bool {
    is_run(&path.file_name().unwrap_or_default().to_string_lossy())
}

impl Archive {
    /// Refers to the archive in `dir`, without touching the disk.
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Returns the archive's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes the folder, which git is told to ignore, and tries writing to it.
    pub fn prepare(&self) -> Result<(), Error> {
        super::ignored_folder(&self.dir)
            .map_err(|error| Error::Write(self.dir.clone(), error.to_string()))
    }

    /// Records a run, whose commit was made at `committed`. Says whether it is new.
    pub fn add(&self, report: &Report, committed: Option<&str>) -> Result<bool, Error> {
        let run = record::RecordedRun::of(report, committed).map_err(Error::Refused)?;
        let path = self.dir.join(run.file_name());
        if path.exists() {
            return Ok(false);
        }
        let bytes = run.table().and_then(|it| table::encode(&it));
        let bytes = bytes.map_err(|error| Error::Write(path, error.to_string()))?;
        self.put(&run.file_name(), &bytes)?;
        Ok(true)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.dir.join(name);
        Staged::new(&path, bytes)
            .and_then(Staged::commit)
            .map_err(|error| Error::Write(path, error.to_string()))
    }

    /// Lists the names of the files that hold checks, oldest first.
    fn checks(&self) -> Result<BTreeSet<String>, Error> {
        let mut names = self.names()?;
        names.retain(|name| !notes::is_note(name));
        Ok(names)
    }

    /// Lists the names of all its files, oldest first.
    fn names(&self) -> Result<BTreeSet<String>, Error> {
        let names = fs::read_dir(&self.dir).and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.file_name()))
                .collect::<io::Result<Vec<_>>>()
        });
        match names {
            Ok(names) => Ok(names
                .into_iter()
                .flat_map(|name| name.into_string())
                .filter(|name| is_run(name))
                .collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            Err(error) => Err(Error::Read(self.dir.clone(), error.to_string())),
        }
    }

    /// Some columns of each file, in order, or else why it cannot be read.
    fn read(
        &self,
        names: &[&String],
        columns: &[&str],
    ) -> impl Iterator<Item = Result<DataFrame, String>> {
        let decode = move |name: &&String| {
            let path = self.dir.join(name);
            let bytes = if path.is_file() {
                fs::read(&path).map_err(|error| error.to_string())
            } else {
                Err("it is not a file".into())
            };
            let table = bytes.and_then(|bytes| table::decode(bytes, columns));
            table.map_err(|cause| format!("{}: {cause}", path.display()))
        };
        let batches = names.chunks(BATCH);
        batches.flat_map(move |batch| batch.par_iter().map(decode).collect::<Vec<_>>())
    }

    /// Hands the rows of the wanted runs to `take`, many files at a time. Returns a problem for each unreadable file.
    fn scan(
        &self,
        names: &BTreeSet<String>,
        wanted: &Wanted,
        columns: &[&str],
        mut take: impl FnMut(DataFrame) -> PolarsResult<()>,
    ) -> PolarsResult<Vec<String>> {
        let names = Vec::from_iter(names);
        let (mut problems, mut tables, mut rows) = (Vec::new(), Vec::new(), 0);
        for (index, table) in self.read(&names, columns).enumerate() {
            match table {
                Ok(table) => {
                    rows += table.height();
                    tables.push(table);
                }
                Err(problem) => problems.push(problem),
            }
            if (rows >= ROWS || index + 1 == names.len())
                && let Some(table) = stacked(tables.drain(..))
            {
                take(wanted.runs_in(table)?)?;
                rows = 0;
            }
        }
        Ok(problems)
    }

    /// Loads the valid figures of the wanted rows. Also returns a problem for each unreadable file.
    pub fn load(&self, wanted: &Wanted) -> Result<(History, Vec<String>), Error> {
        self.load_from(&self.checks()?, wanted)
    }

    /// The commit and the subtype of each check that can stand for its commit. Only these columns are read.
    pub fn index(&self) -> Result<Vec<Indexed>, Error> {
        let names = self.checks()?;
        let names = Vec::from_iter(&names);
        let tables = self.read(&names, &["commit", "subtype", "faults", "uncommitted"]);
        let entry = |(name, rows): (&&String, Result<DataFrame, String>)| {
            let rows = rows.ok().filter(|it| it.height() > 0)?;
            let is_valid = table::text(&rows, "faults", 0).is_none()
                && table::flag(&rows, "uncommitted", 0) != Some(true);
            Some(Indexed {
                file: name.to_string(),
                commit: table::text(&rows, "commit", 0).filter(|_| is_valid)?.into(),
                subtype: table::text(&rows, "subtype", 0)?.into(),
            })
        };
        Ok(names.iter().zip(tables).filter_map(entry).collect())
    }

    /// The same as [`Archive::load`], for some of the files.
    pub fn load_from(
        &self,
        names: &BTreeSet<String>,
        wanted: &Wanted,
    ) -> Result<(History, Vec<String>), Error> {
        let mut gatherer = Gatherer::default();
        let problems = self.scan(names, wanted, &gather::columns(), |rows| {
            gatherer.take(&rows)
        });
        let problems = problems.map_err(|it| Error::Read(self.dir.clone(), it.to_string()))?;
        Ok((gatherer.finish(wanted), problems))
    }

    /// Writes the wanted rows as CSV. Returns their number, and a problem for each unreadable file.
    pub fn export(
        &self,
        wanted: &Wanted,
        out: &mut dyn io::Write,
    ) -> io::Result<(usize, Vec<String>)> {
        let mut csv = csv::Writer::from_writer(out);
        let mut write = |cells: Vec<String>| {
            csv.write_record(cells)
                .map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })
        };
        write(table::names().map(String::from).into())?;
        let mut count = 0;
        let names = self.checks().map_err(io::Error::other)?;
        let problems = self.scan(&names, wanted, &table::names(), |rows| {
            let is_wanted = |name: Option<&str>| wanted.selection.names(name.unwrap_or_default());
            let rows = table::filter(&rows, "benchmark", is_wanted)?;
            count += rows.height();
            for row in (0..rows.height()).flat_map(|row| rows.get(row)) {
                write(row.iter().map(csv_cell).collect())?;
            }
            Ok(())
        });
        let problems = problems.map_err(|error| match error {
            PolarsError::IO { error, .. } => io::Error::new(error.kind(), error),
            other => io::Error::other(other),
        })?;
        csv.flush()?;
        Ok((count, problems))
    }
}

/// Tables with the same columns as one, unless there is none.
fn stacked(tables: impl Iterator<Item = DataFrame>) -> Option<DataFrame> {
    let mut all = tables.reduce(|mut all, next| {
        all.vstack_mut_owned(next)
            .expect("each table is read with the schema's types");
        all
    })?;
    all.rechunk_mut_par();
    Some(all)
}

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn csv_cell(cell: &AnyValue) -> String {
    let is_live = |text: &str| {
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
    };
    match (cell, cell.get_str()) {
        (_, Some(text)) if is_live(text) => format!("'{text}"),
        (AnyValue::Float64(number), _) => number.to_string(),
        (AnyValue::Int64(number), _) => number.to_string(),
        (AnyValue::Boolean(truth), _) => truth.to_string(),
        (_, text) => text.unwrap_or_default().into(),
    }
}

/// One recorded check.
pub struct Indexed {
    /// The name of its file.
    pub file: String,
    pub commit: String,
    pub subtype: String,
}

/// A filter on the rows of a history.
#[derive(Debug, Default)]
pub struct Wanted {
    /// The benchmarks to include.
    pub selection: Selection,
    /// The subtypes to include. An empty list includes all.
    pub subtypes: Vec<Subtype>,
    /// The commits to include. `None` includes all.
    pub commits: Option<HashSet<String>>,
}

impl Wanted {
    /// The rows of the wanted subtypes and commits.
    fn runs_in(&self, mut rows: DataFrame) -> PolarsResult<DataFrame> {
        if !self.subtypes.is_empty() {
            rows = table::filter(&rows, "subtype", |subtype| {
                self.subtypes.iter().any(|it| Some(it.as_str()) == subtype)
            })?;
        }
        if let Some(commits) = &self.commits {
            rows = table::filter(&rows, "commit", |it| {
                it.is_some_and(|it| commits.contains(it))
            })?;
        }
        Ok(rows)
    }
}

//! Recorded runs: a folder of Parquet files, one for each run.
//!
//! A file is named after its contents and never changes. So writers need no lock, recording a report twice
//! changes nothing, and two copies of a history merge by taking the files of both.

mod branch;
mod column;
mod gather;
mod recent;
mod record;
mod table;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use super::Error;
use super::atomic::Staged;
use crate::model::{History, Report, Selection, Subtype};
pub use branch::Branch;
use gather::Gatherer;
use table::{Row, Table};

/// The number of files that are decoded in parallel, and so are in memory at once.
const BATCH: usize = 32;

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
        let bytes = run.encode().map_err(|cause| Error::Write(path, cause))?;
        self.put(&run.file_name(), &bytes)?;
        Ok(true)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.dir.join(name);
        Staged::new(&path, bytes)
            .and_then(Staged::commit)
            .map_err(|error| Error::Write(path, error.to_string()))
    }

    /// Lists the names of the run files, oldest first.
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

    /// Calls `take` on each readable file in order, and returns a problem for each of the others.
    fn read(
        &self,
        names: &[&String],
        columns: &[&str],
        mut take: impl FnMut(&str, &Table),
    ) -> Vec<String> {
        let decode = |name: &&String| {
            let path = self.dir.join(name);
            let bytes = if path.is_file() {
                fs::read(&path).map_err(|error| error.to_string())
            } else {
                Err("it is not a file".into())
            };
            let table = bytes.and_then(|bytes| Table::decode(bytes, columns));
            table.map_err(|cause| format!("{}: {cause}", path.display()))
        };
        let mut problems = Vec::new();
        let mut ready = Vec::new();
        // Each batch is decoded while the one before it is handed over.
        for batch in names.chunks(BATCH).chain([&[][..]]) {
            let before = std::mem::take(&mut ready);
            rayon::in_place_scope(|scope| {
                scope
                    .spawn(|_| ready = batch.par_iter().map(|name| (name, decode(name))).collect());
                for (name, table) in before {
                    match table {
                        Ok(table) => take(name, &table),
                        Err(problem) => problems.push(problem),
                    }
                }
            });
        }
        problems
    }

    /// Loads the valid figures of the wanted rows. Also returns a problem for each unreadable file.
    pub fn load(&self, wanted: &Wanted) -> Result<(History, Vec<String>), Error> {
        let mut gatherer = Gatherer::new(wanted);
        let problems = self.read(
            &Vec::from_iter(&self.names()?),
            gather::COLUMNS,
            |_, table| {
                for row in table.rows() {
                    gatherer.take(&row);
                }
            },
        );
        Ok((gatherer.finish(), problems))
    }

    /// Writes the wanted rows as CSV. Returns their number, and a problem for each unreadable file.
    pub fn export(
        &self,
        wanted: &Wanted,
        out: &mut dyn io::Write,
    ) -> io::Result<(usize, Vec<String>)> {
        let mut csv = csv::Writer::from_writer(out);
        let mut rows = 0;
        let mut written = csv.write_record(Row::COLUMNS);
        let problems = self.read(
            &Vec::from_iter(&self.names().map_err(io::Error::other)?),
            Row::COLUMNS,
            |_, table| {
                for row in table
                    .rows()
                    .filter(|row| wanted.run(row) && wanted.metric(row))
                {
                    if written.is_ok() {
                        written = csv.write_record(row.csv());
                        rows += 1;
                    }
                }
            },
        );
        written.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?;
        csv.flush()?;
        Ok((rows, problems))
    }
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
    fn run(&self, row: &Row) -> bool {
        let is_its = |subtype: &Subtype| row.subtype == Some(subtype.as_str());
        (self.subtypes.is_empty() || self.subtypes.iter().any(is_its))
            && self
                .commits
                .as_ref()
                .is_none_or(|commits| row.commit.is_some_and(|commit| commits.contains(commit)))
    }

    fn metric(&self, row: &Row) -> bool {
        self.selection.names(row.benchmark.unwrap_or_default())
    }
}

//! The folder of baseline files.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::atomic::{self, Staged};
use super::yaml::Mistake;
use super::{Error, file, files};
use crate::model::{BaselineSet, Baselines, MAX_METRICS, Subtype, text};

#[derive(Debug)]
struct Loaded {
    path: PathBuf,
    source: String,
    set: BaselineSet,
}

/// Every baseline file of a project, read and validated.
#[derive(Debug)]
pub struct Folder {
    dir: PathBuf,
    files: Vec<Loaded>,
    /// The number of metrics of each subtype.
    counts: BTreeMap<Option<Subtype>, usize>,
}

/// The new text of a file.
#[derive(Debug)]
pub struct Edit {
    /// The file, which may not exist yet.
    pub path: PathBuf,
    /// The file's complete new contents.
    pub source: String,
}

/// Accepts YAML files, except hidden ones such as editors' swap files and our temporary files.
pub fn is_baseline_file(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

impl Folder {
    /// Reads a folder. One that does not exist holds no baselines; a damaged file is an error.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        Self::of(dir, files::list(dir)?, files::read)
    }

    /// Reads a folder that need not be on disk, such as one in a commit, given its paths and a
    /// function that reads them.
    pub fn of<E: From<Error>>(
        dir: &Path,
        mut paths: Vec<PathBuf>,
        mut read: impl FnMut(&Path) -> Result<Vec<u8>, E>,
    ) -> Result<Self, E> {
        paths.retain(|path| is_baseline_file(path));
        paths.sort();
        let mut folder = Self {
            dir: dir.into(),
            files: Vec::new(),
            counts: BTreeMap::new(),
        };
        for path in paths {
            let bytes = read(&path)?;
            folder.add(path, &bytes)?;
        }
        folder.check_for_duplicates()?;
        Ok(folder)
    }

    fn add(&mut self, path: PathBuf, bytes: &[u8]) -> Result<(), Error> {
        let source = text::decode(bytes)
            .map_err(|invalid| Error::Read(path.clone(), invalid.0))?
            .into_owned();
        let invalid = |Mistake(line, cause)| Error::Invalid {
            path: path.clone(),
            line,
            cause,
        };
        let set = file::parse(&source).map_err(invalid)?;
        let count = self.counts.entry(set.subtype.clone()).or_default();
        *count += set.entries.len();
        if *count > MAX_METRICS {
            let cause = format!("it takes its subtype over the limit of {MAX_METRICS} metrics");
            return Err(invalid(Mistake(1, cause)));
        }
        self.files.push(Loaded { path, source, set });
        Ok(())
    }

    /// Refuses a metric that two files have for one subtype.
    fn check_for_duplicates(&self) -> Result<(), Error> {
        let mut homes = BTreeMap::new();
        let shares_its_subtype =
            |file: &&Loaded| self.counts[&file.set.subtype] > file.set.entries.len();
        for file in self.files.iter().filter(shares_its_subtype) {
            for id in file.set.entries.keys() {
                if let Some(other) = homes.insert((&file.set.subtype, id), &file.path) {
                    return Err(Error::Invalid {
                        path: file.path.clone(),
                        line: file::line_of(&file.source, &[&id.benchmark, &id.metric]),
                        cause: format!(
                            "duplicate baseline: {} has `{id}` for the same subtype",
                            other.display()
                        ),
                    });
                }
            }
        }
        Ok(())
    }

    /// Combines the baselines of all files, for a caller that goes on to edit them.
    pub fn baselines(&self) -> Baselines {
        let mut all = Baselines::default();
        for file in &self.files {
            all.add(file.set.clone());
        }
        all
    }

    /// Combines the baselines of all files.
    pub fn into_baselines(self) -> Baselines {
        let mut all = Baselines::default();
        for file in self.files {
            all.add(file.set);
        }
        all
    }

    /// Returns the edits that make `set` its subtype's baselines. A baseline stays in the file that
    /// has it.
    pub fn edits(&self, set: &BaselineSet) -> Result<Vec<Edit>, Error> {
        let owners: Vec<_> = self
            .files
            .iter()
            .filter(|file| file.set.subtype == set.subtype)
            .collect();
        if owners.is_empty() && !set.entries.is_empty() {
            let path = self.fresh_path(set);
            let source = file::render(set).map_err(|cause| Error::Write(path.clone(), cause))?;
            return Ok(vec![Edit { path, source }]);
        }
        let mut homes = HashMap::new();
        for (index, owner) in owners.iter().enumerate() {
            homes.extend(owner.set.entries.keys().map(|id| (id, index)));
        }
        let mut shares = vec![BTreeMap::new(); owners.len()];
        for (id, entry) in &set.entries {
            shares[homes.get(id).copied().unwrap_or(0)].insert(id.clone(), entry.clone());
        }
        let mut edits = Vec::new();
        for (owner, entries) in owners.iter().zip(shares) {
            let mut cards = set.cards.clone();
            cards.retain(|id, _| {
                owner.set.cards.contains_key(id)
                    || entries.values().any(|e| e.cards.contains_key(id))
            });
            let new = BaselineSet {
                subtype: owner.set.subtype.clone(),
                cards,
                entries,
            };
            if new != owner.set {
                let source = file::edit(&owner.source, &owner.set, &new);
                let source = source.map_err(|cause| Error::Write(owner.path.clone(), cause))?;
                edits.push(Edit {
                    path: owner.path.clone(),
                    source,
                });
            }
        }
        Ok(edits)
    }

    /// Names a new file after its subtype, adding `_` while another subtype's file has that name.
    fn fresh_path(&self, set: &BaselineSet) -> PathBuf {
        let mut stem = set
            .subtype
            .as_ref()
            .map_or("any".into(), ToString::to_string);
        let path = |stem: &str| self.dir.join(format!("{stem}.yaml"));
        while self
            .files
            .iter()
            .any(|file| file.path.as_os_str().eq_ignore_ascii_case(path(&stem)))
        {
            stem.push('_');
        }
        path(&stem)
    }
}

/// An exclusive lock on a folder of baselines, so that concurrent rebaselines lose no update.
#[derive(Debug)]
pub struct Writer {
    dir: PathBuf,
    handle: File,
}

impl Writer {
    /// Creates the folder if need be, and waits for any other writer. Load the folder after this.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let open = || {
            fs::create_dir_all(dir)?;
            let handle = File::open(dir)?;
            handle.lock()?;
            atomic::remove_leftovers(dir);
            Ok(Self {
                dir: dir.canonicalize()?,
                handle,
            })
        };
        open().map_err(|error: io::Error| Error::Write(dir.into(), error.to_string()))
    }

    /// Finds out whether the folder can be written, before any time is spent on measuring.
    pub fn probe(dir: &Path) -> Result<(), Error> {
        let existing = dir
            .ancestors()
            .find(|dir| dir.exists())
            .unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing)
            .map(drop)
            .map_err(|error| Error::Write(dir.into(), error.to_string()))
    }

    /// Saves the edits. All go to temporary files first, so that a full disk changes no baseline
    /// file.
    pub fn save(&self, edits: &[Edit]) -> Result<(), Error> {
        let failed =
            |edit: &Edit, error: io::Error| Error::Write(edit.path.clone(), error.to_string());
        let stage = |edit: &Edit| {
            let target = if edit.path.is_symlink() {
                edit.path.canonicalize()?
            } else {
                edit.path.clone()
            };
            if edit.path.is_symlink() && !target.starts_with(&self.dir) {
                return Err(io::Error::other(
                    "it links to a file outside the folder of baselines",
                ));
            }
            Staged::new(&target, edit.source.as_bytes())
        };
        let staged = edits
            .iter()
            .map(|edit| stage(edit).map_err(|error| failed(edit, error)));
        for (edit, staged) in edits.iter().zip(staged.collect::<Result<Vec<_>, _>>()?) {
            staged.commit().map_err(|error| failed(edit, error))?;
        }
        // The renames have happened; where a folder cannot be synced, there is nothing more to do.
        self.handle.sync_all().ok();
        Ok(())
    }
}

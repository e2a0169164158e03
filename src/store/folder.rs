//! The folder of baseline files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::atomic::{self, Staged};
use super::yaml::Mistake;
use super::{Error, file, files};
use crate::model::{BaselineSet, Baselines, text};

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
        };
        for path in paths {
            let bytes = read(&path)?;
            folder.add(path, &bytes)?;
        }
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
        for other in self
            .files
            .iter()
            .filter(|other| other.set.subtype == set.subtype)
        {
            if let Some(id) = set
                .entries
                .keys()
                .find(|id| other.set.entries.contains_key(id))
            {
                let cause = format!(
                    "duplicate baseline: {} has `{id}` for the same subtype",
                    other.path.display()
                );
                return Err(invalid(Mistake(
                    file::line_of(&source, &[&id.benchmark, &id.metric]),
                    cause,
                )));
            }
        }
        self.files.push(Loaded { path, source, set });
        Ok(())
    }

    /// Combines the baselines of all files.
    pub fn baselines(&self) -> Baselines {
        let mut all = Baselines::default();
        for file in &self.files {
            all.add(file.set.clone());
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
        let mut edits = Vec::new();
        for (index, owner) in owners.iter().enumerate() {
            let home = |id| {
                owners
                    .iter()
                    .position(|file| file.set.entries.contains_key(id))
                    .unwrap_or(0)
            };
            let own = set.entries.iter().filter(|(id, _)| home(*id) == index);
            let entries: BTreeMap<_, _> =
                own.map(|(id, entry)| (id.clone(), entry.clone())).collect();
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

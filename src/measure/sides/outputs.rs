//! Finds what a build wrote outside its own checkout, where the other side's build may overwrite it.
//!
//! The whole file system is too large to search. So this looks where a build can have been told to
//! write: in the other checkouts, in Python's packages, and in what its variables and commands name.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::environment::Environment;
use super::files;
use super::trees::{Tree, Trees};
use crate::model::Benchmark;

/// This many files and folders are looked at below each place, which takes some tens of milliseconds.
const MOST_IN_A_PLACE: usize = 20_000;
/// A checkout is searched further, since it is known to matter.
const MOST_IN_A_CHECKOUT: usize = 500_000;

/// The files that a build wrote, each with the fingerprint that it had then.
pub type Outputs = BTreeMap<PathBuf, (u64, u64)>;

/// A moment by the file system's clock, which runs a little behind the system's.
#[derive(Clone, Copy)]
pub struct Start((i64, i64));

impl Start {
    pub fn now() -> io::Result<Self> {
        let file = tempfile::tempfile_in(crate::measure::capture::temp_dir())?;
        Ok(Self(files::changed_at(&file.metadata()?)))
    }

    fn precedes(self, entry: &DirEntry) -> bool {
        entry
            .metadata()
            .is_ok_and(|metadata| files::changed_at(&metadata) >= self.0)
    }
}

/// The files outside `tree` that have changed since a benchmark's build started there.
pub fn since(
    start: Start,
    trees: &Trees,
    tree: &Tree,
    benchmark: &Benchmark,
    environment: &Environment,
) -> Outputs {
    let is_searched = |entry: &DirEntry| {
        let path = entry.path();
        let is_excluded = path.starts_with(tree.root)
            || trees.own_folders.iter().any(|own| path.starts_with(own));
        // Installers replace a package's folder, so one that is older than the build holds nothing of it.
        let is_package = entry.file_type().is_dir()
            && environment
                .site_packages
                .iter()
                .any(|site| path.parent() == Some(site));
        !is_excluded
            && !path.ends_with(".git")
            && !path.ends_with("__pycache__")
            && (!is_package || start.precedes(entry))
    };
    let checkouts = trees.roots_other_than(tree.root);
    let mut outputs = Outputs::new();
    for (place, depth) in places(trees, tree, benchmark, environment) {
        let is_known_to_matter =
            checkouts.contains(&place.as_path()) || environment.site_packages.contains(&place);
        let most = if is_known_to_matter {
            MOST_IN_A_CHECKOUT
        } else {
            MOST_IN_A_PLACE
        };
        let entries = WalkDir::new(place)
            .max_depth(depth)
            .into_iter()
            .filter_entry(is_searched);
        for entry in entries.flatten().take(most) {
            if !entry.file_type().is_dir()
                && !files::is_never_run(entry.path())
                && start.precedes(&entry)
                && !outputs.contains_key(entry.path())
                && let Some(fingerprint) = files::fingerprint(entry.path())
            {
                outputs.insert(entry.into_path(), fingerprint);
            }
        }
    }
    outputs
}

/// The files and folders to search, each with the depth to search it to.
fn places(
    trees: &Trees,
    tree: &Tree,
    benchmark: &Benchmark,
    environment: &Environment,
) -> BTreeSet<(PathBuf, usize)> {
    let mut deep = files::named_by(benchmark, &tree.dir(), &environment.variables);
    deep.extend(trees.roots().into_iter().map(PathBuf::from));
    deep.extend(environment.site_packages.iter().cloned());
    let mut places = BTreeSet::new();
    for (name, value) in &environment.variables {
        if name == "PATH" {
            // `make install` puts its libraries beside its programs.
            for bin in env::split_paths(value) {
                places.extend(["lib", "lib64"].map(|lib| (bin.with_file_name(lib), 1)));
                places.insert((bin, 1));
            }
        } else if !files::is_incidental(name) {
            deep.extend(env::split_paths(value));
        }
    }
    places.extend(deep.into_iter().map(|path| (path, usize::MAX)));
    let is_real = |path: &Path| {
        path.is_absolute()
            && !["/proc", "/sys", "/dev"]
                .iter()
                .any(|it| path.starts_with(it))
    };
    places.retain(|(path, _)| is_real(path) && path.parent().is_some());
    // Only the folder is resolved, since the build may have replaced a link to a file.
    let resolved = |path: PathBuf| match path.is_dir() {
        true => path.canonicalize().ok(),
        false => Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)),
    };
    places
        .into_iter()
        .filter_map(|(path, depth)| Some((resolved(path)?, depth)))
        .collect()
}

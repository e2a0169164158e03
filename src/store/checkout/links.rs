//! Shares untracked files of the working tree with another checkout, by a symbolic link to each.
//!
//! A folder is never linked as a whole, since `rm -rf data/*` would then empty the user's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::paths;

use crate::store::changes;

/// The file in a checkout that lists its links, so that they can be removed again.
pub const LIST: &str = ".git/perf-gate-links";

/// What `[checkout] link` came to.
#[derive(Debug, Default)]
pub struct Linked {
    /// The links, by their paths from the top, in order.
    pub files: Vec<PathBuf>,
    /// The globs that match nothing.
    pub unmatched: Vec<String>,
}

fn listed(checkout: &Path) -> Vec<PathBuf> {
    let list = fs::read(checkout.join(LIST)).unwrap_or_default();
    let names = list.split(|byte| *byte == 0).filter(|it| !it.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// Whether no command has removed one of a checkout's links, or put a file of its own in its place.
pub fn are_intact(checkout: &Path) -> bool {
    listed(checkout)
        .iter()
        .all(|it| checkout.join(it).is_symlink())
}

/// Gives a checkout the links that `globs` match now, and no others.
pub fn refresh(working_tree: &Path, checkout: &Path, globs: &[String]) -> io::Result<Linked> {
    let mut linked = Linked::default();
    let mut wanted = BTreeSet::new();
    for pattern in globs {
        let matches: Vec<_> = paths::matching(working_tree, pattern).collect();
        if matches.is_empty() {
            linked.unmatched.push(pattern.clone());
        }
        for found in matches {
            let entries = WalkDir::new(found).follow_links(true).into_iter();
            let entries =
                entries.filter_entry(|it| it.file_name() != ".git" && it.path() != checkout);
            for entry in entries.flatten() {
                let path = entry
                    .path()
                    .strip_prefix(working_tree)
                    .unwrap_or(entry.path());
                wanted.insert((path.to_owned(), entry.file_type().is_dir()));
            }
        }
    }
    // Tracked files are the change's own.
    let tracked = if globs.is_empty() {
        None
    } else {
        changes::tracked(working_tree)
    };
    let tracked = tracked.unwrap_or_default();
    wanted.retain(|(path, _)| {
        !path
            .ancestors()
            .any(|it| tracked.binary_search(&it.into()).is_ok())
    });

    let (kept, unwanted): (BTreeSet<_>, BTreeSet<_>) = listed(checkout)
        .into_iter()
        .partition(|it| wanted.contains(&(it.clone(), false)));
    for path in unwanted.iter().map(|it| checkout.join(it)) {
        fs::remove_file(&path)?;
        // The folders that were made for it go too, as far as they are empty.
        path.ancestors()
            .skip(1)
            .find(|it| fs::remove_dir(it).is_err());
    }
    for (path, is_folder) in wanted {
        let target = checkout.join(&path);
        let folder = if is_folder {
            &target
        } else {
            target.parent().unwrap_or(checkout)
        };
        // Whatever the commit itself has there stays.
        let is_free = || target.symlink_metadata().is_err() && fs::create_dir_all(folder).is_ok();
        if kept.contains(&path) {
            linked.files.push(path);
        } else if is_free() && !is_folder {
            symlink(working_tree.join(&path), target)?;
            linked.files.push(path);
        }
    }
    let names: Vec<_> = linked
        .files
        .iter()
        .map(|it| it.as_os_str().as_bytes())
        .collect();
    fs::write(checkout.join(LIST), names.join(&0))?;
    Ok(linked)
}

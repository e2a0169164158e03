//! Shares untracked files of the working tree with another checkout, by symbolic links.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::store::{Error, git};

/// The file in a checkout that lists its links, so that they can be removed again.
const LIST: &str = ".git/perf-gate-links";

/// Replaces a checkout's links with those that `globs` match now. Gives the globs that match nothing.
pub fn refresh(
    working_tree: &Path,
    checkout: &Path,
    globs: &[String],
) -> Result<Vec<String>, Error> {
    for old in fs::read_to_string(checkout.join(LIST))
        .unwrap_or_default()
        .split_terminator('\0')
    {
        if checkout.join(old).is_symlink() {
            fs::remove_file(checkout.join(old)).ok();
        }
    }
    let mut linker = Linker {
        working_tree,
        checkout,
        tracked: BTreeSet::new(),
        list: String::new(),
    };
    if !globs.is_empty() {
        let listing = git::output(git::command(working_tree).args([
            "ls-files",
            "-z",
            "--recurse-submodules",
        ]))?;
        linker.tracked = listing.split_terminator('\0').map(PathBuf::from).collect();
    }
    let failed =
        |error: io::Error| Error::Write(checkout.into(), format!("cannot link a file: {error}"));
    let top = glob::Pattern::escape(&working_tree.to_string_lossy());
    let mut unmatched = Vec::new();
    for pattern in globs {
        let matches: Vec<PathBuf> = glob::glob(&format!("{top}/{pattern}"))
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        if matches.is_empty() {
            unmatched.push(pattern.clone());
        }
        for path in matches
            .iter()
            .flat_map(|path| path.strip_prefix(working_tree))
        {
            linker.link(path).map_err(failed)?;
        }
    }
    fs::write(checkout.join(LIST), linker.list).map_err(failed)?;
    Ok(unmatched)
}

struct Linker<'a> {
    working_tree: &'a Path,
    checkout: &'a Path,
    /// The files that git tracks in the working tree. They are the change's own, and never shared.
    tracked: BTreeSet<PathBuf>,
    list: String,
}

impl Linker<'_> {
    /// Links a path as a whole if it can, and otherwise what is untracked within it.
    fn link(&mut self, path: &Path) -> io::Result<()> {
        let (source, target) = (self.working_tree.join(path), self.checkout.join(path));
        let is_below_link = path
            .ancestors()
            .any(|part| self.checkout.join(part).is_symlink());
        if is_below_link || self.tracked.contains(path) || path.ends_with(".git") {
            return Ok(());
        }
        let next_tracked = self.tracked.range(path.to_owned()..).next();
        let holds_tracked = next_tracked.is_some_and(|next| next.starts_with(path));
        if !holds_tracked && !target.exists() {
            fs::create_dir_all(target.parent().unwrap_or(self.checkout))?;
            self.list += &format!("{}\0", path.display());
            return symlink(source, target);
        }
        if source.is_dir() && !target.is_file() {
            for entry in fs::read_dir(source)? {
                self.link(&path.join(entry?.file_name()))?;
            }
        }
        Ok(())
    }
}

//! Asks git which files a checkout has, and which differ from a commit's, down through its submodules.

use std::path::{Path, PathBuf};

use super::git;

/// What differs between two states of a repository.
#[derive(Debug, Default)]
pub struct Changes {
    /// The files that may have been added, edited or deleted, by their paths from the top.
    pub files: Vec<PathBuf>,
    /// The submodules that the change moves, and of which the working tree has yet another commit.
    pub stale_submodules: Vec<PathBuf>,
}

fn listed(top: &Path, options: &[&str]) -> Option<Vec<PathBuf>> {
    let names = git::output(git::command(top).args(["ls-files", "-z"]).args(options)).ok()?;
    let mut paths: Vec<_> = names.split_terminator('\0').map(PathBuf::from).collect();
    paths.sort();
    Some(paths)
}

/// The files that git tracks below a folder, in order. `None` if it is in no repository.
pub fn tracked(top: &Path) -> Option<Vec<PathBuf>> {
    listed(top, &["--recurse-submodules"]).filter(|it| !it.is_empty())
}

/// The files that git neither tracks nor ignores.
pub fn untracked(top: &Path) -> Vec<PathBuf> {
    listed(top, &["--others", "--exclude-standard"]).unwrap_or_default()
}

/// The changes from `base` to `head`, or to the working tree without one.
pub fn between(top: &Path, base: &str, head: Option<&str>) -> Changes {
    let mut changes = Changes::default();
    changes.add(top, Path::new(""), base, head);
    changes
}

impl Changes {
    fn add(&mut self, top: &Path, module: &Path, base: &str, head: Option<&str>) {
        let dir = top.join(module);
        // Unlike `git diff`, these never rewrite the index.
        let files = match head {
            Some(head) => raw_diff(&dir, &["diff-tree", "-r", base, head]),
            None => raw_diff(&dir, &["diff-index", base]),
        };
        if head.is_none() {
            // A submodule that still has the base's commit differs from it only in the index.
            let pinned = raw_diff(&dir, &["diff-index", "--cached", base]);
            for moved in pinned.into_iter().filter(|it| it.is_submodule) {
                let inner = dir.join(&moved.path);
                if inner.join(".git").exists()
                    && git::head(&inner).is_some_and(|it| it != moved.after)
                {
                    self.stale_submodules.push(module.join(&moved.path));
                }
            }
        }
        for file in files {
            let path = module.join(&file.path);
            let is_absent = |id: &str| id.bytes().all(|digit| digit == b'0');
            if !file.is_submodule {
                self.files.push(path);
            } else if is_absent(&file.before) {
                let added = tracked(&top.join(&path)).into_iter().flatten();
                self.files.extend(added.map(|it| path.join(it)));
            } else if top.join(&path).join(".git").exists() {
                self.add(top, &path, &file.before, head.map(|_| &*file.after));
            }
        }
    }
}

/// One entry of git's raw format for differences.
struct Difference {
    path: PathBuf,
    is_submodule: bool,
    before: String,
    after: String,
}

fn raw_diff(dir: &Path, arguments: &[&str]) -> Vec<Difference> {
    let mut git = git::command(dir);
    git.args(arguments)
        .args(["-z", "--ignore-submodules=untracked", "--"]);
    let output = git::output(&mut git).unwrap_or_default();
    let fields: Vec<_> = output.split_terminator('\0').collect();
    let parse = |[status, path]: &[&str; 2]| {
        let [_, mode, before, after, _] = status.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Difference {
            path: path.into(),
            is_submodule: mode == "160000",
            before: before.into(),
            after: after.into(),
        })
    };
    fields.as_chunks().0.iter().filter_map(parse).collect()
}

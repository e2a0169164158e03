//! Writes a commit's files, tags and submodules into a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::Cancel;
use crate::store::{Error, git};

/// One repository of a commit: the project itself, or a submodule at any depth.
pub struct Module {
    /// Its path from the top of the project.
    pub path: PathBuf,
    /// The commit that it is pinned to.
    commit: String,
}

/// The project, and those submodules of its commit that the working tree has checked out.
pub fn modules(repository: &Path, commit: &str) -> Result<Vec<Module>, Error> {
    let mut modules = vec![Module {
        path: PathBuf::new(),
        commit: commit.into(),
    }];
    let mut next = 0;
    while let Some(parent) = modules.get(next) {
        let parent_path = parent.path.clone();
        let mut list = git::command(&repository.join(&parent_path));
        let listing =
            git::output(list.args(["ls-tree", "-r", "-z", "--full-tree", &parent.commit]))?;
        for line in listing
            .split('\0')
            .filter_map(|line| line.strip_prefix("160000 commit "))
        {
            let Some((pinned, name)) = line.split_once('\t') else {
                continue;
            };
            let path = parent_path.join(name);
            if repository.join(&path).join(".git").exists() {
                let commit = git::resolve(&repository.join(&path), pinned).map_err(|error| {
                    Error::Git(format!("submodule {}: {error}", path.display()))
                })?;
                modules.push(Module { path, commit });
            }
        }
        next += 1;
    }
    Ok(modules)
}

impl Module {
    /// Writes its files below `top`, as a repository that borrows the objects of the original.
    ///
    /// The original writes the files, so its LFS filters and partial-clone remotes work. Unlike
    /// `git worktree`, this leaves no trace in it, and still works if it is cloned anew.
    pub fn export(&self, repository: &Path, top: &Path, cancel: &Cancel) -> Result<(), Error> {
        let (source, dir) = (repository.join(&self.path), top.join(&self.path));
        let failed = |error| self.failure(&dir, &error);
        let ask = |args: &[&str]| git::output(git::command(&source).args(args));

        fs::create_dir_all(&dir).map_err(failed)?;
        let format = format!(
            "--object-format={}",
            ask(&["rev-parse", "--show-object-format"])?
        );
        // Its refs are written as plain files below, whichever format the user's git prefers.
        git::output(
            git::command(&dir)
                .env("GIT_DEFAULT_REF_FORMAT", "files")
                .args(["init", "--quiet", &format]),
        )?;
        let objects = git::place(&source, &["--git-path", "objects"])?;
        fs::write(
            dir.join(".git/objects/info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
        )
        .map_err(failed)?;
        fs::write(dir.join(".git/HEAD"), format!("{}\n", self.commit)).map_err(failed)?;

        let mut write_files = git::command(&source);
        write_files
            .env("GIT_INDEX_FILE", dir.join(".git/index"))
            .env("GIT_WORK_TREE", &dir);
        for setting in [
            "core.sparseCheckout=false",
            "core.splitIndex=false",
            "submodule.recurse=false",
        ] {
            write_files.args(["-c", setting]);
        }
        git::run_until_cancelled(
            write_files.args(["read-tree", "--reset", "-u", &self.commit]),
            cancel,
        )
    }

    /// Gives the copy the tags and the depth that the original has now. Builds ask `git describe`.
    pub fn copy_tags(&self, repository: &Path, top: &Path) -> Result<(), Error> {
        let (source, dir) = (repository.join(&self.path), top.join(&self.path));
        let ask = |args: &[&str]| git::output(git::command(&source).args(args));
        let tags = ask(&[
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/tags",
        ])?;
        let lines: String = tags.lines().map(|line| format!("{line}\n")).collect();
        fs::write(dir.join(".git/packed-refs"), lines)
            .map_err(|error| self.failure(&dir, &error))?;

        // Only a shallow clone has this file.
        let shallow = git::place(&source, &["--git-path", "shallow"])?;
        fs::remove_file(dir.join(".git/shallow")).ok();
        fs::copy(shallow, dir.join(".git/shallow")).ok();
        Ok(())
    }

    fn failure(&self, dir: &Path, error: &io::Error) -> Error {
        Error::Git(format!(
            "cannot check {} out in {}: {error}",
            self.commit,
            dir.display()
        ))
    }
}

//! Questions to git. Nothing here changes a repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Error;

/// git, to be run in `dir`.
pub(super) fn command(dir: &Path) -> Command {
    let mut git = Command::new("git");
    // A hook that runs perf-gate has these set, and they would outrank `dir`.
    git.current_dir(dir)
        .stdin(Stdio::null())
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    git
}

/// What a git command printed, less the last newline.
pub(super) fn output(git: &mut Command) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&bytes(git)?).trim_end_matches('\n').into())
}

fn bytes(git: &mut Command) -> Result<Vec<u8>, Error> {
    let output = git.output().map_err(|error| Error::Git(format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(Error::Git(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(output.stdout)
}

/// The paths in one folder of a commit, from the repository's top. None if there is no such folder.
pub fn list(top: &Path, commit: &str, dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let within = Path::new(".").join(dir).join("");
    let names = output(
        command(top).args(["--literal-pathspecs", "ls-tree", "-z", "--name-only", commit]).arg(within),
    )?;
    Ok(names.split_terminator('\0').map(PathBuf::from).collect())
}

/// A file of a commit, by its path from the repository's top.
pub fn read(top: &Path, commit: &str, path: &Path) -> Result<Vec<u8>, Error> {
    bytes(command(top).args(["cat-file", "blob", &format!("{commit}:{}", path.display())]))
}

/// The commit checked out at `dir`, if it is in a repository that has one.
pub fn head(dir: &Path) -> Option<String> {
    output(command(dir).args(["rev-parse", "--verify", "HEAD"])).ok()
}

/// The top of the working tree that holds `dir`.
pub fn top(dir: &Path) -> Result<PathBuf, Error> {
    output(command(dir).args(["rev-parse", "--show-toplevel"])).map(PathBuf::from)
}

/// The full id of the commit that `revision` names.
pub fn resolve(repository: &Path, revision: &str) -> Result<String, Error> {
    let commit = format!("{revision}^{{commit}}");
    output(command(repository).args(["rev-parse", "--verify", "--end-of-options", &commit])).map_err(|_| {
        let shallow = output(command(repository).args(["rev-parse", "--is-shallow-repository"]));
        Error::Git(if shallow.is_ok_and(|answer| answer == "true") {
            format!(
                "`{revision}` is not in this shallow clone; run `git fetch --unshallow`, or give actions/checkout \
                 `fetch-depth: 0`"
            )
        } else {
            format!("`{revision}` names no commit here; check its spelling, or `git fetch` it")
        })
    })
}

/// The remote's default branch, else the first of the usual names that is here, else the one checked out.
pub fn default_branch(dir: &Path) -> String {
    let ask = |args: &[&str]| output(command(dir).args(args)).ok();
    let of_remote = ask(&["symbolic-ref", "refs/remotes/origin/HEAD"])
        .map(|name| name.replacen("refs/remotes/origin/", "", 1));
    let usual = || {
        ["main", "master"]
            .into_iter()
            .find(|name| ask(&["rev-parse", "--verify", name]).is_some())
            .map(String::from)
    };
    of_remote
        .or_else(usual)
        .or_else(|| ask(&["symbolic-ref", "--short", "HEAD"]))
        .unwrap_or_else(|| "main".into())
}

//! Other commits, checked out aside and kept for the next check.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Error, git};
use crate::model::text::stable_hash;

/// Checkouts kept for each repository. Each holds a whole build.
const KEPT: usize = 3;

/// A commit's files in a folder of their own, which is ours until this is dropped.
#[derive(Debug)]
pub struct Checkout {
    dir: PathBuf,
    _lock: File,
}

/// Outside the repository, where build tools that look upwards would find the wrong project.
pub fn cache_dir() -> PathBuf {
    let named = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let usual = || named("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    named("PERF_GATE_CACHE_DIR")
        .unwrap_or_else(|| usual().unwrap_or_else(std::env::temp_dir).join("perf-gate"))
}

impl Checkout {
    /// Checks out a commit of `repository`, or finds it in the cache.
    pub fn of(repository: &Path, commit: &str) -> Result<Self, Error> {
        let name = format!(
            "checkouts/{:016x}",
            stable_hash(repository.as_os_str().as_encoded_bytes())
        );
        let home = cache_dir().join(name);
        let failed = |error: io::Error| {
            Error::Git(format!(
                "cannot use {}: {error}; PERF_GATE_CACHE_DIR names another folder",
                home.display()
            ))
        };
        let checkout = Self::claim(&home, commit).map_err(failed)?;
        if !checkout.stamps().is_dir() {
            // What a killed perf-gate left is incomplete.
            fs::remove_dir_all(&checkout.dir).ok();
            export(repository, commit, &checkout.dir)?;
            fs::create_dir_all(checkout.stamps()).map_err(failed)?;
        }
        evict(&home);
        Ok(checkout)
    }

    /// Takes the first folder for this commit that no other job is using.
    fn claim(home: &Path, commit: &str) -> io::Result<Self> {
        fs::create_dir_all(home)?;
        let mut slot = 0;
        loop {
            let dir = std::path::absolute(home.join(format!("{commit:.12}-{slot}")))?;
            let lock = File::create(dir.with_extension("lock"))?;
            match lock.try_lock() {
                Ok(()) => {
                    return lock
                        .set_modified(SystemTime::now())
                        .map(|()| Self { dir, _lock: lock });
                }
                Err(fs::TryLockError::WouldBlock) => slot += 1,
                Err(fs::TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// The top of the checkout.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A folder in which to note the builds that have been done here.
    pub fn stamps(&self) -> PathBuf {
        self.dir.join(".git/perf-gate-builds")
    }
}

/// Removes the checkouts used longest ago, unless a job has them.
fn evict(home: &Path) {
    let dirs = fs::read_dir(home)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir());
    let with_lock = |dir: PathBuf| {
        let lock = File::open(dir.with_extension("lock")).ok()?;
        Some((
            lock.metadata().and_then(|data| data.modified()).ok()?,
            lock,
            dir,
        ))
    };
    let mut all: Vec<_> = dirs.filter_map(with_lock).collect();
    all.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
    for (_, lock, dir) in all.into_iter().skip(KEPT) {
        if lock.try_lock().is_ok() {
            // First, so that a removal that is cut short leaves nothing that looks complete.
            fs::remove_dir_all(dir.join(".git"))
                .and_then(|()| fs::remove_dir_all(dir))
                .ok();
        }
    }
}

/// Writes a commit's files into `dir`, and makes that a repository which borrows the objects.
///
/// The source repository writes the files, so its LFS filters and partial-clone remotes work.
/// Unlike `git worktree`, this leaves no trace in it, and outlives its being cloned anew.
fn export(repository: &Path, commit: &str, dir: &Path) -> Result<(), Error> {
    let failed = |error: io::Error| {
        Error::Git(format!(
            "cannot check {commit} out in {}: {error}",
            dir.display()
        ))
    };
    let ask = |args: &[&str]| git::output(git::command(repository).args(args));
    fs::create_dir_all(dir).map_err(failed)?;
    let format = format!(
        "--object-format={}",
        ask(&["rev-parse", "--show-object-format"])?
    );
    git::output(git::command(dir).args(["init", "--quiet", &format]))?;
    let inner = |name| ask(&["rev-parse", "--git-path", name]).map(|path| repository.join(path));
    fs::write(
        dir.join(".git/objects/info/alternates"),
        inner("objects")?.as_os_str().as_encoded_bytes(),
    )
    .map_err(failed)?;
    fs::write(dir.join(".git/HEAD"), format!("{commit}\n")).map_err(failed)?;
    fs::copy(inner("shallow")?, dir.join(".git/shallow")).ok();

    let mut files = git::command(repository);
    files
        .env("GIT_INDEX_FILE", dir.join(".git/index"))
        .env("GIT_WORK_TREE", dir);
    files.args([
        "-c",
        "core.sparseCheckout=false",
        "-c",
        "core.splitIndex=false",
        "-c",
        "submodule.recurse=false",
    ]);
    git::output(files.args(["read-tree", "--reset", "-u", commit]))?;

    for entry in ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?.split('\0') {
        if let Some((pinned, path)) = entry
            .strip_prefix("160000 commit ")
            .and_then(|rest| rest.split_once('\t'))
            && repository.join(path).join(".git").exists()
        {
            let submodule = repository.join(path);
            let pinned = git::resolve(&submodule, pinned)
                .map_err(|error| Error::Git(format!("submodule {path}: {error}")))?;
            export(&submodule, &pinned, &dir.join(path))?;
        }
    }
    Ok(())
}

//! Other commits, checked out aside and kept for the next check.

mod export;
mod links;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Error;
use crate::model::text::stable_hash;
use crate::model::{Cancel, Subtype};

/// This many checkouts are kept for each repository. Each holds a whole build.
const KEPT: usize = 3;
/// The usual variables that choose a compiler or its flags.
const BUILD_VARIABLES: [&str; 16] = [
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "RUSTFLAGS",
    "CMAKE_BUILD_TYPE",
    "CUDACXX",
    "CUDAFLAGS",
    "CUDAARCHS",
    "CUDA_HOME",
    "CUDA_PATH",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "TORCH_CUDA_ARCH_LIST",
];

/// A commit's files in a folder of their own, which is ours until this is dropped.
#[derive(Debug)]
pub struct Checkout {
    dir: PathBuf,
    _lock: File,
}

/// The cache lies outside the repository, since build tools that look upwards would find the wrong
/// project inside it.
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
    ///
    /// Each subtype has a checkout of its own, since a build may depend on it, as `-arch=native` does.
    /// So has each choice of compiler and flags.
    pub fn of(
        repository: &Path,
        commit: &str,
        subtype: Option<&Subtype>,
        cancel: &Cancel,
    ) -> Result<Self, Error> {
        let repository_hash = stable_hash(repository.as_os_str().as_encoded_bytes());
        let home = cache_dir().join(format!("checkouts/{repository_hash:016x}"));
        let failed = |error: io::Error| {
            Error::Git(format!(
                "cannot use {}: {error}; PERF_GATE_CACHE_DIR names another folder",
                home.display()
            ))
        };
        let name = format!("{commit:.12}-{:08x}", build_key(subtype));
        let checkout = Self::lock(&home, &name).map_err(failed)?;

        // This file is written last. It is absent if perf-gate was killed while checking out, and
        // differs if the working tree has gained or lost a submodule since.
        let marker = checkout.dir.join(".git/perf-gate-modules");
        let modules = export::modules(repository, commit)?;
        let paths: String = modules
            .iter()
            .map(|module| format!("{}/\n", module.path.display()))
            .collect();
        if fs::read_to_string(&marker).ok().as_ref() != Some(&paths) {
            fs::remove_dir_all(&checkout.dir).ok();
            for module in &modules {
                module.export(repository, &checkout.dir, cancel)?;
            }
            fs::create_dir_all(checkout.stamps()).map_err(failed)?;
            fs::write(marker, paths).map_err(failed)?;
        }
        for module in &modules {
            module.copy_tags(repository, &checkout.dir)?;
        }
        evict(&home);
        Ok(checkout)
    }

    /// Shares the untracked paths of the working tree that `globs` match. Gives those that match nothing.
    pub fn link(&self, working_tree: &Path, globs: &[String]) -> Result<Vec<String>, Error> {
        links::refresh(working_tree, &self.dir, globs)
    }

    /// Takes the first folder of this name that no other job is using.
    fn lock(home: &Path, name: &str) -> io::Result<Self> {
        fs::create_dir_all(home)?;
        let mut slot = 0;
        loop {
            let dir = std::path::absolute(home.join(format!("{name}-{slot}")))?;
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

/// A hash of what a build depends on, besides its commit and its config.
fn build_key(subtype: Option<&Subtype>) -> u32 {
    let mut key = subtype.map_or("", Subtype::as_str).to_owned();
    for name in BUILD_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            key += &format!("\0{name}={}", value.display());
        }
    }
    stable_hash(key) as u32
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
            // `.git` goes first, so that an interrupted removal leaves nothing that looks complete.
            fs::remove_dir_all(dir.join(".git")).ok();
            fs::remove_dir_all(dir).ok();
        }
    }
}

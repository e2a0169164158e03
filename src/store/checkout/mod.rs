//! Other commits, checked out aside and kept for the next check.

mod eviction;
mod export;
mod links;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Error, changes};
use crate::model::text::stable_hash;
use crate::model::{Cancel, Subtype};
pub use links::Linked;

/// The file in a folder of state that says what has been built. Whatever builds there takes it away until it is done.
const LEDGER: &str = "ledger.json";
/// The file that lists a checkout's submodules. It is written last, so it is absent if perf-gate was killed while checking out.
const MARKER: &str = ".git/perf-gate-modules";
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
    repository: PathBuf,
    commit: String,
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

fn unusable(error: io::Error) -> Error {
    let cache = cache_dir();
    Error::Git(format!(
        "cannot use {}: {error}; PERF_GATE_CACHE_DIR names another folder",
        cache.display()
    ))
}

/// The folder in which to keep what perf-gate knows of a checkout that is the user's own.
pub fn state_of(workspace: &Path, subtype: Option<&Subtype>) -> Result<PathBuf, Error> {
    let home = eviction::home_of(workspace).map_err(unusable)?;
    eviction::evict(&home);
    let state = home.join(format!("state-{:08x}", build_key(subtype, "")));
    fs::create_dir_all(&state).map_err(unusable)?;
    Ok(state)
}

impl Checkout {
    /// Checks out a commit of `repository`, or finds it in the cache.
    ///
    /// Each subtype has a checkout of its own, since a build may depend on it, as `-arch=native` does.
    /// So has each choice of compiler and flags, so that jobs which take turns do not undo each other's builds.
    /// So has each `variant`, which names what will be done to it beyond its build.
    pub fn of(
        repository: &Path,
        commit: &str,
        variant: &str,
        subtype: Option<&Subtype>,
        cancel: &Cancel,
    ) -> Result<Self, Error> {
        let name = format!("{commit:.12}-{:08x}", build_key(subtype, variant));
        let checkout = Self::lock(repository, commit, &name).map_err(unusable)?;
        let modules = export::modules(repository, commit)?;
        // The working tree may have gained or lost a submodule since.
        let is_whole =
            fs::read_to_string(checkout.dir.join(MARKER)).ok() == Some(names_of(&modules));
        if is_whole && checkout.state().join(LEDGER).exists() && links::are_intact(&checkout.dir) {
            for module in &modules {
                module.copy_tags(repository, &checkout.dir)?;
            }
        } else {
            checkout.renew(cancel)?;
        }
        Ok(checkout)
    }

    /// Makes a fresh checkout of the working tree as it is, with its edits and the new files that git does not ignore.
    pub fn of_working_tree(top: &Path, cancel: &Cancel) -> Result<Self, Error> {
        let commit = super::git::resolve(top, "HEAD")?;
        let checkout = Self::lock(top, &commit, "head").map_err(unusable)?;
        checkout.renew(cancel)?;
        let edited = changes::between(top, &commit, None).files;
        for path in edited.into_iter().chain(changes::untracked(top)) {
            let (source, target) = (top.join(&path), checkout.dir.join(&path));
            if !source.starts_with(cache_dir()) {
                copy_over(&source, &target)
                    .map_err(|error| Error::Write(target, error.to_string()))?;
            }
        }
        Ok(checkout)
    }

    /// Checks its commit out anew, so that nothing is left of any build. Its links are gone too.
    pub fn renew(&self, cancel: &Cancel) -> Result<(), Error> {
        let modules = export::modules(&self.repository, &self.commit)?;
        remove(&self.dir);
        for module in &modules {
            module.export(&self.repository, &self.dir, cancel)?;
            module.copy_tags(&self.repository, &self.dir)?;
        }
        fs::create_dir_all(self.state())
            .and_then(|()| fs::write(self.state().join(LEDGER), ""))
            .and_then(|()| fs::write(self.dir.join(MARKER), names_of(&modules)))
            .map_err(unusable)
    }

    /// Shares the untracked files of the working tree that `globs` match.
    pub fn link(&self, globs: &[String]) -> Result<Linked, Error> {
        let failed = |error| Error::Write(self.dir.clone(), format!("cannot link a file: {error}"));
        links::refresh(&self.repository, &self.dir, globs).map_err(failed)
    }

    /// Takes the first folder of this name that no other job is using.
    fn lock(repository: &Path, commit: &str, name: &str) -> io::Result<Self> {
        let home = eviction::home_of(repository)?;
        let mut slot = 0;
        loop {
            let dir = home.join(format!("{name}-{slot}"));
            let lock = File::create(dir.with_extension("lock"))?;
            match lock.try_lock() {
                Ok(()) => {
                    lock.set_modified(SystemTime::now())?;
                    fs::create_dir_all(&dir)?;
                    eviction::evict(&home);
                    return Ok(Self {
                        dir,
                        repository: repository.into(),
                        commit: commit.into(),
                        _lock: lock,
                    });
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

    /// The folder in which to keep what perf-gate knows of it.
    pub fn state(&self) -> PathBuf {
        self.dir.join(".git/perf-gate")
    }

    /// The file that lists its links.
    pub fn list_of_links(&self) -> PathBuf {
        self.dir.join(links::LIST)
    }
}

fn names_of(modules: &[export::Module]) -> String {
    modules
        .iter()
        .map(|it| format!("{}/\n", it.path.display()))
        .collect()
}

/// `.git` goes first, so that an interrupted removal leaves nothing that looks complete.
fn remove(checkout: &Path) {
    fs::remove_dir_all(checkout.join(".git")).ok();
    fs::remove_dir_all(checkout).ok();
}

/// Makes `target` what `source` is: a file, a symbolic link, or nothing.
fn copy_over(source: &Path, target: &Path) -> io::Result<()> {
    fs::remove_file(target).ok();
    if source.is_symlink() || source.is_file() {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
    }
    match source.read_link() {
        Ok(destination) => std::os::unix::fs::symlink(destination, target),
        Err(_) if source.is_file() => fs::copy(source, target).map(drop),
        Err(_) => Ok(()),
    }
}

/// A hash of what a build depends on, besides its commit and its config.
fn build_key(subtype: Option<&Subtype>, variant: &str) -> u32 {
    let mut key = subtype.map_or("", Subtype::as_str).to_owned() + variant;
    for name in BUILD_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            key += &format!("\0{name}={}", value.display());
        }
    }
    stable_hash(key) as u32
}

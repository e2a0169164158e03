//! Keeps the cache of checkouts from growing for ever.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::cache_dir;
use crate::model::text::stable_hash;

/// This many checkouts are kept for each workspace. Each holds a whole build.
const KEPT: usize = 3;
/// A CI runner may make a workspace again in the same place, so this many gone ones keep their checkouts for a while.
const KEPT_OF_GONE: usize = 3;
const GRACE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The file in a workspace's home that names it. It is written at each use.
const WORKSPACE: &str = "workspace";

/// The folder in the cache that belongs to a workspace.
pub fn home_of(workspace: &Path) -> io::Result<PathBuf> {
    let name = workspace.as_os_str().as_bytes();
    let home = cache_dir().join(format!("checkouts/{:016x}", stable_hash(name)));
    fs::create_dir_all(&home)?;
    fs::write(home.join(WORKSPACE), name)?;
    home.canonicalize()
}

/// Removes the checkouts that a workspace used longest ago, and all those of workspaces that are gone.
pub fn evict(home: &Path) {
    remove_all_but(KEPT, home);
    let is_gone = |other: &PathBuf| {
        let name = fs::read(other.join(WORKSPACE)).unwrap_or_default();
        !Path::new(OsStr::from_bytes(&name)).exists()
    };
    let homes = folders_in(home.parent().unwrap_or(home)).filter(is_gone);
    let mut gone: Vec<_> = homes
        .map(|it| (Reverse(last_use(&it.join(WORKSPACE)).or(last_use(&it))), it))
        .collect();
    gone.sort();
    for (rank, (Reverse(used), home)) in gone.into_iter().enumerate() {
        let is_recent = used.is_some_and(|it| it.elapsed().unwrap_or_default() < GRACE);
        if (rank >= KEPT_OF_GONE || !is_recent) && remove_all_but(0, &home) {
            fs::remove_dir_all(home).ok();
        }
    }
}

fn folders_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
}

fn last_use(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Removes all but the most recently used checkouts of a home. Says whether no job was using one of those.
fn remove_all_but(kept: usize, home: &Path) -> bool {
    let with_use = |dir: PathBuf| Some((Reverse(last_use(&dir.with_extension("lock"))?), dir));
    let mut all: Vec<_> = folders_in(home).filter_map(with_use).collect();
    all.sort();
    let mut were_free = true;
    for (_, dir) in all.into_iter().skip(kept) {
        match File::open(dir.with_extension("lock")) {
            Ok(lock) if lock.try_lock().is_ok() => super::remove(&dir),
            _ => were_free = false,
        }
    }
    were_free
}

//! Finds which file a path leads to, however it is spelt.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// Linux gives up on a path after this many symbolic links.
const MAX_LINKS: usize = 40;

/// A plain file. Two paths have equal locations if writing to one changes the other.
#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    /// The file exists, and may have several names.
    Existing { device: u64, inode: u64 },
    /// Writing would create the file at this resolved path.
    New(PathBuf),
}

impl Location {
    /// Returns `None` for a folder, a device or a pipe, which has no contents to lose.
    pub fn of(path: &Path) -> Option<Self> {
        let Ok(found) = fs::metadata(path).or_else(|_| fs::metadata(resolve(path))) else {
            return Some(Self::New(resolve(path)));
        };
        if !found.is_file() {
            return None;
        }
        Some(Self::Existing {
            device: found.dev(),
            inode: found.ino(),
        })
    }
}

/// Makes a path absolute and free of links and `..`. Unlike `canonicalize`, this also takes a path
/// whose file or folders do not exist yet, and a link that leads to one.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = std::env::current_dir().unwrap_or_default();
    follow(&mut resolved, path, &mut 0);
    resolved
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            _ => {
                resolved.push(part);
                if *links < MAX_LINKS
                    && let Ok(target) = fs::read_link(&resolved)
                {
                    *links += 1;
                    resolved.pop();
                    follow(resolved, &target, links);
                }
            }
        }
    }
}

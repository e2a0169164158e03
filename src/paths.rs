//! Finds files by a glob.

use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;
use walkdir::WalkDir;

/// The paths that a glob such as `build/**/*.so` matches below a folder, in the order of their names.
pub fn matching(dir: &Path, glob: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let mut found = vec![dir.to_path_buf()];
    for part in glob.split('/').filter(|it| !it.is_empty()) {
        found = found.iter().flat_map(|dir| step(dir, part)).collect();
    }
    found.sort();
    found.dedup();
    found.into_iter()
}

/// Where one part of a glob leads from a folder.
fn step(dir: &Path, part: &str) -> Vec<PathBuf> {
    if part == "**" {
        let all = WalkDir::new(dir).follow_links(true).into_iter().flatten();
        let folders = all.filter(|entry| entry.file_type().is_dir());
        return folders.map(|entry| entry.into_path()).collect();
    }
    let named = dir.join(part);
    if named.symlink_metadata().is_ok() {
        return vec![named];
    }
    if !part.contains(['*', '?', '[', '{']) {
        return Vec::new();
    }
    let (Ok(entries), Ok(glob)) = (fs::read_dir(dir), Glob::new(part)) else {
        return Vec::new();
    };
    let glob = glob.compile_matcher();
    let entries = entries.flatten().filter(|it| glob.is_match(it.file_name()));
    entries.map(|entry| entry.path()).collect()
}

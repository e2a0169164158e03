//! Result files and folders on disk.

use std::fs;
use std::path::{Path, PathBuf};

use super::capture::read_result;
use crate::formats::{self, FileContext, Results};
use crate::model::Reader;

/// Criterion nests a group, a function and a value.
const MAX_DEPTH: usize = 8;

/// Reads a result file with its sidecars, or a folder of Criterion's. `device` picks among a file's devices.
pub fn read(path: &Path, reader: &Reader, device: Option<&str>) -> Result<Results, String> {
    let dir = if path.is_dir() {
        path
    } else {
        path.parent().unwrap_or(path)
    };
    // A path named inside a result file must not be a pipe, since reading it could block for ever.
    let beside = |relative: &Path| {
        Some(dir.join(relative))
            .filter(|file| file.is_file())
            .and_then(|file| read_result(&file).ok())
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let context = FileContext {
        name: &name,
        beside: &beside,
        device,
    };
    let results = if path.is_dir() {
        let found = samples(dir, Path::new(""));
        if found.is_empty() {
            return Err("it is a folder, and holds no `new/sample.json` of Criterion's".into());
        }
        formats::criterion::read_folder(&found, reader, context)
    } else {
        formats::read(
            &read_result(path).map_err(|error| error.to_string())?,
            reader,
            context,
        )
    };
    results.map_err(|error| error.to_string())
}

/// Finds Criterion's `sample.json` files. Its `base` folders hold the previous run, and are
/// skipped.
fn samples(root: &Path, below: &Path) -> Vec<PathBuf> {
    let (here, sample) = (root.join(below), below.join("sample.json"));
    if (below.ends_with("new") || below.as_os_str().is_empty()) && root.join(&sample).is_file() {
        return vec![sample];
    }
    if below.iter().count() >= MAX_DEPTH {
        return Vec::new();
    }
    let entries = fs::read_dir(here).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders
        .flat_map(|entry| samples(root, &below.join(entry.file_name())))
        .collect()
}

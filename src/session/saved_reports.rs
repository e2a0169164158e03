//! Reads the JSON reports that `check` and `merge` have saved.

use std::path::{Path, PathBuf};

use crate::formats;
use crate::measure::read_result;
use crate::model::Report;

/// The reports in some files, and what is wrong with the other files.
pub fn read(paths: &[PathBuf]) -> (Vec<Report>, Vec<String>) {
    let (mut reports, mut problems) = (Vec::new(), Vec::new());
    for path in paths {
        match read_one(path) {
            Ok((found, earlier)) => {
                reports.extend(found);
                problems.extend(earlier);
            }
            Err(problem) => problems.push(problem),
        }
    }
    (reports, problems)
}

/// The reports in one file, and the problems that the merge met which wrote it.
pub fn read_one(path: &Path) -> Result<(Vec<Report>, Vec<String>), String> {
    let bytes = read_result(path).map_err(|error| error.to_string());
    let saved =
        bytes.and_then(|bytes| formats::report::saved(&bytes).map_err(|error| error.to_string()));
    saved.map_err(|cause| format!("{}: {cause}", path.display()))
}

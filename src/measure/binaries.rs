//! Compares the kernels of CUDA binaries on disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::analysis::kernels;
use crate::formats::binary::{self, Contents};
use crate::model::{BinaryDiff, CompiledKernel};

fn read(path: &Path) -> Result<Contents, String> {
    let placed = |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
    let file = File::open(path).map_err(|error| placed(&error))?;
    if !file.metadata().is_ok_and(|it| it.is_file()) {
        return Err(placed(&"it is not a plain file"));
    }
    binary::read(file).map_err(|error| placed(&error))
}

/// The kernels of some files together, and a warning if they have none.
fn kernels_of(paths: &[PathBuf]) -> Result<(Vec<CompiledKernel>, Option<String>), String> {
    let (mut kernels, mut has_other_code) = (Vec::new(), false);
    for path in paths {
        let contents = read(path)?;
        kernels.extend(contents.kernels);
        has_other_code |= contents.has_other_code;
    }
    let Some(first) = paths.first().filter(|_| kernels.is_empty()) else {
        return Ok((kernels, None));
    };
    let warning = if has_other_code {
        format!(
            "{} holds PTX or LTO code, but no cubin; compile it for an `sm_` architecture",
            first.display()
        )
    } else {
        format!("{} holds no CUDA kernel", first.display())
    };
    Ok((kernels, Some(warning)))
}

/// Compares two builds, each of which is one or more files.
pub fn diff(before: &[PathBuf], after: &[PathBuf]) -> Result<BinaryDiff, String> {
    let (before, after) = rayon::join(|| kernels_of(before), || kernels_of(after));
    let ((before, of_before), (after, of_after)) = (before?, after?);
    let mut diff = kernels::diff(&before, &after);
    diff.warnings.extend(of_before.into_iter().chain(of_after));
    diff.warnings.dedup();
    Ok(diff)
}

//! Lists folders and reads files, with errors that name the path.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Error;

/// This allows a kilobyte for each of the most metrics that a file of baselines may have.
const MAX_BYTES: u64 = 1 << 30;

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Read(path.into(), error.to_string())
}

/// The paths in a folder. A folder that does not exist has none.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let listing =
        fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    match listing {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(|error| unreadable(dir, &error)),
    }
}

/// The bytes of a plain file of up to 1 GiB.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, &error))?;
    if !metadata.is_file() {
        return Err(Error::Read(path.into(), "it is not a plain file".into()));
    }
    if metadata.len() > MAX_BYTES {
        return Err(Error::Read(
            path.into(),
            "it is over the limit of 1 GiB".into(),
        ));
    }
    fs::read(path).map_err(|error| unreadable(path, &error))
}

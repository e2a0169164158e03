//! Files that are wholly old or wholly new, whatever happens during the write.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PREFIX: &str = ".perf-gate-";
const SUFFIX: &str = ".tmp";

/// New contents, safely on disk beside the file that they will replace.
#[derive(Debug)]
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// Writes the contents to a temporary file, so that a full disk fails here and not in `commit`.
    /// Dropping the result leaves the target unchanged.
    pub fn new(target: &Path, contents: &[u8]) -> io::Result<Self> {
        Self::filled(target, |file| file.write_all(contents))
    }

    /// Like `new`, but `fill` writes the contents piece by piece.
    pub fn filled(
        target: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let dir = target
            .parent()
            .filter(|dir| !dir.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        // The umask narrows these permissions, as it does for any new file.
        let usual = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .permissions(usual)
            .tempfile_in(dir)?;
        if let Ok(old) = fs::metadata(target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        Ok(Self {
            file,
            target: target.into(),
        })
    }

    /// Puts the new contents in place, in one step.
    pub fn commit(self) -> io::Result<()> {
        self.file
            .persist(self.target)
            .map(drop)
            .map_err(|failure| failure.error)
    }
}

/// Removes temporary files that killed writers left in a folder. The caller must be the folder's
/// only writer.
pub fn remove_leftovers(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
        {
            fs::remove_file(entry.path()).ok();
        }
    }
}

//! What is kept on disk: YAML baselines, the history of runs, and the repository around them.

pub mod atomic;
pub mod changes;
mod checkout;
mod file;
pub mod files;
mod folder;
pub mod git;
#[cfg(feature = "history")]
pub mod history;
pub mod origin;
mod yaml;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use checkout::{Checkout, cache_dir, state_of};
#[cfg(any(test, feature = "internals"))]
pub use file::{edit, parse};
pub use folder::{Folder, Writer, is_baseline_file};

/// Makes a folder, which git is told to ignore, and tries writing to it.
pub fn ignored_folder(dir: &Path) -> io::Result<()> {
    if !dir.is_dir() {
        fs::create_dir_all(dir)?;
        fs::write(dir.join(".gitignore"), "*\n")?;
    }
    tempfile::tempfile_in(dir).map(drop)
}

/// Why a file cannot be read or written, or a commit cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or the folder cannot be read.
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, String),
    /// Something in a file is wrong.
    #[error("{}:{line}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong.
        cause: String,
    },
    /// A file cannot be written. It is as it was.
    #[error("cannot write {0}, which is left as it was: {1}")]
    Write(PathBuf, String),
    /// A commit cannot be found or checked out.
    #[error("{0}")]
    Git(String),
    /// The change that was asked for cannot be made.
    #[error("{0}")]
    Refused(String),
}

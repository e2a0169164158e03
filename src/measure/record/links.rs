//! Keeps another commit's commands from changing the user's files through `[checkout] link`.
//!
//! Each file has a link of its own, so deleting or replacing one in the checkout harms nothing. That
//! leaves writes, which would follow the link, and changes by the path that the link leads to.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A larger file, such as a model, is never copied. A process that wants to change it is denied.
const LARGEST_COPY: u64 = 256 << 20;

/// What a process is about to do to a file. The order is that of `enum change` in preload.h.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Change {
    /// Empty it, in order to write it anew.
    Truncate,
    /// Write to it, or change its attributes.
    Modify,
    /// Delete it, rename it, or put another in its place. This follows no symbolic link.
    Remove,
}

/// The user's files that one checkout has links to.
#[derive(Debug, Default)]
pub struct Links {
    checkout: PathBuf,
    /// The device and the inode of each, and of each folder around one.
    files: HashSet<(u64, u64)>,
    are_in_use: bool,
    /// When the check began. A symbolic link from after that is a command's copy of one of ours.
    began: Option<SystemTime>,
}

impl Links {
    /// `linked` are the links in `checkout`. `are_in_use` says whether either side of the check has any.
    pub fn new(checkout: &Path, linked: &[PathBuf], are_in_use: bool) -> Self {
        let behind = linked
            .iter()
            .flat_map(|link| checkout.join(link).canonicalize());
        let behind: Vec<_> = behind.collect();
        let with_folders: HashSet<_> = behind.iter().flat_map(|it| it.ancestors()).collect();
        let found = with_folders.into_iter().flat_map(Path::metadata);
        Self {
            checkout: checkout.into(),
            files: found.map(|it| (it.dev(), it.ino())).collect(),
            are_in_use,
            began: Some(SystemTime::now()),
        }
    }

    pub fn are_in_use(&self) -> bool {
        self.are_in_use
    }

    pub fn inodes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|(_, inode)| *inode)
    }

    /// Whether a change may go ahead. If it would follow a link, the link first gives way to a copy.
    pub fn allow(&self, change: Change, path: &Path) -> bool {
        if self.files.is_empty() {
            return true;
        }
        let found = match change {
            Change::Remove => path.symlink_metadata(),
            _ if path.is_dir() => return true,
            _ => path.metadata(),
        };
        let is_linked = |it: &Metadata| self.files.contains(&(it.dev(), it.ino()));
        let Some(file) = found.ok().filter(is_linked) else {
            return true;
        };
        let folder = path.parent().and_then(|it| it.canonicalize().ok());
        let is_new_link = path
            .symlink_metadata()
            .is_ok_and(|it| it.is_symlink() && it.modified().ok() > self.began);
        match folder.filter(|it| it.starts_with(&self.checkout) || is_new_link) {
            // Whoever reads a cache such as Hugging Face's opens its empty lock files for writing.
            None => {
                change != Change::Remove
                    && file.len() == 0
                    && path.extension().is_some_and(|it| it == "lock")
            }
            Some(_) if change == Change::Remove => true,
            Some(_) if change == Change::Modify && file.len() > LARGEST_COPY => false,
            Some(folder) => replace_with_copy(path, &folder, &file, change).is_ok(),
        }
    }
}

fn replace_with_copy(
    link: &Path,
    folder: &Path,
    file: &Metadata,
    change: Change,
) -> io::Result<()> {
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    if change == Change::Modify {
        fs::copy(link, &copy)?;
    }
    copy.as_file().set_permissions(file.permissions())?;
    copy.as_file().set_modified(file.modified()?)?;
    copy.persist(link)?;
    Ok(())
}

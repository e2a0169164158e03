//! The files that outlive a process: one mutex and one journal for each GPU.
//!
//! A clock lock is the card's state and survives `kill -9`, and no call reads it back. So a journal
//! is written before each lock and removed after each reset. Whoever holds the mutex and finds a
//! journal knows that its writer is dead.
//!
//! Other users share the folder. Nothing here follows a link or writes into an existing file.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::{Error, host};

/// This path is the same for all users, and writable on every distribution.
const DEFAULT_DIR: &str = "/tmp/perf-gate-locks";

#[derive(Serialize, Deserialize)]
struct Record {
    uuid: String,
    boot_id: String,
    pid: u32,
}

/// The folder of mutexes and journals.
pub fn lock_dir() -> PathBuf {
    std::env::var_os("PERF_GATE_LOCK_DIR")
        .filter(|dir| !dir.is_empty())
        .map_or(DEFAULT_DIR.into(), PathBuf::from)
}

/// Exclusive access to one GPU and its journal. The kernel releases it when the process dies.
#[derive(Debug)]
pub struct Mutex {
    _file: File,
    journal: PathBuf,
    uuid: String,
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::LockDir {
        path: path.into(),
        cause: error.to_string(),
    }
}

/// Opens a regular file. The open is non-blocking, in case someone has put a FIFO in its place.
fn open_plain(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(O_NOFOLLOW | O_NONBLOCK)
        .open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

/// Makes the folder like /tmp: all may add files, and none may remove another's.
fn make_shared(dir: &Path) -> io::Result<()> {
    match fs::symlink_metadata(dir) {
        Ok(link) if link.is_symlink() && !is_trusted(link.uid()) => {
            Err(io::Error::other("it is another user's link"))
        }
        // The folder's owner can remove root's journals, so root takes ownership of the default
        // folder.
        Ok(found)
            if dir == Path::new(DEFAULT_DIR)
                && found.is_dir()
                && found.uid() != 0
                && geteuid().is_root() =>
        {
            let folder = OpenOptions::new()
                .read(true)
                .custom_flags(O_NOFOLLOW | O_DIRECTORY)
                .open(dir)?;
            std::os::unix::fs::fchown(&folder, Some(0), None)?;
            folder.set_permissions(Permissions::from_mode(0o1777))
        }
        Ok(_) => Ok(()),
        Err(_) => {
            dir.parent().map_or(Ok(()), fs::create_dir_all)?;
            match fs::create_dir(dir) {
                Err(race) if race.kind() == ErrorKind::AlreadyExists => Ok(()),
                made => {
                    made.and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o1777)))
                }
            }
        }
    }
}

fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == geteuid().as_raw()
}

/// Reads a journal, if it is from this boot and belongs to root or to us. A reboot clears every
/// clock lock. Only root could have set one, so another user's journal must not make us undo an
/// administrator's lock.
fn live_record(journal: &Path) -> Option<Record> {
    let file = open_plain(journal)
        .ok()
        .filter(|file| file.metadata().is_ok_and(|data| is_trusted(data.uid())))?;
    serde_json::from_reader::<_, Record>(file.take(4096))
        .ok()
        .filter(|record| record.boot_id == host::boot_id())
}

/// The GPUs whose journals a process wrote.
pub fn written_by(dir: &Path, pid: u32) -> Vec<String> {
    let files = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let records = files
        .filter(|path| path.extension().is_some_and(|ending| ending == "journal"))
        .filter_map(|path| live_record(&path));
    records
        .filter(|record| record.pid == pid)
        .map(|record| record.uuid)
        .collect()
}

fn lock_path(dir: &Path, uuid: &str) -> PathBuf {
    dir.join(format!(
        "{}.lock",
        uuid.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
    ))
}

/// Whether a GPU's mutex is held, and whether it has a journal. Makes no file.
pub fn peek(dir: &Path, uuid: &str) -> (bool, bool) {
    let path = lock_path(dir, uuid);
    let held = open_plain(&path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
    (held, live_record(&path.with_extension("journal")).is_some())
}

impl Mutex {
    /// Takes a GPU's mutex, or gives `None` while another process holds it.
    pub fn try_take(dir: &Path, uuid: &str) -> Result<Option<Self>, Error> {
        make_shared(dir).map_err(failure(dir))?;
        let path = lock_path(dir, uuid);
        let file = match File::create_new(&path) {
            Ok(new) => new
                .set_permissions(Permissions::from_mode(0o644))
                .map(|()| new),
            Err(known) if known.kind() == ErrorKind::AlreadyExists => open_plain(&path),
            Err(error) => Err(error),
        };
        let file = file.map_err(failure(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self {
                _file: file,
                journal: path.with_extension("journal"),
                uuid: uuid.into(),
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failure(&path)(error)),
        }
    }

    /// Whether a journal says that a lock of ours may still be set.
    pub fn has_live_journal(&self) -> bool {
        live_record(&self.journal).is_some_and(|record| record.uuid == self.uuid)
    }

    /// Records that a lock is about to be set.
    pub fn write_journal(&self) -> Result<(), Error> {
        let record = Record {
            uuid: self.uuid.clone(),
            boot_id: host::boot_id(),
            pid: std::process::id(),
        };
        let write = || {
            let mut file =
                tempfile::NamedTempFile::new_in(self.journal.parent().unwrap_or(Path::new(".")))?;
            file.write_all(&serde_json::to_vec(&record)?)?;
            file.as_file()
                .set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&self.journal)
                .map(drop)
                .map_err(|failure| failure.error)
        };
        write().map_err(failure(&self.journal))
    }

    /// Records that no lock of ours is set.
    pub fn clear_journal(&self) -> Result<(), Error> {
        match fs::remove_file(&self.journal) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failure(&self.journal)(error)),
            _ => Ok(()),
        }
    }
}

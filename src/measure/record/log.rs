//! The log of one recording. Each event is a fixed header and a text, appended in a single write.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970, by the clock that stamps files. It lags the system's by a few milliseconds.
pub type Moment = i64;

/// When a file or its attributes last changed. Unlike the time of modification, nothing can set it back.
pub fn changed_at(metadata: &Metadata) -> Moment {
    metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()
}

/// What happened. The order is that of `enum kind` in preload.h.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::FromRepr)]
#[repr(u32)]
pub enum Kind {
    /// A process began to run this program.
    Start,
    /// A process began as a copy of its parent.
    Fork,
    /// This file is a program's first argument, and so its script if it is an interpreter.
    Script,
    /// A library was loaded, or a file was executed.
    Map,
    Read,
    /// A file was made, or emptied.
    Create,
    /// A file was opened for writing, and keeps its contents.
    Write,
    /// A file or a pipe was opened as a log.
    Append,
    /// A file or a folder is about to be removed, renamed or emptied.
    Replace,
    /// A file was looked for by this path, whether or not it was there.
    Lookup,
    /// The text is the `sockaddr` of a server.
    Connect,
    /// The text is the `sockaddr` that a server asked for.
    Bind,
    /// This program runs, and neither way of recording can see into it.
    Unrecorded,
    /// A process has opened another hundred files that need no event of their own.
    Repeats,
}

/// Identifies a file through renames and hard links. A new file may get an old one's inode, but not its time of birth.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
    born: Moment,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok();
        let born = born.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: born.map_or(0, |it| it.as_nanos() as Moment),
        }
    }
}

/// One thing that a process did.
#[derive(Debug, Clone)]
pub struct Event {
    pub kind: Kind,
    pub process: u32,
    pub parent: u32,
    pub file: FileId,
    pub changed: Moment,
    pub size: u64,
    /// The file's path, free of symbolic links, unless the kind says otherwise. A pipe's is `pipe:[N]`.
    pub path: PathBuf,
}

const HEADER_BYTES: usize = 56;

impl Event {
    /// An event that has a text and no file, of a process with its parent.
    pub fn of_text(kind: Kind, (process, parent): (u32, u32), text: Vec<u8>) -> Self {
        Self {
            kind,
            process,
            parent,
            file: FileId::default(),
            changed: 0,
            size: 0,
            path: OsString::from_vec(text).into(),
        }
    }

    /// An event about the regular file or the pipe that a path leads to, if it leads to one.
    pub fn of_file(kind: Kind, ids: (u32, u32), path: &Path) -> Option<Self> {
        use std::os::unix::fs::FileTypeExt;
        let metadata = path.metadata().ok()?;
        let real = if metadata.file_type().is_fifo() {
            path.read_link().unwrap_or(path.into())
        } else if metadata.is_file() || kind == Kind::Replace {
            path.canonicalize().ok()?
        } else {
            return None;
        };
        Some(Self {
            file: FileId::of(&metadata),
            changed: changed_at(&metadata),
            size: metadata.len(),
            path: real,
            ..Self::of_text(kind, ids, Vec::new())
        })
    }

    /// Its text, for a kind whose text is no path.
    pub fn text(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }

    pub fn is_of_pipe(&self) -> bool {
        self.text().starts_with(b"pipe:")
    }

    /// The layout is that of `struct header` in log.c.
    pub fn to_bytes(&self) -> Vec<u8> {
        let length = self.text().len() as u32;
        let short = [length, self.kind as u32, self.process, self.parent];
        let FileId {
            device,
            inode,
            born,
        } = self.file;
        let long = [device, inode, born as u64, self.changed as u64, self.size];
        let (short, long) = (short.map(u32::to_ne_bytes), long.map(u64::to_ne_bytes));
        [short.as_flattened(), long.as_flattened(), self.text()].concat()
    }

    fn read(log: &mut impl Read) -> Option<Self> {
        let mut header = [0; HEADER_BYTES];
        log.read_exact(&mut header).ok()?;
        let short = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]);
        let long = |index: usize| u64::from_ne_bytes(header[16..].as_chunks().0[index]);
        let mut text = vec![0; usize::from(u16::try_from(short(0)).ok()?)];
        log.read_exact(&mut text).ok()?;
        Some(Self {
            file: FileId {
                device: long(0),
                inode: long(1),
                born: long(2) as Moment,
            },
            changed: long(3) as Moment,
            size: long(4),
            ..Self::of_text(Kind::from_repr(short(1))?, (short(2), short(3)), text)
        })
    }
}

/// Where a log is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Log(PathBuf);

impl Log {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn appender(&self) -> io::Result<File> {
        File::options().append(true).open(&self.0)
    }

    pub fn now(&self) -> io::Result<Moment> {
        let (now, here) = (TimeSpec::UTIME_NOW, nix::fcntl::AT_FDCWD);
        utimensat(here, &self.0, &now, &now, UtimensatFlags::FollowSymlink)?;
        Ok(changed_at(&self.0.metadata()?))
    }

    /// Its events, in the order in which they happened. A large build has millions, so they are not kept.
    pub fn events(&self) -> io::Result<impl Iterator<Item = Event> + use<>> {
        let mut log = BufReader::with_capacity(1 << 16, File::open(&self.0)?);
        Ok(std::iter::from_fn(move || Event::read(&mut log)))
    }
}

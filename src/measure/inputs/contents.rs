//! Tells whether files have the same contents.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use object::{Object, ObjectSection, ReadCache, SectionFlags, SectionKind};
use serde::{Deserialize, Serialize};

/// A file up to this size is read to tell whether it has changed, or is searched for its checkout's path.
const SMALL: u64 = 1 << 20;

/// Enough of a file to tell later whether it has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fingerprint {
    Absent,
    /// The hash of a small file.
    Contents(u64),
    /// The length of a large one, and its time of modification.
    Status(u64, i64, i64),
}

impl Fingerprint {
    pub fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(it) if it.is_file() && it.len() <= SMALL => {
                hash_of(path).map_or(Self::Absent, Self::Contents)
            }
            Ok(it) if it.is_file() => Self::Status(it.len(), it.mtime(), it.mtime_nsec()),
            _ => Self::Absent,
        }
    }
}

pub fn modified_at(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn hash_of(path: &Path) -> Option<u64> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).ok()?);
    let mut hasher = DefaultHasher::new();
    loop {
        let chunk = file.fill_buf().ok()?;
        let length = chunk.len();
        if length == 0 {
            return Some(hasher.finish());
        }
        hasher.write(chunk);
        file.consume(length);
    }
}

/// Whether two paths lead to the same bytes.
pub fn are_equal(a: &Path, b: &Path) -> bool {
    let (Ok(of_a), Ok(of_b)) = (a.metadata(), b.metadata()) else {
        return false;
    };
    (of_a.dev(), of_a.ino()) == (of_b.dev(), of_b.ino())
        || of_a.is_file()
            && of_b.is_file()
            && of_a.len() == of_b.len()
            && hash_of(a).is_some_and(|it| Some(it) == hash_of(b))
}

/// Whether two files, which lie in or were made in these checkouts, differ at most in those checkouts' paths.
pub fn are_alike((a, root_of_a): (&Path, &Path), (b, root_of_b): (&Path, &Path)) -> bool {
    are_equal(a, b) || digest(a, root_of_a) == digest(b, root_of_b)
}

/// A hash of what a file does, in which the path of its checkout plays no part. `None` if there is no such file.
pub fn digest(path: &Path, root: &Path) -> Option<u64> {
    let length = path.metadata().ok().filter(|it| it.is_file())?.len();
    let mut hasher = DefaultHasher::new();
    let mut add = |mut bytes: &[u8]| {
        while let Some(start) = memchr::memmem::find(bytes, root.as_os_str().as_bytes()) {
            bytes[..start].hash(&mut hasher);
            bytes = &bytes[start + root.as_os_str().len()..];
        }
        bytes.hash(&mut hasher);
    };
    match object::File::parse(&ReadCache::new(File::open(path).ok()?)) {
        Ok(program) => {
            for section in program.sections().filter(is_code_or_data) {
                add(section.data().ok()?);
            }
        }
        Err(_) if length <= SMALL => add(&fs::read(path).ok()?),
        Err(_) => return hash_of(path),
    }
    Some(hasher.finish())
}

/// The other sections of a program are debugging information, its build id, and the loader's tables, which hold its search path.
fn is_code_or_data<'a>(section: &impl ObjectSection<'a>) -> bool {
    let is_loaded = matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(object::elf::SHF_ALLOC) != 0);
    is_loaded
        && !matches!(
            section.kind(),
            SectionKind::Note | SectionKind::Metadata | SectionKind::Elf(_)
        )
}

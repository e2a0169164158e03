//! Captures a child's output in bounded memory, however much it prints.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::owner::Owner;

/// The largest result that is read.
pub const MAX_RESULT_BYTES: u64 = 1 << 30;
const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 20;

/// Where temporary files go: a folder whose path needs no quoting, since `{output}` is pasted into shell lines.
pub fn temp_dir() -> PathBuf {
    let plain = |path: &str| {
        path.starts_with('/')
            && path
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    Some(std::env::temp_dir())
        .filter(|dir| dir.to_str().is_some_and(plain))
        .unwrap_or_else(|| "/tmp".into())
}

/// The name prefix of every temporary folder that `owner` creates.
pub fn scratch_prefix(owner: &Owner) -> String {
    format!("perf-gate-{owner}-")
}

/// Whether a file lies in one of this process's temporary folders.
pub fn is_scratch(path: &Path) -> bool {
    static PREFIX: LazyLock<String> =
        LazyLock::new(|| format!("/{}", scratch_prefix(Owner::this())));
    path.to_string_lossy().contains(&*PREFIX)
}

/// A fresh folder for one process run.
pub fn scratch_folder() -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(&scratch_prefix(Owner::this()))
        .tempdir_in(temp_dir())
}

/// The end of a stream.
#[derive(Debug)]
pub struct Tail {
    kept: VecDeque<u8>,
    most: usize,
}

impl Default for Tail {
    /// Keeps enough for an error message.
    fn default() -> Self {
        Self::new(TAIL_BYTES)
    }
}

impl Tail {
    /// Keeps at most the last `most` bytes.
    pub fn new(most: usize) -> Self {
        Self {
            kept: VecDeque::new(),
            most,
        }
    }

    /// Appends more of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.kept
            .extend(&bytes[bytes.len().saturating_sub(self.most)..]);
        self.kept.drain(..self.kept.len().saturating_sub(self.most));
    }

    /// Returns all the bytes that were kept.
    pub fn bytes(&self) -> Vec<u8> {
        self.kept.iter().copied().collect()
    }

    /// Its last lines.
    pub fn text(&self) -> String {
        let bytes = self.bytes();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }
}

/// A stream of results, spooled to an anonymous temporary file.
#[derive(Debug)]
pub struct Spool {
    file: File,
    length: u64,
}

impl Spool {
    /// Creates an empty spool.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(temp_dir())?,
            length: 0,
        })
    }

    /// Appends more of the stream. Bytes past the limit are counted but not stored.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.is_over() {
            Ok(())
        } else {
            self.file.write_all(bytes)
        }
    }

    /// Whether it is past the limit.
    pub fn is_over(&self) -> bool {
        self.length > MAX_RESULT_BYTES
    }

    /// The whole stream.
    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        self.file.rewind()?;
        read_within_limit(self.file, self.length)
    }
}

/// Reads a result file, unless it is past the limit.
pub fn read_result(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    read_within_limit(file, length)
}

fn read_within_limit(file: File, length: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, "it is over the limit of 1 GiB");
    if length > MAX_RESULT_BYTES {
        return Err(too_large());
    }
    // A pipe reports no length, so the limit is also enforced while reading.
    let mut input = file.take(MAX_RESULT_BYTES + 1);
    let mut bytes = Vec::with_capacity(length as usize);
    input.read_to_end(&mut bytes)?;
    if input.limit() == 0 {
        return Err(too_large());
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_stays_small_and_keeps_the_end() {
        let mut tail = Tail::default();
        for line in 0..10_000 {
            tail.push(format!("line {line}\n").as_bytes());
        }
        assert!(tail.kept.len() <= TAIL_BYTES);
        assert!(tail.text().starts_with("line 9980\n") && tail.text().ends_with("line 9999"));
    }
}

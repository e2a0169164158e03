//! What a benchmark printed in its last run, kept in a file of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::capture::Tail;
use crate::model::text::stable_hash;

/// This many bytes are kept from the start of the output, and as many from the end.
const PART: usize = 512 << 10;

/// A log that is being written. Its start is on disk at once, so that it survives a kill.
pub struct LogFile {
    file: File,
    length: u64,
    tail: Tail,
}

impl LogFile {
    /// Replaces the log of this name.
    pub fn create(dir: &Path, name: &str) -> io::Result<Self> {
        let plain: String = name
            .chars()
            .map(|c| {
                if c.is_ascii_alphanumeric() || "-_.=".contains(c) {
                    c
                } else {
                    '_'
                }
            })
            .take(200)
            .collect();
        let path = dir.join(if plain == name {
            format!("{name}.log")
        } else {
            format!("{plain}-{:04x}.log", stable_hash(name) as u16)
        });
        // Remove the old file instead of overwriting it, in case it is a link.
        fs::remove_file(&path).ok();
        Ok(Self {
            file: File::create_new(path)?,
            length: 0,
            tail: Tail::new(PART),
        })
    }

    /// Appends more output. Write errors are ignored, since a log must not fail a benchmark.
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(
            (PART as u64)
                .saturating_sub(self.length)
                .min(bytes.len() as u64) as usize,
        );
        self.file.write_all(head).ok();
        self.tail.push(rest);
        self.length += bytes.len() as u64;
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        if let Some(lost @ 1..) = self.length.checked_sub(2 * PART as u64) {
            write!(self.file, "\n[perf-gate left out {lost} bytes here]\n").ok();
        }
        self.file.write_all(&self.tail.bytes()).ok();
    }
}

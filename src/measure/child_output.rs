//! Reads a child's stdout and stderr while it runs.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};

use regex::Regex;

use super::capture::{Spool, Tail};
use super::log_file::LogFile;
use crate::model::text::decode_lossy;

const CHUNK_BYTES: usize = 1 << 16;
/// A pipe holds at most 1 MiB, so this many chunks are more than can be left in one.
const CHUNKS_TO_DRAIN: usize = 64;
const STDOUT: usize = 0;

/// A child's two streams, and the places that their bytes go to.
pub struct ChildOutput {
    /// stdout and stderr, each until it ends.
    pipes: [Option<PipeReader>; 2],
    /// A pipe that closes when the child exits.
    exited: PipeReader,
    tails: [Tail; 2],
    /// All of stdout, if it holds the results.
    pub spool: Option<Spool>,
    log: Option<LogFile>,
    /// What a line is awaited to match. It becomes `None` once one has.
    pub awaited: Option<Regex>,
    /// The last line of each stream while one is awaited, as far as it has come.
    last_lines: [Vec<u8>; 2],
}

/// What happened during one wait for output.
pub struct Activity {
    /// Whether more output may be waiting.
    pub had_output: bool,
    /// Whether the child has exited.
    pub has_exited: bool,
}

impl ChildOutput {
    /// Starts with nothing read.
    pub fn new(
        streams: [PipeReader; 2],
        exited: PipeReader,
        spool: Option<Spool>,
        log: Option<LogFile>,
    ) -> Self {
        Self {
            pipes: streams.map(Some),
            exited,
            tails: Default::default(),
            spool,
            log,
            awaited: None,
            last_lines: Default::default(),
        }
    }

    /// Waits for output or for the exit, and takes one chunk from each stream that has one.
    pub fn read_some(&mut self, wait_ms: u8) -> io::Result<Activity> {
        let open: Vec<usize> = (0..self.pipes.len())
            .filter(|&stream| self.pipes[stream].is_some())
            .collect();
        let watched = self.pipes.iter().flatten().chain([&self.exited]);
        let mut polled: Vec<_> = watched
            .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
            .collect();
        match poll(&mut polled, wait_ms) {
            Err(nix::Error::EINTR) => {
                return Ok(Activity {
                    had_output: true,
                    has_exited: false,
                });
            }
            other => other?,
        };
        let ready: Vec<bool> = polled.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        let mut had_output = false;
        for (&stream, &is_ready) in open.iter().zip(&ready) {
            if is_ready {
                had_output |= self.read_chunk(stream)?;
            }
        }
        Ok(Activity {
            had_output,
            has_exited: ready[open.len()],
        })
    }

    /// Reads once from a stream, and says whether that gave any bytes.
    fn read_chunk(&mut self, stream: usize) -> io::Result<bool> {
        let Some(pipe) = &mut self.pipes[stream] else {
            return Ok(false);
        };
        let mut buffer = [0; CHUNK_BYTES];
        let length = pipe.read(&mut buffer)?;
        if length == 0 {
            self.pipes[stream] = None;
            return Ok(false);
        }
        let chunk = &buffer[..length];
        self.tails[stream].push(chunk);
        self.look_for_awaited(stream, chunk);
        if let Some(log) = &mut self.log {
            log.push(chunk);
        }
        if log::log_enabled!(log::Level::Debug) {
            for line in String::from_utf8_lossy(chunk).lines() {
                log::debug!("{line}");
            }
        }
        if stream == STDOUT
            && let Some(spool) = &mut self.spool
        {
            spool.push(chunk)?;
        }
        Ok(true)
    }

    fn look_for_awaited(&mut self, stream: usize, chunk: &[u8]) {
        let Some(regex) = &self.awaited else { return };
        let pending = &mut self.last_lines[stream];
        pending.extend_from_slice(chunk);
        // A progress bar ends its lines with a carriage return.
        if decode_lossy(pending)
            .split(['\n', '\r'])
            .any(|line| regex.is_match(line))
        {
            self.awaited = None;
        }
        let whole_lines = memchr::memrchr2(b'\n', b'\r', pending).map_or(0, |end| end + 1);
        pending.drain(..whole_lines.max(pending.len().saturating_sub(CHUNK_BYTES)));
    }

    /// Takes what is left in the pipes. It does not wait for their end, since an unrelated process may hold them.
    pub fn drain(&mut self) -> io::Result<()> {
        for _ in 0..CHUNKS_TO_DRAIN {
            if !self.read_some(0)?.had_output {
                break;
            }
        }
        Ok(())
    }

    /// The ends of both streams. A server often logs requests to one, and errors to the other.
    pub fn both_tails(&self) -> String {
        let texts: Vec<_> = self.tails.iter().map(Tail::text).collect();
        texts.join("\n").trim().into()
    }

    /// The end of stderr, or of stdout if the child wrote only there.
    pub fn tail(&self) -> String {
        let mut texts = self.tails.iter().rev().map(Tail::text);
        texts.find(|text| !text.is_empty()).unwrap_or_default()
    }
}

//! One child process, from its start to the end of its last descendant.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::Failure;
use super::capture::{Spool, Tail};
use super::reaper::Reaper;
use super::secrets;
use crate::model::Cancel;

/// How often the timeout and the request to stop are looked at.
const TICK_MS: u8 = 20;

/// How a child ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// By itself, with this code.
    Exited(i32),
    /// By a signal that was not ours.
    Killed(Signal),
    /// We ended it after this long.
    TimedOut(Duration),
}

/// A child that is gone.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub end: End,
    /// From its start to its exit.
    pub took: Duration,
    /// The end of its stderr, or of its stdout if it wrote only there.
    pub last_words: String,
}

impl Finished {
    /// Fails unless it exited with 0. `what` starts the message.
    pub fn success(self, what: &str) -> Result<Self, Failure> {
        let how = match self.end {
            End::Exited(0) => return Ok(self),
            End::Exited(code) => format!("exited with code {code}"),
            End::Killed(signal) => format!("was killed by signal {} ({signal})", signal as i32),
            End::TimedOut(limit) => format!("timed out after {}", humantime::format_duration(limit)),
        };
        Err(self.failure(&format!("{what} {how}")))
    }

    /// A failure of the benchmark, with its last words below the summary.
    pub fn failure(&self, summary: &str) -> Failure {
        Failure::Benchmark(format!("{summary}\n{}", self.last_words).trim_end().into())
    }
}

/// Starts children with the environment that every one of them gets.
#[derive(Debug, Clone, Copy)]
pub struct Launcher<'a> {
    /// The GPU's UUID.
    pub gpu: Option<&'a str>,
    cancel: &'a Cancel,
}

impl<'a> Launcher<'a> {
    /// Children will see `gpu` alone.
    pub fn new(gpu: Option<&'a str>, cancel: &'a Cancel) -> Self {
        Self { gpu, cancel }
    }

    /// Runs a child in a process group of its own, and leaves none of its descendants alive.
    pub fn run(
        &self,
        mut command: Command,
        timeout: Duration,
        spool: Option<&mut Spool>,
    ) -> Result<Finished, Failure> {
        if self.cancel.is_set() {
            return Err(Failure::Cancelled);
        }
        self.set_environment(&mut command);
        let ((stdout, child_stdout), (stderr, child_stderr)) = (io::pipe()?, io::pipe()?);
        let (exited, running) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(child_stdout).stderr(child_stderr).process_group(0);

        let reaper = Reaper::new();
        let start = Instant::now();
        let child = command.spawn().map_err(|error| {
            Failure::Benchmark(format!("cannot start `{}`: {error}", command.get_program().display()))
        })?;
        drop(command);
        let pid = Pid::from_raw(child.id() as i32);
        // A thread that blocks sees the exit at once, which `wall` depends on. It leaves the zombie,
        // so that the group's id cannot be reused before the group is signalled.
        let waiter = std::thread::spawn(move || {
            let status = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            let took = start.elapsed();
            drop(running);
            (status, took)
        });

        let mut output = Output { pipes: [Some(stdout), Some(stderr)], tails: Default::default(), spool };
        let outcome = loop {
            match output.pump(&exited, TICK_MS) {
                Err(error) => break Err(error.into()),
                Ok(_) if self.cancel.is_set() => break Err(Failure::Cancelled),
                Ok(Pumped { exited: true, .. }) => break Ok(waiter.join().ok()),
                Ok(_) if start.elapsed() >= timeout => break Ok(None),
                Ok(_) => {}
            }
        };
        killpg(pid, Signal::SIGTERM).ok();
        let survivors = reaper.sweep();
        if !survivors.is_empty() {
            let pids: Vec<_> = survivors.iter().map(Pid::to_string).collect();
            return Err(Failure::Runner(format!(
                "processes survive SIGKILL and may hold the GPU: {}",
                pids.join(", ")
            )));
        }
        let (end, took) = match outcome? {
            Some((Ok(WaitStatus::Exited(_, code)), took)) => (End::Exited(code), took),
            Some((Ok(WaitStatus::Signaled(_, signal, _)), took)) => (End::Killed(signal), took),
            Some((status, _)) => {
                return Err(Failure::Benchmark(format!("it ended in an unknown way: {status:?}")));
            }
            None => (End::TimedOut(timeout), timeout),
        };
        // Only what is in the pipes already: waiting for their end could be waiting for a stranger.
        while output.pump(&exited, 0)?.read {}
        let last_words =
            output.tails.iter().rev().map(Tail::text).find(|text| !text.is_empty()).unwrap_or_default();
        Ok(Finished { end, took, last_words })
    }

    fn set_environment(&self, command: &mut Command) {
        secrets::withhold(command);
        if let Some(uuid) = self.gpu {
            command.env("CUDA_VISIBLE_DEVICES", uuid);
        }
        // Lazy loading makes first launches slow, and can deadlock a benchmark that blocks a stream.
        if std::env::var_os("CUDA_MODULE_LOADING").is_none() {
            command.env("CUDA_MODULE_LOADING", "EAGER");
        }
        if let Ok(program) = std::env::current_exe() {
            command.env("PERF_GATE", program);
        }
    }
}

/// A child's stdout and stderr, each until it ends.
struct Output<'a> {
    pipes: [Option<PipeReader>; 2],
    tails: [Tail; 2],
    spool: Option<&'a mut Spool>,
}

struct Pumped {
    read: bool,
    exited: bool,
}

impl Output<'_> {
    /// Waits for output or for `exited` to close, and takes one chunk from each stream that has one.
    fn pump(&mut self, exited: &PipeReader, wait_ms: u8) -> io::Result<Pumped> {
        let watched = self.pipes.iter().flatten().chain([exited]);
        let mut polled: Vec<_> = watched.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        match poll(&mut polled, wait_ms) {
            Err(nix::Error::EINTR) => return Ok(Pumped { read: true, exited: false }),
            other => other?,
        };
        let ready: Vec<bool> = polled.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        let mut ready = ready.into_iter();
        let (mut chunk, mut read) = ([0; 1 << 16], false);
        for (stream, slot) in self.pipes.iter_mut().enumerate() {
            let Some(pipe) = slot.as_mut().filter(|_| ready.next() == Some(true)) else { continue };
            let length = pipe.read(&mut chunk)?;
            if length == 0 {
                *slot = None;
            }
            read |= length > 0;
            self.tails[stream].push(&chunk[..length]);
            for line in String::from_utf8_lossy(&chunk[..length])
                .lines()
                .filter(|_| log::log_enabled!(log::Level::Debug))
            {
                log::debug!("{line}");
            }
            if let (0, Some(spool)) = (stream, &mut self.spool) {
                spool.push(&chunk[..length])?;
            }
        }
        Ok(Pumped { read, exited: ready.next() == Some(true) })
    }
}

//! Child processes, from their start to the end of their last descendant.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::capture::{Spool, Tail};
use super::log_file::LogFile;
use super::reaper::Reaper;
use super::watchdog::Watchdog;
use super::{Abort, orphans, owner, secrets};
use crate::model::Cancel;

/// How often the timeout and the request to stop are looked at.
const TICK_MS: u8 = 20;

/// A process to start.
pub struct Child<'a> {
    /// What to run.
    pub command: Command,
    /// The UUIDs of the GPUs that it may see.
    pub gpus: &'a [String],
    /// Whether its stdout holds results.
    pub spooled: bool,
    /// The name of its log.
    pub log: String,
}

/// Where and how one process run takes place.
pub struct RunContext<'a> {
    /// Starts its processes.
    pub launcher: &'a Launcher,
    /// Their folder.
    pub dir: &'a Path,
    /// The UUIDs of its GPUs.
    pub gpus: &'a [String],
    /// Where compiled kernels are kept.
    pub cache: &'a Path,
    /// The name of its log.
    pub log: String,
}

/// A child that is gone.
#[derive(Default)]
pub struct Finished {
    /// How it ended, unless that was with exit code 0.
    trouble: Option<String>,
    /// From its start to its exit.
    pub took: Duration,
    /// Its stdout, if that was asked for.
    pub spool: Option<Spool>,
    /// The end of its stderr, or of its stdout if it wrote only there.
    last_words: String,
}

impl Finished {
    /// Fails unless it exited with 0. `what` starts the message.
    pub fn success(self, what: &str) -> Result<Self, String> {
        match &self.trouble {
            None => Ok(self),
            Some(how) => Err(self.failure(&format!("{what} {how}"))),
        }
    }

    /// A failure of the benchmark, with its last words below the summary.
    pub fn failure(&self, summary: &str) -> String {
        format!("{summary}\n{}", self.last_words).trim_end().into()
    }
}

/// Starts children with the environment that every one of them gets, and sees to their end.
pub struct Launcher {
    cancel: Cancel,
    /// Raised when the GPU is gone, and waiting for a child is of no more use.
    pub alarm: Cancel,
    watchdog: Watchdog,
    logs: Option<PathBuf>,
}

impl Launcher {
    /// Starts the watchdog, and ends what an earlier perf-gate left running. Logs go to the folder `logs`.
    pub fn new(cancel: &Cancel, logs: Option<&Path>) -> Result<Self, Abort> {
        orphans::stop_abandoned();
        let watchdog = Watchdog::start()
            .map_err(|error| Abort::Runner(format!("cannot start the watchdog: {error}")))?;
        Ok(Self {
            cancel: cancel.clone(),
            alarm: Cancel::default(),
            watchdog,
            logs: logs.map(PathBuf::from),
        })
    }

    /// Runs one child.
    pub fn run(&self, child: Child, timeout: Duration) -> Result<Finished, Abort> {
        Ok(self.run_all(vec![child], timeout)?.remove(0))
    }

    /// Runs children at once, each in a process group of its own, and leaves none of their descendants alive.
    pub fn run_all(&self, children: Vec<Child>, timeout: Duration) -> Result<Vec<Finished>, Abort> {
        let reaper = Reaper::new(self.watchdog.pid());
        let ended: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = children
                .into_iter()
                .map(|child| scope.spawn(|| self.supervise(child, timeout)))
                .collect();
            threads
                .into_iter()
                .map(|thread| {
                    thread
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        let survivors: Vec<_> = reaper.sweep().iter().map(Pid::to_string).collect();
        self.watchdog.forget_groups();
        if !survivors.is_empty() {
            return Err(Abort::Runner(format!(
                "processes survive SIGKILL and may hold the GPU: {}",
                survivors.join(", ")
            )));
        }
        ended
            .into_iter()
            .map(|ended| ended.and_then(|(finished, output)| Ok(output.complete(finished)?)))
            .collect()
    }

    fn is_stopping(&self) -> bool {
        self.cancel.is_set() || self.alarm.is_set()
    }

    /// Starts a child, and reads its output until it exits or must be ended.
    fn supervise(
        &self,
        Child {
            mut command,
            gpus,
            spooled,
            log,
        }: Child,
        timeout: Duration,
    ) -> Result<(Finished, Output), Abort> {
        if self.is_stopping() {
            return Err(Abort::Cancelled);
        }
        set_environment(&mut command, gpus);
        let ((stdout, child_stdout), (stderr, child_stderr), (exited, running)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        command
            .stdin(Stdio::null())
            .stdout(child_stdout)
            .stderr(child_stderr)
            .process_group(0);
        let log = self
            .logs
            .as_ref()
            .and_then(|dir| LogFile::create(dir, &log).ok());
        let spool = spooled.then(Spool::new).transpose()?;
        let mut output = Output {
            pipes: [Some(stdout), Some(stderr)],
            exited,
            tails: Default::default(),
            spool,
            log,
        };
        let trouble = |how: String| Finished {
            trouble: Some(how),
            ..Finished::default()
        };

        let start = Instant::now();
        let pid = match command.spawn() {
            Ok(child) => Pid::from_raw(child.id() as i32),
            Err(error) => {
                return Ok((
                    trouble(format!(
                        "cannot start `{}`: {error}",
                        command.get_program().display()
                    )),
                    output,
                ));
            }
        };
        drop(command);
        // A thread that blocks sees the exit at once, which `wall` depends on. It leaves the zombie,
        // so that the group's id cannot be reused before the group is signalled.
        let waiter = std::thread::spawn(move || {
            let status = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            let took = start.elapsed();
            drop(running);
            (status, took)
        });
        self.watchdog.mind_group(pid);
        let finished = loop {
            break match output.pump(TICK_MS) {
                Err(error) => Err(error.into()),
                Ok(_) if self.is_stopping() => Err(Abort::Cancelled),
                Ok(_) if output.spool.as_ref().is_some_and(Spool::is_over) => {
                    Ok(trouble("printed results past the limit of 1 GiB".into()))
                }
                Ok(Pumped { exited: true, .. }) => Ok(match waiter.join() {
                    Ok((Ok(WaitStatus::Exited(_, 0)), took)) => Finished {
                        took,
                        ..Finished::default()
                    },
                    Ok((Ok(WaitStatus::Exited(_, code)), _)) => {
                        trouble(format!("exited with code {code}"))
                    }
                    Ok((Ok(WaitStatus::Signaled(_, signal, _)), _)) => {
                        trouble(format!("was killed by signal {} ({signal})", signal as i32))
                    }
                    _ => trouble("ended in an unknown way".into()),
                }),
                Ok(_) if start.elapsed() >= timeout => Ok(trouble(format!(
                    "timed out after {}",
                    humantime::format_duration(timeout)
                ))),
                Ok(_) => continue,
            };
        };
        killpg(pid, Signal::SIGTERM).ok();
        Ok((finished?, output))
    }
}

fn set_environment(command: &mut Command, gpus: &[String]) {
    secrets::withhold(command);
    owner::mark(command);
    if !gpus.is_empty() {
        command.env("CUDA_VISIBLE_DEVICES", gpus.join(","));
    }
    // Lazy loading makes first launches slow, and can deadlock a benchmark that blocks a stream.
    if std::env::var_os("CUDA_MODULE_LOADING").is_none() {
        command.env("CUDA_MODULE_LOADING", "EAGER");
    }
    if let Ok(program) = std::env::current_exe() {
        command.env("PERF_GATE", program);
    }
}

/// A child's stdout and stderr, each until it ends.
struct Output {
    pipes: [Option<PipeReader>; 2],
    /// Closes when the child exits.
    exited: PipeReader,
    tails: [Tail; 2],
    spool: Option<Spool>,
    log: Option<LogFile>,
}

struct Pumped {
    read: bool,
    exited: bool,
}

impl Output {
    /// Waits for output or the exit, and takes one chunk from each stream that has one.
    fn pump(&mut self, wait_ms: u8) -> io::Result<Pumped> {
        let watched = self.pipes.iter().flatten().chain([&self.exited]);
        let mut polled: Vec<_> = watched
            .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
            .collect();
        match poll(&mut polled, wait_ms) {
            Err(nix::Error::EINTR) => {
                return Ok(Pumped {
                    read: true,
                    exited: false,
                });
            }
            other => other?,
        };
        let ready: Vec<bool> = polled.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        let mut ready = ready.into_iter();
        let (mut buffer, mut read) = ([0; 1 << 16], false);
        for (stream, slot) in self.pipes.iter_mut().enumerate() {
            let Some(pipe) = slot.as_mut().filter(|_| ready.next() == Some(true)) else {
                continue;
            };
            let length = pipe.read(&mut buffer)?;
            let chunk = &buffer[..length];
            if chunk.is_empty() {
                *slot = None;
            }
            read |= !chunk.is_empty();
            self.tails[stream].push(chunk);
            self.log.iter_mut().for_each(|log| log.push(chunk));
            if log::log_enabled!(log::Level::Debug) {
                String::from_utf8_lossy(chunk)
                    .lines()
                    .for_each(|line| log::debug!("{line}"));
            }
            if let (0, Some(spool)) = (stream, &mut self.spool) {
                spool.push(chunk)?;
            }
        }
        Ok(Pumped {
            read,
            exited: ready.next() == Some(true),
        })
    }

    /// Takes only what is in the pipes already: waiting for their end could be waiting for a stranger.
    fn complete(mut self, finished: Finished) -> io::Result<Finished> {
        // A pipe holds at most 1 MiB.
        for _ in 0..64 {
            if !self.pump(0)?.read {
                break;
            }
        }
        let last_words = self
            .tails
            .iter()
            .rev()
            .map(Tail::text)
            .find(|text| !text.is_empty())
            .unwrap_or_default();
        Ok(Finished {
            spool: self.spool,
            last_words,
            ..finished
        })
    }
}

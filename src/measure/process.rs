//! Child processes, from their start to the end of their last descendant.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::capture::Spool;
use super::child_output::ChildOutput;
use super::log_file::LogFile;
use super::reaper::{Reaper, Scope};
use super::record::Recorder;
use super::watchdog::Watchdog;
use super::{orphans, owner};
use crate::model::Cancel;
use crate::plan::{Abort, Benchmark, VisibleDevices};

/// How often the timeout and the request to stop are checked.
pub const TICK_MS: u8 = 20;

/// A process to start.
pub struct Child<'a> {
    /// What to run.
    pub command: Command,
    /// The UUIDs of the GPUs that it may see.
    pub gpus: &'a [String],
    /// How it is told of them.
    pub visible_devices: VisibleDevices,
    /// Whether its stdout holds results.
    pub spooled: bool,
    /// The name of its log.
    pub log: String,
    /// What watches it, if anything does.
    pub recorder: Option<&'a Recorder>,
}

/// Where and how one process run takes place.
#[derive(Clone)]
pub struct RunContext<'a> {
    /// What starts its processes.
    pub launcher: &'a Launcher,
    /// The folder in which they start.
    pub dir: &'a Path,
    /// All their variables, but for those that the launcher adds.
    pub variables: BTreeMap<OsString, OsString>,
    /// The UUIDs of its GPUs.
    pub gpus: &'a [String],
    /// Where compiled kernels are kept.
    pub cache: &'a Path,
    /// The name of its log.
    pub log: String,
    /// Whether the metrics that do not gate are to be read too.
    pub wants_extras: bool,
    /// The head's benchmark, if this is the base and reads its output in another way.
    pub also_as: Option<&'a Benchmark>,
    /// What watches its processes, if anything does.
    pub recorder: Option<&'a Recorder>,
}

/// How a process failed. Each text follows a subject, such as "it" or "its build".
#[derive(Debug, thiserror::Error)]
pub enum ProcessFailure {
    #[error("cannot start `{}`: {error}", program.display())]
    Spawn { program: PathBuf, error: io::Error },
    #[error("exited with code {0}")]
    ExitCode(i32),
    #[error("was killed by signal {} ({})", *.0 as i32, .0)]
    Signal(Signal),
    #[error("timed out after {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("printed results past the limit of 1 GiB")]
    TooMuchOutput,
    #[error("lost its server")]
    LostServer,
    #[error("ended in an unknown way")]
    Unknown,
}

/// How long a process ran, if it exited with code 0.
pub type Ending = Result<Duration, ProcessFailure>;

/// A child that has been started.
pub struct Started {
    /// Its id, which is also that of its process group.
    pub pid: Pid,
    at: Instant,
    /// The thread that ends when it exits.
    pub waiter: JoinHandle<Ending>,
}

/// A child that has ended.
pub struct Finished {
    failure: Option<ProcessFailure>,
    /// The time from its start to its exit.
    pub took: Duration,
    /// The most resident memory of any one process among it and those that it waited for.
    pub peak_bytes: u64,
    /// Its stdout, if that was asked for.
    pub spool: Option<Spool>,
    /// The end of what it printed.
    tail: String,
}

impl Finished {
    fn new(ending: Ending, peak_bytes: u64, mut output: ChildOutput) -> io::Result<Self> {
        output.drain()?;
        Ok(Self {
            took: *ending.as_ref().unwrap_or(&Duration::ZERO),
            peak_bytes,
            failure: ending.err(),
            tail: output.tail(),
            spool: output.spool,
        })
    }

    /// Fails unless it exited with code 0. `subject` starts the message.
    pub fn success(self, subject: &str) -> Result<Self, String> {
        match &self.failure {
            None => Ok(self),
            Some(failure) => Err(self.failure(&format!("{subject} {failure}"))),
        }
    }

    /// A message for a failed benchmark: the summary, and below it the end of the child's output.
    pub fn failure(&self, summary: &str) -> String {
        format!("{summary}\n{}", self.tail).trim_end().into()
    }
}

/// Starts children, and makes sure that none of their descendants outlives them.
pub struct Launcher {
    cancel: Cancel,
    /// This is raised when the GPU is lost, so that waiting for a child is of no more use.
    pub alarm: Cancel,
    /// This is set while the server that children are clients of is dead, so that none waits for it.
    pub has_lost_server: Arc<AtomicBool>,
    /// When the time budget ends, and with it any child.
    pub deadline: Option<Instant>,
    watchdog: Watchdog,
    logs: Option<PathBuf>,
}

impl Launcher {
    /// Ends what a killed perf-gate left running, and starts the watchdog. Logs go to the folder `logs`.
    pub fn new(cancel: &Cancel, logs: Option<&Path>) -> Result<Self, Abort> {
        orphans::stop_abandoned();
        let watchdog = Watchdog::start()
            .map_err(|error| Abort::Runner(format!("cannot start the watchdog: {error}")))?;
        Ok(Self {
            cancel: cancel.clone(),
            alarm: Cancel::default(),
            deadline: None,
            has_lost_server: Arc::default(),
            watchdog,
            logs: logs.map(PathBuf::from),
        })
    }

    /// Tells the watchdog what to restore if perf-gate is killed.
    pub fn after_kill(&self, restoration: &impl serde::Serialize) {
        self.watchdog.mind_restoration(restoration);
    }

    /// Runs one child.
    pub fn run(&self, child: Child, timeout: Duration) -> Result<Finished, Abort> {
        Ok(self.run_all(vec![child], timeout)?.remove(0))
    }

    /// Runs children at once, each in a process group of its own.
    pub fn run_all(&self, children: Vec<Child>, timeout: Duration) -> Result<Vec<Finished>, Abort> {
        let reaper = self.reaper(Scope::Command);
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
        self.sweep(&reaper)?;
        let mut finished = Vec::new();
        for result in ended {
            let (ending, peak_bytes, output) = result?;
            finished.push(Finished::new(ending, peak_bytes, output)?);
        }
        Ok(finished)
    }

    /// Fails if perf-gate has been asked to stop, has lost its GPU, or is out of time.
    pub fn may_go_on(&self) -> Result<(), Abort> {
        if self.cancel.is_set() || self.alarm.is_set() {
            return Err(Abort::Cancelled);
        }
        if self.time_left() == Some(Duration::ZERO) {
            return Err(Abort::OutOfTime);
        }
        Ok(())
    }

    /// What is left of the time budget, if there is one.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_duration_since(Instant::now()))
    }

    /// Notes which children there are, so that those which start from now on can be ended.
    pub fn reaper(&self, scope: Scope) -> Reaper {
        Reaper::new(self.watchdog.pid(), scope)
    }

    /// Tells the watchdog of all that was started since a reaper was made, in case it has lost its marks.
    pub fn insure(&self, reaper: &Reaper) {
        for group in reaper.groups() {
            self.watchdog.mind_group(group);
        }
    }

    /// Ends all that was started since a reaper was made. It is the runner's fault if some of it survives.
    pub fn sweep(&self, reaper: &Reaper) -> Result<(), Abort> {
        let survivors = reaper.sweep(|| self.cancel.is_set());
        self.watchdog.keep_only_groups(&reaper.spared_groups());
        if survivors.is_empty() {
            return Ok(());
        }
        let survivors: Vec<_> = survivors.iter().map(Pid::to_string).collect();
        Err(Abort::Runner(format!(
            "processes survive SIGKILL and may hold the GPU: {}",
            survivors.join(", ")
        )))
    }

    /// Starts a child, and reads its output until it exits or must be ended.
    fn supervise(
        &self,
        child: Child,
        timeout: Duration,
    ) -> Result<(Ending, u64, ChildOutput), Abort> {
        let (started, mut output) = self.start(child)?;
        let Started { pid, at, waiter } = match started {
            Ok(started) => started,
            Err(failure) => return Ok((Err(failure), 0, output)),
        };
        let interruption = self.wait(&mut output, at, timeout);
        killpg(pid, Signal::SIGTERM).ok();
        let ending = match interruption? {
            Some(failure) => Err(failure),
            None => waiter.join().unwrap_or(Err(ProcessFailure::Unknown)),
        };
        Ok((ending, peak_bytes_of_zombie(pid), output))
    }

    /// Starts a child in a process group of its own. The caller must read its output, and end it.
    pub fn start(
        &self,
        child: Child,
    ) -> Result<(Result<Started, ProcessFailure>, ChildOutput), Abort> {
        self.may_go_on()?;
        let mut command = child.command;
        owner::mark(&mut command);
        super::visibility::show_only(&mut command, child.gpus, child.visible_devices)?;
        if let Some(recorder) = child.recorder {
            recorder.attach(&mut command)?;
        }
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let (exited, running) = io::pipe()?;
        command
            .stdin(Stdio::null())
            .stdout(child_stdout)
            .stderr(child_stderr)
            .process_group(0);
        let log = self
            .logs
            .as_ref()
            .and_then(|dir| LogFile::create(dir, &child.log).ok());
        let spool = if child.spooled {
            Some(Spool::new()?)
        } else {
            None
        };
        let output = ChildOutput::new([stdout, stderr], exited, spool, log);

        let start = Instant::now();
        let pid = match command.spawn() {
            Ok(process) => Pid::from_raw(process.id() as i32),
            Err(error) => {
                let program = command.get_program().into();
                return Ok((Err(ProcessFailure::Spawn { program, error }), output));
            }
        };
        // This closes our copies of the pipes' writing ends.
        drop(command);
        // A thread that blocks sees the exit at once, which `format = "wall"` depends on. It leaves
        // the zombie, so that the group's id cannot be reused before the group is signalled.
        let waiter = std::thread::spawn(move || {
            let status = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            let took = start.elapsed();
            drop(running);
            match status {
                Ok(WaitStatus::Exited(_, 0)) => Ok(took),
                Ok(WaitStatus::Exited(_, code)) => Err(ProcessFailure::ExitCode(code)),
                Ok(WaitStatus::Signaled(_, signal, _)) => Err(ProcessFailure::Signal(signal)),
                _ => Err(ProcessFailure::Unknown),
            }
        });
        self.watchdog.mind_group(pid);
        Ok((
            Ok(Started {
                pid,
                at: start,
                waiter,
            }),
            output,
        ))
    }

    /// Reads a child's output until it exits. Gives the reason if it must be ended before that.
    fn wait(
        &self,
        output: &mut ChildOutput,
        start: Instant,
        timeout: Duration,
    ) -> Result<Option<ProcessFailure>, Abort> {
        loop {
            let activity = output.read_some(TICK_MS)?;
            self.may_go_on()?;
            if output.spool.as_ref().is_some_and(Spool::is_over) {
                return Ok(Some(ProcessFailure::TooMuchOutput));
            }
            if activity.has_exited {
                return Ok(None);
            }
            if self.has_lost_server.load(Ordering::SeqCst) {
                return Ok(Some(ProcessFailure::LostServer));
            }
            if start.elapsed() >= timeout {
                return Ok(Some(ProcessFailure::Timeout(timeout)));
            }
        }
    }
}

/// A child's `ru_maxrss` in bytes, without reaping it. Only the raw system call gives that.
fn peak_bytes_of_zombie(pid: Pid) -> u64 {
    use nix::libc;
    let flags = libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
    // SAFETY: both structs are plain numbers, for which zeros are valid, and they outlive the call.
    let usage = unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            pid.as_raw(),
            &mut info,
            flags,
            &mut usage,
        );
        usage
    };
    1024 * usage.ru_maxrss as u64
}

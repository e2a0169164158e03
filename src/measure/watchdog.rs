//! A second process that cleans up when perf-gate is killed: it ends the benchmarks and restores the clocks.
//!
//! It reads lines from a pipe. If the pipe closes before the `CLEAN_EXIT` line arrives, perf-gate
//! has died.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{Pid, setsid};

use super::orphans;
use super::owner::{self, Owner};
use super::this_program::this_program;
use crate::device;

/// The hidden subcommand that leads to [`serve`].
pub const SUBCOMMAND: &str = "watchdog";

const RESTORE: &str = "restore ";
const KEEP_ONLY: &str = "keep only ";
const CLEAN_EXIT: &str = "farewell";

/// perf-gate's handle to the watchdog. Dropping it tells the watchdog to exit without cleaning up,
/// except during a panic.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let mut command = this_program(SUBCOMMAND);
        // At the end of a job, GitHub's runner kills every process that has its tracking id. It
        // also waits for any process that holds a step's output open.
        command
            .arg(Owner::this().to_string())
            .env_remove("RUNNER_TRACKING_ID")
            .env_remove(owner::MARK);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let detach = || {
            for ignored in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
                // SAFETY: ignoring a signal runs no code.
                unsafe { signal(ignored, SigHandler::SigIgn) }?;
            }
            Ok(setsid().map(drop)?)
        };
        // SAFETY: `signal` and `setsid` may be called between fork and exec.
        unsafe { command.pre_exec(detach) }.spawn().map(Self)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// Registers a process group to kill. This covers a child that clears its environment, and so
    /// loses its mark.
    pub fn mind_group(&self, leader: Pid) {
        self.send(&leader.to_string());
    }

    /// Forgets the process groups of all but these leaders, since their ids may now be reused.
    pub fn keep_only_groups(&self, leaders: &[Pid]) {
        let leaders: Vec<_> = leaders.iter().map(Pid::to_string).collect();
        self.send(&format!("{KEEP_ONLY}{}", leaders.join(" ")));
    }

    /// Registers what the user's environment needs if perf-gate is killed, in place of any earlier need.
    pub fn mind_restoration(&self, restoration: &impl serde::Serialize) {
        if let Ok(json) = serde_json::to_string(restoration) {
            self.send(&format!("{RESTORE}{json}"));
        }
    }

    /// Sends a line, ignoring errors. If the watchdog is dead, the journal still records any clock
    /// lock.
    fn send(&self, line: &str) {
        if let Some(mut pipe) = self.0.stdin.as_ref() {
            pipe.write_all(format!("{line}\n").as_bytes()).ok();
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.send(CLEAN_EXIT);
            self.0.wait().ok();
        }
    }
}

/// Runs the watchdog process. `owner` names the perf-gate that started it.
///
/// If that was killed, this gives the last restoration that it registered, as `read` makes it of its JSON.
pub fn serve<T>(owner: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let owner = Owner::parse(owner)?;
    let mut restoration: Option<String> = None;
    let mut groups = Vec::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        if line == CLEAN_EXIT {
            return None;
        } else if let Some(json) = line.strip_prefix(RESTORE) {
            restoration = Some(json.into());
        } else if let Some(leaders) = line.strip_prefix(KEEP_ONLY) {
            groups.retain(|group| leaders.split(' ').any(|it| it.parse() == Ok(*group)));
        } else {
            groups.extend(line.parse::<u32>());
        }
    }
    orphans::stop(&owner, &groups);
    device::recover_after(owner.pid);
    let restoration = restoration.and_then(|json| read(&json));
    orphans::remove_folders(&owner);
    restoration
}

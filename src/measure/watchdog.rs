//! A second process that cleans up when perf-gate is killed: it ends the benchmarks and restores the clocks.
//!
//! It reads a pipe from perf-gate. The pipe's end with no farewell before it is perf-gate's death.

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

const FORGET: &str = "forget";
const FAREWELL: &str = "farewell";

/// perf-gate's end. Dropping it sends the watchdog home.
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let mut command = this_program(SUBCOMMAND);
        // GitHub's runner kills whatever has its id at a job's end, and waits for whatever holds a step's output.
        command
            .arg(Owner::this().to_string())
            .env_remove("RUNNER_TRACKING_ID")
            .env_remove(owner::MARK);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let detach = || {
            for polite in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
                // SAFETY: ignoring a signal runs no code.
                unsafe { signal(polite, SigHandler::SigIgn) }?;
            }
            Ok(setsid().map(drop)?)
        };
        // SAFETY: `signal` and `setsid` may be called between fork and exec.
        unsafe { command.pre_exec(detach) }.spawn().map(Self)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// Covers a child that clears its environment, and so loses its mark.
    pub fn mind_group(&self, leader: Pid) {
        self.say(&leader.to_string());
    }

    /// Their ids are free to be reused.
    pub fn forget_groups(&self) {
        self.say(FORGET);
    }

    /// Were it dead, the journal would still stand.
    fn say(&self, line: &str) {
        self.0
            .stdin
            .as_ref()
            .map(|mut pipe| pipe.write_all(format!("{line}\n").as_bytes()));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.say(FAREWELL);
            self.0.wait().ok();
        }
    }
}

/// The watchdog's own life. `owner` names the perf-gate that started it.
pub fn serve(owner: &str) {
    let Some(owner) = Owner::parse(owner) else {
        return;
    };
    let mut groups = Vec::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match &*line {
            FAREWELL => return,
            FORGET => groups.clear(),
            leader => groups.extend(leader.parse::<u32>()),
        }
    }
    orphans::stop(&owner, &groups);
    device::recover_after(owner.pid);
}

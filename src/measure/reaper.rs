//! Finds and ends what a child leaves behind, also outside its process group.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::owner::{SERVICE_MARK, is_marked};
use crate::device::Process;

/// The grace period between TERM and KILL. Together with the wait after KILL, it fits well within
/// the 7 s that a cancelled CI job gets.
const GRACE: Duration = Duration::from_millis(1500);
/// A server gets this long to shut down, unless perf-gate itself has to stop.
const SERVER_GRACE: Duration = Duration::from_secs(10);
/// After KILL, the driver can take many seconds to free what a large model held.
const SERVER_TEARDOWN: Duration = Duration::from_secs(60);

/// What a reaper is to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// A command, but not a server that it is a client of.
    Command,
    /// A server.
    Server,
}

/// Tells the descendants of one child from the children that were there before it.
pub struct Reaper {
    spared: Vec<Pid>,
    watchdog: Pid,
    scope: Scope,
    /// The process group of the child, whose members are ours even if they have lost their marks.
    pub group: Option<Pid>,
}

impl Reaper {
    /// Call this just before spawning the child.
    pub fn new(watchdog: Pid, scope: Scope) -> Self {
        // As a subreaper we inherit orphaned descendants, however they detach. If the kernel
        // refuses, the process group is still signalled.
        nix::sys::prctl::set_child_subreaper(true).ok();
        // After `server & exec perf-gate`, the server is our child too, but we must not kill it.
        let mut spared = children_of(Pid::this());
        spared.retain(|pid| *pid != watchdog);
        Self {
            spared,
            watchdog,
            scope,
            group: None,
        }
    }

    /// The process groups of the children that were there before.
    pub fn spared_groups(&self) -> Vec<Pid> {
        groups_of(&self.spared)
    }

    /// The process groups of the descendants, but for our own.
    pub fn groups(&self) -> Vec<Pid> {
        groups_of(&self.descendants())
    }

    /// Whether any descendant is still running.
    pub fn is_any_running(&self) -> bool {
        let mut processes = self.descendants().into_iter().filter_map(find);
        processes.any(|process| !process.is_zombie)
    }

    /// Sends TERM to every descendant, then KILL. Returns those that survive both.
    pub fn sweep(&self, is_in_a_hurry: impl Fn() -> bool) -> Vec<Pid> {
        for (signal, for_server) in [
            (Signal::SIGTERM, SERVER_GRACE),
            (Signal::SIGKILL, SERVER_TEARDOWN),
        ] {
            let patience = || match self.scope {
                Scope::Server if !is_in_a_hurry() => for_server,
                _ => GRACE,
            };
            let (start, mut signalled) = (Instant::now(), Vec::new());
            while start.elapsed() < patience() {
                let left = self.descendants();
                if left.is_empty() {
                    return left;
                }
                let mut is_any_running = false;
                // Children go first. If perf-gate is killed here, one with no mark is found through its parent.
                for pid in left.into_iter().rev() {
                    if !signalled.contains(&pid) {
                        kill(pid, signal).ok();
                        signalled.push(pid);
                    }
                    let status = waitpid(pid, Some(WaitPidFlag::WNOHANG));
                    is_any_running |= matches!(status, Ok(WaitStatus::StillAlive) | Err(_));
                }
                if is_any_running {
                    sleep(Duration::from_millis(5));
                }
            }
        }
        self.descendants()
    }

    /// The servers that were there before, with their descendants.
    pub fn servers(&self) -> Vec<Pid> {
        let is_server =
            |pid: &Pid| find(*pid).is_some_and(|it| it.variable(SERVICE_MARK).is_some());
        with_descendants(self.spared.iter().copied().filter(is_server).collect())
    }

    /// Every process that has started since it was made, and is not yet reaped.
    pub fn descendants(&self) -> Vec<Pid> {
        let mut found = children_of(Pid::this());
        found.retain(|pid| *pid != self.watchdog && !self.spared.contains(pid));
        // We also inherit the orphans of a spared process. Only the marks tell them from ours.
        if !self.spared.is_empty() {
            found.retain(|pid| find(*pid).is_some_and(|process| self.is_ours(&process)));
        }
        with_descendants(found)
    }

    fn is_ours(&self, process: &Process) -> bool {
        let is_in_scope =
            || self.scope == Scope::Server || process.variable(SERVICE_MARK).is_none();
        let is_in_group = self.group == Some(Pid::from_raw(process.group as i32));
        process.is_zombie || is_in_group || is_marked(process) && is_in_scope()
    }
}

fn with_descendants(mut found: Vec<Pid>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children_of(*pid));
        next += 1;
    }
    found
}

fn find(pid: Pid) -> Option<Process> {
    Process::find(pid.as_raw() as u32)
}

fn groups_of(pids: &[Pid]) -> Vec<Pid> {
    let groups = pids.iter().filter_map(|pid| getpgid(Some(*pid)).ok());
    groups.filter(|group| *group != getpgrp()).collect()
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let children = Process::children(parent.as_raw() as u32).into_iter();
    children.map(|pid| Pid::from_raw(pid as i32)).collect()
}

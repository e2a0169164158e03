//! Finds and ends what a child leaves behind, also outside its process group.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::owner::is_marked;
use crate::device::Process;

/// The grace period between TERM and KILL. Together with the wait after KILL, it fits well within
/// the 7 s that a cancelled CI job gets.
const GRACE: Duration = Duration::from_millis(1500);

/// Tells the descendants of one child from the children that were there before it.
pub struct Reaper {
    spared: Vec<Pid>,
    watchdog: Pid,
}

impl Reaper {
    /// Call this just before spawning the child.
    pub fn new(watchdog: Pid) -> Self {
        // As a subreaper we inherit orphaned descendants, however they detach. If the kernel
        // refuses, the process group is still signalled.
        nix::sys::prctl::set_child_subreaper(true).ok();
        // After `server & exec perf-gate`, the server is our child too, but we must not kill it.
        let mut spared = children_of(Pid::this());
        spared.retain(|pid| *pid != watchdog);
        Self { spared, watchdog }
    }

    /// Sends TERM to every descendant, then KILL. Returns those that survive both.
    pub fn sweep(&self) -> Vec<Pid> {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let (start, mut signalled) = (Instant::now(), Vec::new());
            while start.elapsed() < GRACE {
                let left = self.descendants();
                if left.is_empty() {
                    return left;
                }
                let mut is_any_running = false;
                for pid in left {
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

    fn descendants(&self) -> Vec<Pid> {
        let mut found = children_of(Pid::this());
        // We also inherit the orphans of a spared process. Only the mark tells them from ours.
        let is_ours = |pid: &Pid| {
            Process::find(pid.as_raw() as u32).is_some_and(|it| it.is_zombie || is_marked(&it))
        };
        found.retain(|pid| *pid != self.watchdog);
        found.retain(|pid| self.spared.is_empty() || (!self.spared.contains(pid) && is_ours(pid)));
        let mut next = 0;
        while let Some(pid) = found.get(next) {
            found.extend(children_of(*pid));
            next += 1;
        }
        found
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let children = Process::children(parent.as_raw() as u32).into_iter();
    children.map(|pid| Pid::from_raw(pid as i32)).collect()
}

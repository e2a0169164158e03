//! Finds and ends the benchmarks of a perf-gate that has died.
//!
//! Its children have a new parent by then, so each carries a mark in its environment: who started it.

use std::collections::HashSet;
use std::fmt;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::capture::{scratch_prefix, temp_dir};
use crate::device::{self, Process};
use crate::model::text::stable_hash;

/// The variable that holds the mark.
pub(super) const MARK: &str = "PERF_GATE_OWNER";
/// For what is stuck in the driver.
const PATIENCE: Duration = Duration::from_secs(2);

/// One perf-gate process, for good: its id is reused, but not with its start time.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    /// Its id.
    pub pid: u32,
    started: u64,
    /// Its PID namespace and folder of locks. Only who shares both can tell whether it is dead, and has any business to.
    realm: u64,
}

impl Owner {
    /// This process.
    pub fn this() -> &'static Self {
        static THIS: LazyLock<Owner> = LazyLock::new(|| {
            let (pid, realm) = (
                std::process::id(),
                stable_hash(format!("{} {:?}", device::namespace(), device::lock_dir())),
            );
            Owner {
                pid,
                started: Process::find(pid).map_or(0, |process| process.started),
                realm: realm % 1_000_000_000,
            }
        });
        &THIS
    }

    /// Reads what [`fmt::Display`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse::<u64>().ok());
        Some(Self {
            pid: numbers.next()??.try_into().ok()?,
            started: numbers.next()??,
            realm: numbers.next()??,
        })
    }

    fn is_dead(&self) -> bool {
        self.realm == Self::this().realm
            && Process::find(self.pid).is_none_or(|it| it.started != self.started || it.is_zombie)
    }

    fn of(process: &Process) -> Option<Self> {
        let environment = std::fs::read(format!("/proc/{}/environ", process.pid)).ok()?;
        let mut variables = environment.split(|byte| *byte == 0);
        variables.find_map(|variable| {
            Self::parse(
                str::from_utf8(variable)
                    .ok()?
                    .strip_prefix(MARK)?
                    .strip_prefix('=')?,
            )
        })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.pid, self.started, self.realm)
    }
}

/// Marks a child, and so all that it starts, as ours.
pub(super) fn mark(child: &mut Command) {
    child.env(MARK, Owner::this().to_string());
}

/// Whether a process has our mark.
pub(super) fn is_marked(process: &Process) -> bool {
    Owner::of(process).as_ref() == Some(Owner::this())
}

/// Ends what any dead perf-gate left running.
pub fn stop_abandoned() {
    let owners: HashSet<Owner> = Process::all()
        .filter_map(|process| Owner::of(&process))
        .filter(Owner::is_dead)
        .collect();
    let stopped: usize = owners.iter().map(|owner| stop(owner, &[])).sum();
    if stopped > 0 {
        log::warn!("ended {stopped} of the processes of a killed perf-gate");
    }
}

/// Kills what has the mark of a dead `owner` or is in one of its `groups`, with all descendants, and removes its
/// temporary folders. Their results are of no use to anyone, and they may hold a GPU, so they get no grace.
pub(super) fn stop(owner: &Owner, groups: &[u32]) -> usize {
    let (start, mut doomed) = (Instant::now(), HashSet::new());
    while start.elapsed() < PATIENCE {
        let mut rest: Vec<_> = Process::all()
            .filter(|it| !it.is_zombie && it.pid != std::process::id())
            .collect();
        let mut found: Vec<_> = rest
            .extract_if(.., |it| {
                groups.contains(&it.group) || Owner::of(it).as_ref() == Some(owner)
            })
            .collect();
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|it| it.pid) {
            found.extend(rest.extract_if(.., |it| it.parent == parent));
            next += 1;
        }
        if found.is_empty() {
            break;
        }
        for process in found {
            kill(Pid::from_raw(process.pid as i32), Signal::SIGKILL).ok();
            doomed.insert(process.pid);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let folders = std::fs::read_dir(temp_dir())
        .into_iter()
        .flatten()
        .flatten();
    for folder in folders.filter(|entry| {
        entry
            .file_name()
            .to_string_lossy()
            .starts_with(&scratch_prefix(owner))
    }) {
        std::fs::remove_dir_all(folder.path()).ok();
    }
    doomed.len()
}

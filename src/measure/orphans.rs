//! Finds and ends the benchmarks of a perf-gate that has died.
//!
//! Its children have been reparented by then, so each carries an environment variable that names
//! the process that started it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::capture::{scratch_prefix, temp_dir};
use super::owner::Owner;
use crate::device::Process;

/// How long to keep trying to kill a process that is stuck in the driver.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// Ends what any dead perf-gate left running.
pub fn stop_abandoned() {
    let owners: HashSet<Owner> = Process::all()
        .filter_map(|process| Owner::of(&process))
        .filter(Owner::is_dead)
        .collect();
    let stopped: usize = owners.iter().map(|owner| stop(owner, &[])).sum();
    owners.iter().for_each(remove_folders);
    if stopped > 0 {
        log::warn!("ended {stopped} of the processes of a killed perf-gate");
    }
}

/// Kills every process that has the mark of the dead `owner` or is in one of its process `groups`,
/// with all descendants. There is no grace period: their
/// results are useless, and they may hold a GPU. Returns the number of processes killed.
pub fn stop(owner: &Owner, groups: &[u32]) -> usize {
    let (start, mut killed) = (Instant::now(), HashSet::new());
    let mut groups = groups.to_vec();
    while start.elapsed() < KILL_TIMEOUT {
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
            // A shell may start one more child, with no mark, between being found and being killed.
            if process.group == process.pid && !groups.contains(&process.group) {
                groups.push(process.group);
            }
            kill(Pid::from_raw(process.pid as i32), Signal::SIGKILL).ok();
            killed.insert(process.pid);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    killed.len()
}

/// Removes the temporary folders of a dead owner.
pub fn remove_folders(owner: &Owner) {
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
}

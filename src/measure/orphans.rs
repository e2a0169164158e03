//! Finds and ends the benchmarks of a perf-gate that has died.
//!
//! Its children have a new parent by then, so each carries a mark in its environment: who started it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::capture::{scratch_prefix, temp_dir};
use super::owner::Owner;
use crate::device::Process;

/// For what is stuck in the driver.
const PATIENCE: Duration = Duration::from_secs(2);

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

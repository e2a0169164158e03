//! Other processes on a card.
//!
//! In a container NVML's process ids are the host's, so they are never signalled, and an id that we
//! cannot place proves nothing. What is listed while none of our children lives is always a stranger.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::processes::{Process, on_host};
use super::{Error, Gpu};
use crate::model::Cancel;

/// A stranger is waited for this long. One that stays longer is unlikely to be leaving.
const PATIENCE: Duration = Duration::from_secs(10);
/// The driver can list a process for a moment after its end.
const LINGERING: Duration = Duration::from_secs(2);
/// A card that is this busy has a user, though a container may hide it. A display takes far less.
const BUSY_PERCENT: u32 = 50;

const CURE: &str = "stop it, or set `shared_gpu = true` if it is part of the benchmark";

fn named(pids: &[u32]) -> String {
    let shown: Vec<_> = pids.iter().take(5).map(u32::to_string).collect();
    format!(
        "another process is using it (PID {}); {CURE}",
        shown.join(", ")
    )
}

/// What shows that a card is in use, if anything does. Its load tells only while we have not used it lately.
pub fn occupant(gpu: &Gpu, by_load: bool) -> Result<Option<String>, Error> {
    if let Some(pids) = gpu.users()?.filter(|pids| !pids.is_empty()) {
        return Ok(Some(named(&pids)));
    }
    let load = if by_load { gpu.load()? } else { None };
    Ok(load.filter(|load| *load >= BUSY_PERCENT).map(|load| {
        format!("it is {load}% busy with a process that cannot be seen from here; {CURE}")
    }))
}

fn occupant_after(
    gpu: &Gpu,
    by_load: bool,
    patience: Duration,
    cancel: &Cancel,
) -> Result<Option<String>, Error> {
    let start = Instant::now();
    loop {
        match occupant(gpu, by_load)? {
            Some(_) if cancel.is_set() => return Err(Error::Cancelled),
            Some(_) if start.elapsed() < patience => sleep(Duration::from_millis(50)),
            found => return Ok(found),
        }
    }
}

/// Before a run: waits a little for the card to be free. Its load is an average, which needs a moment to forget our last run.
pub fn wait_until_idle(gpu: &Gpu, patience: Duration, cancel: &Cancel) -> Result<(), Error> {
    if occupant_after(gpu, true, LINGERING, cancel)?.is_none() {
        return Ok(());
    }
    let patience = patience.min(PATIENCE);
    log::info!(
        "waiting up to {} for another process to leave {}",
        humantime::format_duration(patience),
        gpu.uuid()
    );
    occupant_after(gpu, true, patience, cancel)?.map_or(Ok(()), |cause| Err(gpu.error(cause)))
}

/// The processes that were seen on a card during one run.
#[derive(Debug, Default)]
pub struct SeenProcesses {
    ours: BTreeSet<u32>,
    others: BTreeSet<u32>,
}

impl SeenProcesses {
    /// Places each process while it lives.
    pub fn note(&mut self, pids: &[u32]) {
        for process in pids
            .iter()
            .filter(|pid| !self.ours.contains(pid))
            .filter_map(|pid| Process::find(*pid))
            .collect::<Vec<_>>()
        {
            if process.is_ours() {
                &mut self.ours
            } else {
                &mut self.others
            }
            .insert(process.pid);
        }
    }

    /// After the run, when our children are gone: who else was there.
    pub fn other_processes(self, gpu: &Gpu) -> Result<Option<String>, Error> {
        // With none of ours listed, the benchmark may have had a daemon such as Docker's start its processes;
        // but none that is older than we are.
        let started = |pid: u32| Process::find(pid).map(|process| process.started);
        let is_older = |pid: &u32| {
            started(*pid)
                .zip(started(std::process::id()))
                .is_some_and(|(it, we)| it < we)
        };
        if !self.others.is_empty()
            && (!self.ours.is_empty() || (on_host() && self.others.iter().any(is_older)))
        {
            return Ok(Some(named(&Vec::from_iter(self.others))));
        }
        occupant_after(gpu, false, LINGERING, &Cancel::default())
    }
}

//! Other processes on a card.
//!
//! In a container, NVML reports the host's process ids. So they are never signalled, and an id that
//! we cannot find proves nothing. A process that is listed while none of our children is alive is
//! never ours.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::processes::{Process, on_host};
use super::{Error, Gpu};
use crate::model::Cancel;

/// The longest wait for another process to leave. One that stays longer is unlikely to leave soon.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// The driver can list a process for a moment after its end.
const LINGERING: Duration = Duration::from_secs(2);
/// A card with this utilisation is in use, even if a container hides the process. A display uses
/// far less.
const BUSY_PERCENT: u32 = 50;

const FIX: &str = "stop it, or set `shared_gpu = true` if it is part of the benchmark";

fn in_use_message(pids: &[u32]) -> String {
    let shown: Vec<_> = pids.iter().take(5).map(u32::to_string).collect();
    format!(
        "another process is using it (PID {}); {FIX}",
        shown.join(", ")
    )
}

/// Describes the evidence that a card is in use, if there is any. `by_load` also checks its
/// utilisation, which is meaningful only if we have not used it recently.
pub fn occupant(gpu: &Gpu, by_load: bool) -> Result<Option<String>, Error> {
    if let Some(pids) = gpu.users()?.filter(|pids| !pids.is_empty()) {
        return Ok(Some(in_use_message(&pids)));
    }
    let load = if by_load { gpu.load()? } else { None };
    Ok(load.filter(|load| *load >= BUSY_PERCENT).map(|load| {
        format!("it is {load}% busy with a process that cannot be seen from here; {FIX}")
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

/// Waits briefly for the card to be free before a run. Utilisation is an average, so our last run
/// takes a moment to drop out of it.
pub fn wait_until_idle(gpu: &Gpu, patience: Duration, cancel: &Cancel) -> Result<(), Error> {
    if occupant_after(gpu, true, LINGERING, cancel)?.is_none() {
        return Ok(());
    }
    let patience = patience.min(MAX_WAIT);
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
    /// Classifies each process as ours or not. This is only possible while it is alive.
    pub fn note(&mut self, pids: &[u32]) {
        for process in pids
            .iter()
            .filter(|pid| !self.ours.contains(pid))
            .filter_map(|pid| Process::find(*pid))
            .collect::<Vec<_>>()
        {
            if process.is_ours() {
                self.ours.insert(process.pid);
            } else {
                self.others.insert(process.pid);
            }
        }
    }

    /// Describes any other process that used the card. Call it after the run, when our children
    /// have exited.
    pub fn other_processes(self, gpu: &Gpu) -> Result<Option<String>, Error> {
        // If none of ours was listed, a daemon such as Docker's may have started the benchmark's
        // processes. But a process that is older than perf-gate cannot be one of those.
        let started = |pid: u32| Process::find(pid).map(|process| process.started);
        let is_older = |pid: &u32| {
            started(*pid)
                .zip(started(std::process::id()))
                .is_some_and(|(it, we)| it < we)
        };
        if !self.others.is_empty()
            && (!self.ours.is_empty() || (on_host() && self.others.iter().any(is_older)))
        {
            return Ok(Some(in_use_message(&Vec::from_iter(self.others))));
        }
        occupant_after(gpu, false, LINGERING, &Cancel::default())
    }
}

//! `memory = true`: the peak memory of all of a command's processes, on the host and on its cards.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::process::{Finished, RunContext};
use super::reaper::Scope;
use crate::device::{self, Gpu, Process};
use crate::formats;
use crate::model::{Better, MetricId, Reading, Readings};
use crate::plan::{Abort, Benchmark};

/// How often the counts are read.
const PERIOD: Duration = Duration::from_millis(10);
/// A process with less memory can end before it is seen, so every figure is at least this.
const LEAST_HOST_BYTES: u64 = 16 << 20;

/// Runs a benchmark's processes, and gives their peaks if it asks for them.
pub fn during(
    benchmark: &Benchmark,
    context: &RunContext,
    run: impl FnOnce() -> Result<Vec<Finished>, Abort>,
) -> Result<(Vec<Finished>, Readings), Abort> {
    if !benchmark.workload.memory {
        return Ok((run()?, Readings::default()));
    }
    let mut cards = Vec::new();
    if !context.gpus.is_empty() {
        cards = device::all_gpus()?;
        cards.retain(|card| context.gpus.iter().any(|uuid| uuid == card.uuid()));
    }
    // A server is part of its client's benchmark, and holds its memory already.
    let is_client = benchmark.service.is_some();
    let before = if is_client { Some(0) } else { on_cards(&cards) };
    let reaper = context.launcher.reaper(Scope::Command);
    let processes = || match is_client {
        true => [reaper.descendants(), reaper.servers()].concat(),
        false => reaper.descendants(),
    };
    let (finished, mut peaks) = std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let (cards, processes) = (&cards, &processes);
        let watcher = scope.spawn(move || {
            let mut peaks = Peaks {
                gpu: before,
                ..Peaks::default()
            };
            loop {
                peaks.add_processes(processes().iter().map(|pid| pid.as_raw() as u32));
                peaks.gpu = peaks
                    .gpu
                    .zip(on_cards(cards))
                    .map(|(most, now)| most.max(now));
                if ended.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                    return peaks;
                }
            }
        });
        let finished = run();
        drop(running);
        (finished, watcher.join().expect("counting does not panic"))
    });
    let finished = finished?;
    // The kernel's count at a child's exit has every spike. It starts from our own peak, which the child had until its exec.
    let own = Process::peak_bytes(std::process::id());
    let at_exit = finished
        .iter()
        .map(|it| it.peak_bytes)
        .filter(|it| *it > own);
    peaks.host = at_exit.fold(peaks.host.max(LEAST_HOST_BYTES), u64::max);

    let size = |bytes: u64| {
        formats::reading(
            &[bytes as f64],
            &"B".parse().expect("a unit"),
            Better::Lower,
        )
    };
    let mut readings = vec![("peak_host_memory", size(peaks.host))];
    if !context.gpus.is_empty() {
        readings.push((
            "peak_gpu_memory",
            match peaks.gpu.zip(before) {
                Some((most, before)) => size(most - before),
                None => Reading::Skipped("NVML does not count the memory of this device".into()),
            },
        ));
    }
    readings.retain(|(name, _)| benchmark.workload.reader.gates(name, true));
    let named = readings
        .into_iter()
        .map(|(name, it)| (MetricId::new("", name), it));
    Ok((finished, named.collect()))
}

/// The bytes in use on some cards, if NVML counts them.
fn on_cards(cards: &[Gpu]) -> Option<u64> {
    cards.iter().map(|card| card.used_bytes().ok()?).sum()
}

#[derive(Default)]
struct Peaks {
    host: u64,
    gpu: Option<u64>,
    /// The processes of the last reading.
    seen: HashSet<u32>,
}

impl Peaks {
    /// Adds up the peaks of the processes that are alive together.
    ///
    /// One counts from its second reading, since between its fork and its exec it has its parent's memory.
    fn add_processes(&mut self, pids: impl Iterator<Item = u32>) {
        let alive = HashSet::from_iter(pids);
        let settled = alive.intersection(&self.seen);
        self.host = self
            .host
            .max(settled.map(|pid| Process::peak_bytes(*pid)).sum());
        self.seen = alive;
    }
}

//! Leases, monitors and restores all the cards of a check together.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::lease::{GpuLease, LeaseOptions};
use super::nvml::Counters;
use super::users::{SeenProcesses, wait_until_idle};
use super::{Error, Gpu, journal};
use crate::model::{Cancel, Clocks, Conditions};

/// Why a run does not count.
#[derive(Debug, Clone)]
pub struct Spoiled {
    /// The card, the cause and the fix.
    pub error: Error,
    /// Whether the power cap pulled a locked clock down, which a change can cause too.
    pub by_power_cap: bool,
}

/// Cards that this process holds until this is released or dropped. There is at least one.
#[derive(Debug)]
pub struct LeasedGpus {
    leases: Vec<GpuLease>,
    patience: Duration,
    period: Duration,
    cancel: Cancel,
}

impl LeasedGpus {
    /// Waits for every card, and only then sets any clock. If one cannot be set, those that were are reset.
    pub fn take(gpus: &[Gpu], options: LeaseOptions) -> Result<Self, Error> {
        // Every job takes cards in UUID order, so that two jobs cannot deadlock.
        let mut order: Vec<_> = gpus.iter().enumerate().collect();
        order.sort_by_key(|(_, gpu)| gpu.uuid());
        let taken = order
            .into_iter()
            .map(|(index, gpu)| Ok((index, GpuLease::take(&journal::lock_dir(), gpu, options)?)));
        let mut taken = taken.collect::<Result<Vec<_>, Error>>()?;
        taken.sort_by_key(|(index, _)| *index);
        let mut leases: Vec<GpuLease> = taken.into_iter().map(|(_, lease)| lease).collect();
        for lease in &mut leases {
            lease.prepare_clocks(options)?;
        }
        if leases.iter().any(GpuLease::is_locked)
            && let Some(unlocked) = leases
                .iter()
                .find(|lease| !lease.is_locked() && !lease.has_found_lock())
        {
            return Err(unlocked.gpu.error(
                "its clocks cannot be locked, though another card's can; use --clocks observe"
                    .into(),
            ));
        }
        Ok(Self {
            leases,
            patience: options.patience,
            period: options.period,
            cancel: options.cancel.clone(),
        })
    }

    /// Runs `work` while monitoring the first `count` cards. Returns its result and, if the run is
    /// invalid, the reason.
    ///
    /// `shared` allows other processes. `alarm` is raised if a card stops answering.
    pub fn watch<T>(
        &mut self,
        count: usize,
        shared: bool,
        alarm: &Cancel,
        work: impl FnOnce() -> T,
    ) -> Result<(T, Option<Spoiled>), Error> {
        let period = self.period;
        let leases = &mut self.leases[..count];
        if !shared {
            for lease in leases.iter() {
                wait_until_idle(&lease.gpu, self.patience, &self.cancel)?;
            }
        }
        // Counters take milliseconds to read, so that is done outside the run.
        let before: Vec<Counters> = leases
            .iter()
            .map(|lease| lease.gpu.counters())
            .collect::<Result<_, _>>()?;
        let (result, watched) = std::thread::scope(|scope| {
            let spawn_monitor = |(lease, before)| {
                let (working, done) = mpsc::channel::<()>();
                (
                    working,
                    scope.spawn(move || {
                        observe(lease, before, shared, || {
                            done.recv_timeout(period) != Err(RecvTimeoutError::Timeout)
                        })
                        .inspect_err(|_| alarm.raise())
                    }),
                )
            };
            let (working, threads): (Vec<_>, Vec<_>) =
                leases.iter_mut().zip(before).map(spawn_monitor).unzip();
            let result = work();
            drop(working);
            let joined = threads.into_iter().map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            (result, joined.collect::<Result<Vec<_>, _>>())
        });
        Ok((
            result,
            watched?
                .into_iter()
                .flatten()
                .min_by_key(|spoiled| spoiled.by_power_cap),
        ))
    }

    /// The first card's clocks, as far as they are known.
    pub fn clocks(&self) -> Clocks {
        self.leases[0].monitor.clocks()
    }

    /// Restores the clocks, and records the first card's in `conditions`. Returns the warnings for
    /// the report.
    pub fn release(self, conditions: &mut Conditions) -> Vec<String> {
        self.leases
            .into_iter()
            .rev()
            .flat_map(|lease| lease.release(conditions))
            .collect()
    }
}

/// Polls a card until `is_over` returns true, and once more after that. `is_over` also sleeps
/// between polls.
fn observe(
    lease: &mut GpuLease,
    before: Counters,
    shared: bool,
    is_over: impl Fn() -> bool,
) -> Result<Option<Spoiled>, Error> {
    let (gpu, mut samples, mut seen) = (&lease.gpu, Vec::new(), SeenProcesses::default());
    loop {
        let last = is_over();
        let telemetry = gpu.telemetry()?;
        if !samples.contains(&telemetry) {
            samples.push(telemetry);
        }
        if last {
            break;
        } else if !shared {
            seen.note(&gpu.users()?.unwrap_or_default());
        }
    }
    let other_processes = if shared {
        None
    } else {
        seen.other_processes(gpu)?
    };
    let counters = gpu.counters()?;
    let cause = match other_processes {
        Some(cause) => Some((cause, false)),
        None => lease.review(samples, counters.risen_since(before))?,
    };
    Ok(cause.map(|(cause, by_power_cap)| Spoiled {
        error: lease.gpu.error(cause),
        by_power_cap,
    }))
}

//! A GPU held for measuring: its mutex, and its clock lock where one is wanted and permitted.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nvml_wrapper::error::NvmlError;

use super::control::{Permission, permission, set_sm_clock};
use super::journal::{self, Mutex, lock_dir};
use super::nvml::{Telemetry, explain};
use super::users::wait_until_idle;
use super::watch::Monitor;
use super::{Error, Gpu};
use crate::model::{Cancel, ClockMode, Clocks, Conditions, SmClock};

/// Options for leasing cards.
#[derive(Debug, Clone, Copy)]
pub struct LeaseOptions<'a> {
    /// What to do to the clocks.
    pub clocks: (ClockMode, SmClock),
    /// Whether they may be changed at all.
    pub permission: Permission,
    /// How long to wait for another perf-gate.
    pub patience: Duration,
    /// How often to poll a card during a run.
    pub period: Duration,
    /// The request to stop.
    pub cancel: &'a Cancel,
}

/// NVML may show a hardware slowdown while the clock changes.
const SETTLE: Duration = Duration::from_millis(100);

/// The result of looking for a clock lock left by a killed perf-gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    /// There was none.
    Clean,
    /// There was one, and it is undone.
    Reset,
    /// A live perf-gate has the GPU, so any lock is its own.
    InUse,
}

/// Undoes a lock left on a GPU, unless a running job has it.
pub fn recover_if_free(gpu: &Gpu, permission: Permission) -> Result<Recovery, Error> {
    match Mutex::try_take(&lock_dir(), gpu.uuid())? {
        Some(mutex) => recover(gpu, &mutex, permission),
        None => Ok(Recovery::InUse),
    }
}

/// For the watchdog: undoes the locks of the perf-gate that had this id, and has just died.
pub fn recover_after(pid: u32) {
    let Ok(permission) = permission() else {
        return;
    };
    let left = || journal::written_by(&lock_dir(), pid);
    // NVML is loaded only where there is something to undo.
    let gpus = if left().is_empty() {
        Vec::new()
    } else {
        super::all_gpus().unwrap_or_default()
    };
    for gpu in &gpus {
        // A dying process closes its files one by one, so it may hold the mutex a moment longer.
        for _ in 0..100 {
            if !left().iter().any(|uuid| uuid == gpu.uuid())
                || !matches!(recover_if_free(gpu, permission), Ok(Recovery::InUse))
            {
                break;
            }
            sleep(Duration::from_millis(30));
        }
    }
}

fn recover(gpu: &Gpu, mutex: &Mutex, permission: Permission) -> Result<Recovery, Error> {
    if !mutex.has_live_journal() {
        // Any journal here is stale. Removing it may fail, since it may be another user's.
        mutex.clear_journal().ok();
        return Ok(Recovery::Clean);
    }
    let stuck = |why: &str| {
        gpu.error(format!(
            "a killed perf-gate left its clocks locked, and they cannot be reset: {why}; {FIX}"
        ))
    };
    if let Some(obstacle) = permission.obstacle() {
        return Err(stuck(obstacle));
    }
    set_sm_clock(gpu, None).map_err(|error| stuck(&explain(&error)))?;
    mutex.clear_journal()?;
    Ok(Recovery::Reset)
}

/// The clock at which a card seems to be locked.
pub fn apparent_lock(gpu: &Gpu) -> Result<Option<u32>, Error> {
    let (telemetry, default) = (gpu.telemetry()?, gpu.default_sm_mhz()?);
    Ok(gpu
        .max_sm_mhz()?
        .and_then(|ceiling| telemetry.apparent_lock(ceiling, default)))
}

const FIX: &str = "run `perf-gate unlock` as root";

/// A GPU that this process holds until the lease is released or dropped. Both restore its clocks.
#[derive(Debug)]
pub struct GpuLease {
    pub gpu: Gpu,
    pub monitor: Monitor,
    mutex: Option<Mutex>,
    /// What was asked for, and whether that is permitted.
    wanted: (ClockMode, SmClock, Permission),
    /// Whether a lock of ours is set.
    locked: bool,
    /// The clock at which someone else seems to have locked it, until a reading says otherwise.
    found_lock: Option<u32>,
    warnings: Vec<String>,
}

impl GpuLease {
    /// Waits for the GPU, and cleans up after a killed job.
    pub fn take(dir: &Path, gpu: &Gpu, options: LeaseOptions) -> Result<Self, Error> {
        let monitor = Monitor::new(gpu.max_sm_mhz()?);
        let (mode, sm) = options.clocks;
        let mut lease = Self {
            gpu: gpu.clone(),
            mutex: None,
            wanted: (mode, sm, options.permission),
            locked: false,
            found_lock: None,
            monitor,
            warnings: Vec::new(),
        };
        match wait_for(dir, gpu, options) {
            Ok(mutex) => {
                if recover(gpu, &mutex, options.permission)? == Recovery::Reset {
                    lease.warnings.push(format!(
                        "{}: reset the clock lock of a killed perf-gate",
                        gpu.uuid()
                    ));
                }
                lease.mutex = Some(mutex);
            }
            Err(unusable @ Error::LockDir { .. }) => lease
                .warnings
                .push(format!("jobs cannot take turns on this card: {unusable}")),
            Err(error) => return Err(error),
        }
        Ok(lease)
    }

    /// Locks the clocks if that was asked for, unless an administrator has. Our reset would undo their lock.
    pub fn prepare_clocks(&mut self, options: LeaseOptions) -> Result<(), Error> {
        if apparent_lock(&self.gpu)?.is_some() {
            // An earlier job's last process may be what holds the clock up. One that stays is dealt with later.
            wait_until_idle(&self.gpu, options.patience, options.cancel).ok();
            self.found_lock = apparent_lock(&self.gpu)?;
        }
        match self.found_lock {
            Some(mhz) => self.monitor.expect(Some(SmClock::Mhz(mhz))),
            None => self.lock_if_wanted()?,
        }
        Ok(())
    }

    /// Reviews a run as [`Monitor::review`] does, after seeing whether a lock that was found holds.
    pub fn review(
        &mut self,
        mut samples: Vec<Telemetry>,
        counted: u64,
    ) -> Result<Option<(String, bool)>, Error> {
        let Some(found) = self.found_lock else {
            return Ok(self.monitor.review(&samples, counted));
        };
        if samples.iter().any(|it| it.disproves_lock(found)) {
            self.found_lock = None;
            self.monitor.expect(None);
            let cause =
                format!("its clock seemed to be locked at {found} MHz already, but was not");
            // A lock that came after some runs would mix two clocks in one check.
            match (self.monitor.has_readings(), self.wanted.0) {
                (false, _) | (_, ClockMode::Observe) => self.lock_if_wanted()?,
                (true, ClockMode::Lock) => self
                    .warnings
                    .push(format!("the clocks are not locked: {cause}")),
                (true, ClockMode::Require) => return Err(self.gpu.error(cause)),
            }
            if self.locked {
                return Ok(Some((cause, false)));
            }
        } else if self.wanted.0 == ClockMode::Observe {
            // Nobody asked for a steady clock, so a limit does not spoil the run.
            for sample in samples.iter_mut().filter(|it| it.is_limited()) {
                sample.sm_mhz = None;
            }
        }
        Ok(self.monitor.review(&samples, counted))
    }

    fn lock_if_wanted(&mut self) -> Result<(), Error> {
        let (mode, sm, permission) = self.wanted;
        if mode != ClockMode::Observe
            && let Some(obstacle) = self.lock(sm, permission)?
        {
            // `PERF_GATE_CLOCKS=observe` overrides `require`: the runner's owner has decided how
            // this card is measured.
            if mode == ClockMode::Require && permission != Permission::Vetoed {
                return Err(self.gpu.error(format!(
                    "locked clocks are required, but cannot be had: {obstacle}"
                )));
            }
            self.warnings
                .push(format!("the clocks are not locked: {obstacle}"));
        }
        Ok(())
    }

    /// Whether a lock of ours is set.
    pub fn is_locked(&self) -> bool {
        self.locked
    }

    /// Whether someone else's lock seems to be set.
    pub fn has_found_lock(&self) -> bool {
        self.found_lock.is_some()
    }

    /// Tries to lock the SM clock. Returns the reason if it could not, in which case the card is
    /// unchanged.
    fn lock(&mut self, wanted: SmClock, permission: Permission) -> Result<Option<String>, Error> {
        let mutex = match (permission.obstacle(), self.gpu.mig_profile(), &self.mutex) {
            (Some(obstacle), ..) => return Ok(Some(obstacle.into())),
            (_, Some(_), _) => {
                return Ok(Some(
                    "a MIG slice shares its clock with the card's other slices".into(),
                ));
            }
            (.., None) => {
                return Ok(Some(format!(
                    "no journal can be kept in {}",
                    lock_dir().display()
                )));
            }
            (.., Some(mutex)) => mutex,
        };
        let mut clock = wanted;
        if let SmClock::Mhz(mhz) = wanted
            && let Some(nearest) = self
                .gpu
                .supported_sm_mhz()?
                .into_iter()
                .min_by_key(|c| (c.abs_diff(mhz), *c))
            && nearest != mhz
        {
            self.warnings.push(format!(
                "this card cannot run at {mhz} MHz; the nearest is {nearest} MHz"
            ));
            clock = SmClock::Mhz(nearest);
        }
        if let Err(unwritable) = mutex.write_journal() {
            return Ok(Some(format!("no journal can be kept: {unwritable}")));
        }
        let answer = set_sm_clock(&self.gpu, Some(clock));
        // A call that timed out may still take effect. After any other failure there is nothing of
        // ours to reset, and a reset would undo an administrator's own lock.
        self.locked = matches!(answer, Ok(()) | Err(NvmlError::Timeout));
        if !self.locked {
            mutex.clear_journal()?;
        }
        match answer {
            Ok(()) => {
                self.monitor.expect(Some(clock));
                sleep(SETTLE);
                Ok(None)
            }
            Err(
                refusal @ (NvmlError::NoPermission
                | NvmlError::NotSupported
                | NvmlError::FunctionNotFound
                | NvmlError::FailedToLoadSymbol(_)),
            ) => Ok(Some(explain(&refusal))),
            Err(error) => Err(self
                .gpu
                .error(format!("locking its clocks failed: {}", explain(&error)))),
        }
    }

    /// Restores the clocks, and records what they were. Gives the warnings for the report.
    pub fn release(mut self, conditions: &mut Conditions) -> Vec<String> {
        if let Err(error) = self.restore() {
            conditions.faults.push(error.to_string());
        }
        self.warnings.extend(self.monitor.record(conditions));
        // A clock that was only ever seen at rest shows no lock.
        if let Some(mhz) = self.found_lock.take_if(|_| !self.monitor.has_seen_load()) {
            conditions.clocks = Clocks::Unknown;
            if self.wanted.0 == ClockMode::Require && self.wanted.2 != Permission::Vetoed {
                conditions.faults.push(format!("locked clocks are required, and the card rests at {mhz} MHz, but was never seen to hold that under load"));
            }
        }
        conditions.locked_by_administrator = self.has_found_lock();
        if let (Some(mhz), ClockMode::Lock | ClockMode::Require) = (self.found_lock, self.wanted.0)
        {
            self.warnings.push(format!("an administrator has locked the clocks at {mhz} MHz, and that lock was left in place"));
        }
        std::mem::take(&mut self.warnings)
    }

    fn restore(&mut self) -> Result<(), Error> {
        if !self.locked {
            return Ok(());
        }
        self.locked = false;
        set_sm_clock(&self.gpu, None).map_err(|error| {
            self.gpu.error(format!(
                "its clocks are still locked: {}; then {FIX}",
                explain(&error)
            ))
        })?;
        self.mutex.as_ref().map_or(Ok(()), Mutex::clear_journal)
    }
}

impl Drop for GpuLease {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            log::error!("{error}");
        }
    }
}

fn wait_for(
    dir: &Path,
    gpu: &Gpu,
    LeaseOptions {
        patience: limit,
        cancel,
        ..
    }: LeaseOptions,
) -> Result<Mutex, Error> {
    let (start, patience) = (Instant::now(), humantime::format_duration(limit));
    for attempt in 0.. {
        if let Some(mutex) = Mutex::try_take(dir, gpu.uuid())? {
            return Ok(mutex);
        } else if cancel.is_set() {
            return Err(Error::Cancelled);
        } else if start.elapsed() >= limit {
            break;
        } else if attempt == 0 {
            log::info!(
                "waiting up to {patience} for another perf-gate to finish with {}",
                gpu.uuid()
            );
        }
        sleep(Duration::from_millis(50));
    }
    Err(gpu.error(format!(
        "another perf-gate still has it after {patience}; --gpu-wait allows longer"
    )))
}

#[cfg(all(test, feature = "clock-control"))]
mod tests {
    use fake_nvidia::{Fake, State};

    use super::*;
    use crate::device::nvml::Driver;

    #[test]
    fn a_panic_restores_the_clocks() {
        let dir = tempfile::tempdir().unwrap();
        let fake = Fake::install(&fake_nvidia::beside_tests(), dir.path(), &State::one_h100());
        let gpu = Driver::load_from(fake.nvml())
            .unwrap()
            .unwrap()
            .gpus()
            .unwrap()
            .remove(0)
            .unwrap();
        assert_eq!(
            gpu.identity().unwrap().facts.driver.unwrap(),
            fake_nvidia::DRIVER,
            "not the fake"
        );

        let permission = crate::device::permission().unwrap();
        let clocks = (ClockMode::Lock, SmClock::Mhz(1200));
        let options = LeaseOptions {
            clocks,
            permission,
            patience: SETTLE,
            period: SETTLE,
            cancel: &Default::default(),
        };
        let mut lease = GpuLease::take(dir.path(), &gpu, options).unwrap();
        lease.prepare_clocks(options).unwrap();
        // Under the owner's veto even the fake is not locked.
        assert_eq!(
            fake.locked(gpu.uuid()),
            (permission == Permission::Granted).then_some(1200)
        );
        let holder = std::thread::spawn(move || {
            let _lease = lease;
            panic!("on purpose");
        });
        assert!(holder.join().is_err());
        assert_eq!(fake.locked(gpu.uuid()), None);
    }
}

//! Finds what would keep a runner from measuring validly. It changes nothing.

use std::os::unix::fs::MetadataExt;

use nix::unistd::{AccessFlags, access, geteuid};
use serde::Serialize;

use super::{Error, Gpu, Permission, journal, processes, users, watch};

/// An idle card this close to its slowdown temperature will reach it under load.
const HEADROOM_CELSIUS: u32 = 15;
const CAP_SYS_ADMIN: u32 = 21;

/// One problem to fix.
#[derive(Debug, Clone, Serialize)]
pub struct Obstacle {
    /// Whether a check would be unfit now. Otherwise it is only noisier.
    pub blocks: bool,
    /// A description of the problem.
    pub problem: String,
    /// How to fix it.
    pub cure: String,
}

fn obstacle(blocks: bool, problem: impl Into<String>, cure: impl Into<String>) -> Obstacle {
    Obstacle {
        blocks,
        problem: problem.into(),
        cure: cure.into(),
    }
}

/// Returns one card's obstacles, worst first.
pub fn obstacles(gpu: &Gpu, permission: Permission) -> Result<Vec<Obstacle>, Error> {
    let telemetry = gpu.telemetry()?;
    let settings = gpu.settings()?;
    let (in_use, has_journal) = journal::peek(&journal::lock_dir(), gpu.uuid());
    let heat = telemetry
        .celsius
        .zip(settings.slowdown_celsius)
        .filter(|(now, limit)| now + HEADROOM_CELSIUS > *limit);
    let occupant = users::occupant(gpu, true)?;

    let mut found = Vec::new();
    if settings.prohibited {
        found.push(obstacle(
            true,
            "its compute mode forbids all work",
            "as root, run `nvidia-smi -c DEFAULT`",
        ));
    }
    if !in_use
        && let Some((problem, cure)) = occupant.as_deref().and_then(|text| text.split_once("; "))
    {
        found.push(obstacle(true, problem, cure));
    }
    if let Some(name) = telemetry.reasons.and_then(watch::slowdown) {
        found.push(obstacle(
            true,
            format!("it is throttled by {name}"),
            "check its cooling and power supply",
        ));
    }
    if has_journal && !in_use {
        found.push(obstacle(
            permission.obstacle().is_some() || !is_privileged(),
            "a killed perf-gate left its clocks locked",
            "as root, run `perf-gate unlock`",
        ));
    }
    if in_use {
        found.push(obstacle(
            false,
            "another perf-gate has it",
            "nothing; a check waits for its turn",
        ));
    }
    if let Some((now, limit)) = heat {
        found.push(obstacle(
            false,
            format!("it is at {now} C, and slows down at {limit} C"),
            "check its cooling",
        ));
    }
    if let Some((now, usual)) = settings.power_limits_w
        && now < usual
    {
        found.push(obstacle(
            false,
            format!("its power limit is {now} W, not the usual {usual} W"),
            "give every card of the pool one limit",
        ));
    }
    match super::lease::apparent_lock(gpu)? {
        Some(mhz) if !in_use && !has_journal && occupant.is_none() => found.push(obstacle(
            false,
            format!("an administrator seems to have locked its clocks at {mhz} MHz"),
            "nothing; a check leaves that lock in place",
        )),
        _ => found.extend(clock_lock_obstacle(gpu, permission)),
    }
    if settings.persistent == Some(false) {
        found.push(obstacle(
            false,
            "persistence mode is off, so each process starts slowly",
            "run nvidia-persistenced",
        ));
    }
    found.extend(lock_dir_obstacle());
    Ok(found)
}

fn is_privileged() -> bool {
    match procfs::process::Process::myself().and_then(|process| process.status()) {
        Ok(status) => status.capeff >> CAP_SYS_ADMIN & 1 == 1,
        Err(_) => geteuid().is_root(),
    }
}

/// Predicts whether the clocks could be locked. NVML cannot say for certain without an attempt.
fn clock_lock_obstacle(gpu: &Gpu, permission: Permission) -> Option<Obstacle> {
    let (why, cure) = match permission.obstacle() {
        Some(why) => (why, "pair with --against, which needs no lock"),
        None if gpu.mig_profile().is_some() => (
            "a MIG slice shares its clock",
            "pair with --against, and keep the other slices idle",
        ),
        None if !is_privileged() => (
            "that takes root with CAP_SYS_ADMIN",
            "run as root; in a container, add `--cap-add SYS_ADMIN`",
        ),
        None => return None,
    };
    Some(obstacle(
        false,
        format!("its clocks cannot be locked: {why}"),
        cure,
    ))
}

fn lock_dir_obstacle() -> Option<Obstacle> {
    let dir = journal::lock_dir();
    let existing = dir.ancestors().find(|dir| dir.exists())?;
    let (shown, data) = (dir.display(), existing.metadata().ok()?);
    let (problem, cure) = if !data.is_dir() || access(existing, AccessFlags::W_OK).is_err() {
        (
            format!("{shown} cannot be written, so jobs cannot take turns or lock clocks"),
            "give it mode 1777, or set PERF_GATE_LOCK_DIR",
        )
    } else if existing == dir && data.mode() & 0o1002 == 0o0002 {
        (
            format!("anyone can remove the journals in {shown}"),
            "give it mode 1777",
        )
    } else if !processes::on_host() && std::env::var_os("PERF_GATE_LOCK_DIR").is_none() {
        (
            format!("this is a container, whose {shown} other jobs may not see"),
            "mount one folder of the host in each, and name it in PERF_GATE_LOCK_DIR",
        )
    } else {
        return None;
    };
    Some(obstacle(false, problem, cure))
}

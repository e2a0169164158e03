//! The only code that can change a card. `cargo xtask layers` keeps NVML's setters in this file.

use nvml_wrapper::error::NvmlError;

use super::Gpu;
use crate::model::{Invalid, SmClock};

const VETO: &str = "PERF_GATE_CLOCKS";

/// Whether this process may change clocks at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// It may try.
    Granted,
    /// The runner's owner has set `PERF_GATE_CLOCKS=observe`.
    Vetoed,
    /// It was built without the `clock-control` feature.
    NotBuilt,
}

impl Permission {
    /// What forbids it, if anything does.
    pub fn obstacle(self) -> Option<&'static str> {
        match self {
            Self::Granted => None,
            Self::Vetoed => Some("PERF_GATE_CLOCKS=observe forbids changing clocks on this runner"),
            Self::NotBuilt => Some("this perf-gate was built without the clock-control feature"),
        }
    }
}

/// Reads `PERF_GATE_CLOCKS`. Any value but `observe` is an error, so that a typo cannot allow clock
/// changes.
pub fn permission() -> Result<Permission, Invalid> {
    match std::env::var_os(VETO).filter(|value| !value.is_empty()) {
        Some(value) if value.eq_ignore_ascii_case("observe") => Ok(Permission::Vetoed),
        Some(value) => Err(Invalid(format!(
            "{VETO} is {value:?}, but its only value is `observe`"
        ))),
        None if cfg!(feature = "clock-control") => Ok(Permission::Granted),
        None => Ok(Permission::NotBuilt),
    }
}

/// Locks the SM clock, or with `None` gives it back to the driver.
pub fn set_sm_clock(gpu: &Gpu, clock: Option<SmClock>) -> Result<(), NvmlError> {
    // Callers check the permission first, to give a better message. This check guards against a new
    // caller that forgets.
    if permission() != Ok(Permission::Granted) {
        return Err(NvmlError::NoPermission);
    }
    apply(gpu, clock)
}

#[cfg(feature = "clock-control")]
fn apply(gpu: &Gpu, clock: Option<SmClock>) -> Result<(), NvmlError> {
    use nvml_wrapper::enum_wrappers::device::ClockLimitId::Tdp;
    use nvml_wrapper::enums::device::GpuLockedClocksSetting::{Numeric, Symbolic};

    gpu.call(move |mut card| match clock {
        Some(SmClock::Base) => card.set_gpu_locked_clocks(Symbolic {
            lower_bound: Tdp,
            upper_bound: Tdp,
        }),
        Some(SmClock::Mhz(mhz)) => card.set_gpu_locked_clocks(Numeric {
            min_clock_mhz: mhz,
            max_clock_mhz: mhz,
        }),
        None => card.reset_gpu_locked_clocks(),
    })
}

#[cfg(not(feature = "clock-control"))]
fn apply(_: &Gpu, _: Option<SmClock>) -> Result<(), NvmlError> {
    Err(NvmlError::NotSupported)
}

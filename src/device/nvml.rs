//! NVML's getters. A query that fails means "unknown", never zero or healthy.

use std::sync::mpsc;
use std::time::Duration;

use nvml_wrapper::enum_wrappers::device::{
    Clock, ComputeMode, GpuVirtualizationMode, PerformancePolicy, TemperatureSensor,
    TemperatureThreshold,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::{Device as Handle, Nvml};

use super::Error;
use super::visible::Names;
use crate::model::{Card, PciId};

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Without persistence mode, the first calls bring up each card, which takes seconds.
const START_DEADLINE: Duration = Duration::from_secs(60);
/// The slowest getter on a healthy H100 takes 12 ms. This leaves time to clean up in a CI cancel.
const CALL_DEADLINE: Duration = Duration::from_secs(4);

/// Runs NVML calls on a separate thread, which is abandoned if the driver hangs.
fn within<T: Send + 'static>(
    deadline: Duration,
    calls: impl FnOnce() -> Result<T, NvmlError> + Send + 'static,
) -> Result<T, NvmlError> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(calls()));
    receiver
        .recv_timeout(deadline)
        .unwrap_or(Err(NvmlError::Timeout))
}

/// What went wrong, and what to do about it.
pub fn explain(error: &NvmlError) -> String {
    match error {
        NvmlError::LibRmVersionMismatch => {
            "its library and kernel module differ in version; reboot".into()
        }
        NvmlError::DriverNotLoaded => {
            "its kernel module is not loaded; see what `nvidia-smi` says".into()
        }
        NvmlError::FailedToLoadSymbol(detail) => {
            format!("it lacks a function ({detail}); update it")
        }
        NvmlError::GpuLost => "the GPU has fallen off the bus; reboot the machine".into(),
        NvmlError::ResetRequired => "the GPU needs a reset by the machine's administrator".into(),
        NvmlError::Timeout => "NVML did not answer in time; see what `nvidia-smi` says".into(),
        NvmlError::NoPermission => {
            "not permitted (it takes root; in a container, CAP_SYS_ADMIN)".into()
        }
        NvmlError::NotSupported | NvmlError::FunctionNotFound => {
            "not supported by this card or driver".into()
        }
        NvmlError::LibloadingError(cause) => cause.to_string(),
        other => format!("{other}; see what `nvidia-smi` says"),
    }
}

/// Turns a failure into "unknown", unless it says that the card is gone.
fn known<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    match answer {
        Err(fatal @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => Err(fatal),
        other => Ok(other.ok()),
    }
}

/// The loaded library. It is never shut down, since a hung call may still be inside it.
#[derive(Debug, Clone, Copy)]
pub struct Driver(&'static Nvml);

impl Driver {
    /// `None` on a machine that has no NVML.
    pub fn load() -> Result<Option<Self>, Error> {
        Self::load_from(LIBRARY.into())
    }

    pub fn load_from(library: std::path::PathBuf) -> Result<Option<Self>, Error> {
        let absent = format!(
            "{}: cannot open shared object file: No such file",
            library.display()
        );
        match within(START_DEADLINE, move || {
            Nvml::builder().lib_path(library.as_os_str()).init()
        }) {
            Ok(nvml) => Ok(Some(Self(Box::leak(Box::new(nvml))))),
            Err(NvmlError::LibloadingError(cause)) if cause.to_string().starts_with(&absent) => {
                Ok(None)
            }
            Err(error) => Err(Error::Driver(explain(&error))),
        }
    }

    /// The cards in PCI bus order, each MIG card as its slices. A broken card keeps its place.
    pub fn gpus(self) -> Result<Vec<Result<Gpu, Error>>, Error> {
        let list = move || {
            let mut all = Vec::new();
            for index in 0..self.0.device_count()? {
                match self.card(index) {
                    Ok(slices) => all.extend(slices.into_iter().map(Ok)),
                    // This card belongs to another job. CUDA does not count it either.
                    Err(NvmlError::NoPermission | NvmlError::OperatingSystem) => {}
                    Err(error) => all.push(Err(Error::Gpu {
                        gpu: format!("GPU {index}"),
                        cause: explain(&error),
                    })),
                }
            }
            if all.iter().all(Result::is_ok) {
                all.sort_by_key(|gpu| gpu.as_ref().ok().map(|gpu| gpu.bus));
            }
            Ok(all)
        };
        within(START_DEADLINE, list).map_err(|error| Error::Driver(explain(&error)))
    }

    fn card(self, index: u32) -> Result<Vec<Gpu>, NvmlError> {
        let card = self.0.device_by_index(index)?;
        let uuid = card.uuid()?;
        let bus = known(card.pci_info())?.map(|pci| (pci.domain, pci.bus, pci.device));
        let names = Names {
            uuid: uuid.clone(),
            parent: uuid,
            instance: None,
        };
        let whole = Gpu {
            driver: self,
            index,
            bus,
            names,
            profile: None,
        };
        if known(card.mig_mode())?.is_none_or(|mode| mode.current == 0) {
            return Ok(vec![whole]);
        }
        let slice = |slice: Handle| {
            let name = slice.name()?;
            let profile = name
                .rsplit_once("MIG ")
                .map_or(name.as_str(), |(_, profile)| profile);
            let instance = Some(self.instance(&slice).unwrap_or((u32::MAX, u32::MAX)));
            let names = Names {
                uuid: slice.uuid()?,
                instance,
                ..whole.names()
            };
            Ok(Gpu {
                names,
                profile: Some(profile.into()),
                ..whole.clone()
            })
        };
        (0..card.mig_device_count()?)
            .filter_map(|slot| card.mig_device_by_index(slot).ok())
            .map(slice)
            .collect()
    }

    fn instance(self, slice: &Handle) -> Result<(u32, u32), NvmlError> {
        let (lib, mut gpu, mut compute) = (self.0.lib(), 0, 0);
        // SAFETY: the handle is live, and each call writes one integer.
        unsafe {
            nvml_try(nvml_sym(lib.nvmlDeviceGetGpuInstanceId.as_ref())?(
                slice.handle(),
                &mut gpu,
            ))?;
            nvml_try(nvml_sym(lib.nvmlDeviceGetComputeInstanceId.as_ref())?(
                slice.handle(),
                &mut compute,
            ))?;
        }
        Ok((gpu, compute))
    }
}

/// A card, or a MIG slice of one.
#[derive(Debug, Clone)]
pub struct Gpu {
    driver: Driver,
    index: u32,
    bus: Option<(u32, u32, u32)>,
    names: Names,
    profile: Option<String>,
}

/// What a card says it is.
pub struct Identity {
    pub pci: Option<PciId>,
    pub is_vgpu: bool,
    pub facts: Card,
}

/// A card's state at one moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Telemetry {
    /// The SM clock.
    pub sm_mhz: Option<u32>,
    /// NVML's mask of reasons why the clock is not higher.
    pub reasons: Option<u64>,
    /// Its temperature.
    pub celsius: Option<u32>,
}

/// For each throttle counter: its field id in nvml-wrapper, and the reason whose nanoseconds it
/// counts.
const COUNTERS: [(u32, u64); 6] = [
    (74, 0x4),
    (77, 0x200),
    (79, 0x400),
    (251, 0x20),
    (252, 0x40),
    (253, 0x80),
];

/// How long a card has been throttled for each reason. The counters reveal a burst that falls
/// between two telemetry samples.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counters([Option<u64>; COUNTERS.len()]);

impl Counters {
    /// The mask of the throttle reasons whose counters rose since `before`.
    pub fn risen_since(self, before: Self) -> u64 {
        let counts = COUNTERS.iter().zip(before.0.into_iter().zip(self.0));
        counts
            .filter(|(_, (then, now))| then.is_some() && now > then)
            .map(|((_, reason), _)| reason)
            .sum()
    }
}

/// The settings of a card that bear on measuring.
#[derive(Debug, Clone, Copy, Default)]
pub struct Settings {
    pub persistent: Option<bool>,
    pub prohibited: bool,
    /// The enforced limit and the default one.
    pub power_limits_w: Option<(u32, u32)>,
    pub slowdown_celsius: Option<u32>,
}

impl Gpu {
    /// The UUID by which CUDA knows it.
    pub fn uuid(&self) -> &str {
        &self.names.uuid
    }

    /// A slice's profile, such as `1g.10gb`.
    pub fn mig_profile(&self) -> Option<&str> {
        self.profile.as_deref()
    }

    pub fn names(&self) -> Names {
        self.names.clone()
    }

    pub fn error(&self, cause: String) -> Error {
        Error::Gpu {
            gpu: self.uuid().into(),
            cause,
        }
    }

    /// Makes calls on the whole card, under the deadline.
    pub fn call<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Handle<'static>) -> Result<T, NvmlError> + Send + 'static,
    ) -> Result<T, NvmlError> {
        let (nvml, index) = (self.driver.0, self.index);
        within(CALL_DEADLINE, move || calls(nvml.device_by_index(index)?))
    }

    fn ask<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Handle<'static>) -> Result<T, NvmlError> + Send + 'static,
    ) -> Result<T, Error> {
        self.call(calls)
            .map_err(|error| self.error(explain(&error)))
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        let uuid = Some(self.uuid().into());
        self.ask(|card| {
            let pci = known(card.pci_info())?
                .map(|pci| PciId {
                    device: (pci.pci_device_id >> 16) as u16,
                    subsystem: pci.pci_sub_system_id,
                })
                .filter(|id| id.device != 0);
            let facts = Card {
                uuid,
                name: known(card.name())?,
                pci_id: pci.map(|id| id.to_string()),
                driver: card.nvml().sys_driver_version().ok(),
                memory_mib: known(card.memory_info())?.map(|memory| memory.total >> 20),
                // The current memory clock drops on an idle card, and would differ by chance.
                memory_mhz: known(card.max_clock_info(Clock::Memory))?,
                power_limit_w: known(card.enforced_power_limit())?
                    .map(|milliwatts| milliwatts / 1000),
                ..Card::default()
            };
            let is_vgpu = matches!(card.virtualization_mode(), Ok(GpuVirtualizationMode::Vgpu));
            Ok(Identity {
                pci,
                is_vgpu,
                facts,
            })
        })
    }

    /// Reads the current SM clock, throttle reasons and temperature.
    pub fn telemetry(&self) -> Result<Telemetry, Error> {
        self.ask(|card| {
            Ok(Telemetry {
                sm_mhz: known(card.clock_info(Clock::SM))?,
                reasons: known(reasons(&card))?,
                celsius: known(card.temperature(TemperatureSensor::Gpu))?,
            })
        })
    }

    /// The maximum SM clock.
    pub fn max_sm_mhz(&self) -> Result<Option<u32>, Error> {
        self.ask(|card| known(card.max_clock_info(Clock::SM)))
    }

    /// The SM clock at which an idle card may rest: its default application clock.
    pub fn default_sm_mhz(&self) -> Result<Option<u32>, Error> {
        self.ask(|card| known(card.default_applications_clock(Clock::SM)))
    }

    /// The processes that compute on the card. In a container these are the host's PIDs: never signal them.
    pub fn users(&self) -> Result<Option<Vec<u32>>, Error> {
        let slice = self.names.instance.map(|(gpu_instance, _)| gpu_instance);
        self.ask(move |card| {
            // The list can outgrow its buffer between the call that sizes it and the one that fills it.
            let mut tries = (0..5).map(|_| card.running_compute_processes());
            let answer =
                tries.find(|answer| !matches!(answer, Err(NvmlError::InsufficientSize(_))));
            let all = answer.map(known).transpose()?.flatten();
            Ok(all.map(|all| {
                all.iter()
                    .filter(|it| slice.is_none() || it.gpu_instance_id == slice)
                    .map(|it| it.pid)
                    .collect()
            }))
        })
    }

    /// The memory that is in use. NVML does not count it for a MIG slice here.
    pub fn used_bytes(&self) -> Result<Option<u64>, Error> {
        if self.profile.is_some() {
            return Ok(None);
        }
        Ok(self
            .ask(|card| known(card.memory_info()))?
            .map(|it| it.used))
    }

    /// GPU utilisation: the percentage of the last sample period in which a kernel ran. A MIG slice
    /// has none of its own.
    pub fn load(&self) -> Result<Option<u32>, Error> {
        let rates = self.ask(|card| known(card.utilization_rates()))?;
        if self.profile.is_some() {
            return Ok(None);
        }
        Ok(rates.map(|rates| rates.gpu))
    }

    pub fn counters(&self) -> Result<Counters, Error> {
        self.ask(|card| {
            let mut counts = Counters::default().0;
            let fields = known(card.field_values_for(&COUNTERS.map(|(field, _)| FieldId(field))))?
                .unwrap_or_default();
            for (count, field) in counts.iter_mut().zip(fields) {
                *count =
                    if let Ok(Ok(SampleValue::U64(nanoseconds))) = field.map(|field| field.value) {
                        Some(nanoseconds)
                    } else {
                        None
                    };
            }
            // Older drivers report thermal throttling only through this call.
            if counts[1].is_none() {
                counts[1] = known(card.violation_status(PerformancePolicy::Thermal))?
                    .map(|status| status.violation_time);
            }
            Ok(Counters(counts))
        })
    }

    pub fn settings(&self) -> Result<Settings, Error> {
        self.ask(|card| {
            let limits = known(card.enforced_power_limit())?
                .zip(known(card.power_management_limit_default())?);
            Ok(Settings {
                persistent: known(card.is_in_persistent_mode())?,
                prohibited: matches!(card.compute_mode(), Ok(ComputeMode::Prohibited)),
                power_limits_w: limits.map(|(now, usual)| (now / 1000, usual / 1000)),
                slowdown_celsius: known(
                    card.temperature_threshold(TemperatureThreshold::Slowdown),
                )?,
            })
        })
    }

    /// The SM clocks that the card supports at its highest memory clock, in no order.
    pub fn supported_sm_mhz(&self) -> Result<Vec<u32>, Error> {
        self.ask(|card| Ok(known(supported_clocks(&card))?.unwrap_or_default()))
    }
}

/// The wrapper knows only the deprecated call, and drops the bits that it has no name for.
fn reasons(card: &Handle) -> Result<u64, NvmlError> {
    let lib = card.nvml().lib();
    let read = |symbol: Result<&unsafe extern "C" fn(_, *mut u64) -> u32, _>| {
        let mut mask = 0;
        // SAFETY: the handle is live, and the call writes one integer.
        nvml_try(unsafe { nvml_sym(symbol)?(card.handle(), &mut mask) }).map(|()| mask)
    };
    read(lib.nvmlDeviceGetCurrentClocksEventReasons.as_ref())
        .or_else(|_| read(lib.nvmlDeviceGetCurrentClocksThrottleReasons.as_ref()))
}

/// The wrapper answers with zeros for a card that has more than 128 clocks.
fn supported_clocks(card: &Handle) -> Result<Vec<u32>, NvmlError> {
    let memory = card
        .supported_memory_clocks()?
        .into_iter()
        .max()
        .ok_or(NvmlError::NotSupported)?;
    let list = nvml_sym(
        card.nvml()
            .lib()
            .nvmlDeviceGetSupportedGraphicsClocks
            .as_ref(),
    )?;
    let mut clocks = vec![0; 4096];
    let mut count = clocks.len() as u32;
    // SAFETY: the handle is live, and `count` is the buffer's length.
    nvml_try(unsafe { list(card.handle(), memory, &mut count, clocks.as_mut_ptr()) })?;
    clocks.truncate(count as usize);
    clocks.retain(|&mhz| mhz > 0);
    Ok(clocks)
}

//! The machine, through NVML: which card this is, its clocks and its health.

mod cards;
mod control;
mod diagnosis;
mod host;
mod journal;
mod lease;
mod nvml;
mod processes;
mod users;
mod visible;
mod watch;

use std::path::PathBuf;

use crate::model::{Card, CardId, Conditions, PciTable, Route, Subtype};
pub use cards::{LeasedGpus, Spoiled};
pub use control::{Permission, permission};
pub use diagnosis::{Obstacle, obstacles};
pub use journal::lock_dir;
pub use lease::LeaseOptions;
pub use lease::{Recovery, recover_after, recover_if_free};
pub use nvml::Gpu;
use nvml::{Driver, Identity};
pub use processes::{Process, namespace};

/// Why this runner's GPU cannot be used. Each makes a check unfit.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// NVML is installed and does not start.
    #[error("the NVIDIA driver is installed but does not work: {0}")]
    Driver(String),
    /// The driver works and lists no card that we may use.
    #[error("the NVIDIA driver lists no usable GPU; in a container, pass one in (`--gpus`)")]
    NoGpu,
    /// The choice of card is wrong or ambiguous.
    #[error("{0}")]
    Choice(String),
    /// A card fails to answer.
    #[error("{gpu}: {cause}")]
    Gpu {
        /// Its UUID, or else its index.
        gpu: String,
        /// What happened, and what to do.
        cause: String,
    },
    /// The folder of locks and journals cannot be used.
    #[error("cannot use {}: {cause}; PERF_GATE_LOCK_DIR names another folder", path.display())]
    LockDir {
        /// The file or folder.
        path: PathBuf,
        /// What happened.
        cause: String,
    },
    /// A signal came while waiting.
    #[error("stopped while waiting for the GPU")]
    Cancelled,
}

/// A place to measure: a card, a MIG slice of one, or a machine with no NVIDIA driver.
#[derive(Debug, Clone)]
pub struct Device {
    /// The key of its baselines, and how that was found. `None` where nothing identifies the hardware.
    pub subtype: Option<(Subtype, Route)>,
    /// The facts that reports and baselines record.
    pub conditions: Conditions,
    /// The card, unless this is a CPU machine.
    pub gpu: Option<Gpu>,
}

impl Device {
    fn cpu() -> Self {
        let model = host::cpu_model();
        let card = Some(CardId::of(&host::name()));
        let facts = Card {
            host_cpu: Some(model.clone()),
            ..Card::default()
        };
        Self {
            subtype: Some((Subtype::cpu(&model), Route::CpuModel)),
            conditions: Conditions {
                card,
                facts,
                ..Conditions::default()
            },
            gpu: None,
        }
    }

    fn of(gpu: Gpu) -> Result<Self, Error> {
        let Identity {
            pci,
            is_vgpu,
            mut facts,
        } = gpu.identity()?;
        let (table, name) = (PciTable::builtin(), facts.name.as_deref());
        // A vGPU shows the ID of the card that it is a share of.
        let mut subtype = if is_vgpu {
            table.identify_vgpu(name)
        } else {
            table.identify(pci, name)
        };
        if let (Some((key, _)), Some(profile)) = (&mut subtype, gpu.mig_profile()) {
            *key = key.with_suffix(&format!("MIG {profile}"));
        }
        facts.host_cpu = Some(host::cpu_model());
        let conditions = Conditions {
            card: Some(CardId::of(gpu.uuid())),
            facts,
            ..Conditions::default()
        };
        Ok(Self {
            subtype,
            conditions,
            gpu: Some(gpu),
        })
    }
}

/// The devices that `CUDA_VISIBLE_DEVICES` leaves, in its order. Never empty.
pub fn visible() -> Result<Vec<Result<Device, Error>>, Error> {
    let Some(driver) = Driver::load()? else {
        return Ok(vec![Ok(Device::cpu())]);
    };
    Ok(visible_gpus(driver)?
        .into_iter()
        .map(|gpu| Device::of(gpu?))
        .collect())
}

/// The device to measure on: `choice` (an index among the visible ones, or a UUID), else the first.
pub fn select(choice: Option<&str>) -> Result<Device, Error> {
    match (Driver::load()?, choice) {
        (None, None) => Ok(Device::cpu()),
        (None, Some(choice)) => Err(Error::Choice(format!(
            "--device {choice}: there is no NVIDIA driver here"
        ))),
        (Some(driver), _) => {
            let mut gpus = visible_gpus(driver)?;
            let index =
                visible::choose(&names(&gpus), choice.unwrap_or("0")).map_err(Error::Choice)?;
            Device::of(gpus.swap_remove(index)?)
        }
    }
}

/// The visible devices other than `chosen`, in their order.
pub fn beside(chosen: &Device) -> Result<Vec<Device>, Error> {
    let mut all = visible()?.into_iter().collect::<Result<Vec<_>, _>>()?;
    all.retain(|device| device.conditions.card != chosen.conditions.card);
    Ok(all)
}

/// Every card that answers, whatever `CUDA_VISIBLE_DEVICES` says.
pub fn all_gpus() -> Result<Vec<Gpu>, Error> {
    Ok(Driver::load()?
        .map(Driver::gpus)
        .transpose()?
        .into_iter()
        .flatten()
        .flatten()
        .collect())
}

/// The index by which CUDA knows each of these cards under `CUDA_DEVICE_ORDER=PCI_BUS_ID`.
pub fn indices(uuids: &[String]) -> Result<Vec<usize>, Error> {
    let gpus = Driver::load()?.ok_or(Error::NoGpu)?.gpus()?;
    // A card that does not answer may or may not be counted, so it is an error here.
    let gpus = gpus.into_iter().collect::<Result<Vec<_>, _>>()?;
    if gpus.iter().any(|gpu| gpu.mig_profile().is_some()) {
        return Err(Error::Choice(
            "on a machine with MIG, only a UUID names a device; remove `visible_devices`".into(),
        ));
    }
    let index = |uuid: &String| {
        gpus.iter()
            .position(|gpu| gpu.uuid() == uuid)
            .ok_or(Error::NoGpu)
    };
    uuids.iter().map(index).collect()
}

fn visible_gpus(driver: Driver) -> Result<Vec<Result<Gpu, Error>>, Error> {
    let gpus = driver.gpus()?;
    if gpus.is_empty() {
        return Err(Error::NoGpu);
    }
    let Some(list) = std::env::var_os("CUDA_VISIBLE_DEVICES") else {
        return Ok(gpus);
    };
    let chosen = visible::resolve(&names(&gpus), &list.to_string_lossy()).map_err(Error::Choice)?;
    Ok(chosen
        .into_iter()
        .map(|index| gpus[index].clone())
        .collect())
}

fn names(gpus: &[Result<Gpu, Error>]) -> Vec<visible::Names> {
    gpus.iter()
        .map(|gpu| gpu.as_ref().map(Gpu::names).unwrap_or_default())
        .collect()
}

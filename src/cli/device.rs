//! `perf-gate device`.

use std::path::PathBuf;

use serde::Serialize;

use super::exit::Exit;
use super::inputs::Inputs;
use super::output::Outputs;
use crate::device::{self, Device, Obstacle, Permission};
use crate::model::text::{count, printable};
use crate::model::{Card, CardId, Route, Subtype};
use crate::session::Error;

#[derive(clap::Args)]
pub struct Args {
    /// Write the list as JSON; `-` for stdout
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
}

#[derive(Serialize)]
struct Listing {
    devices: Vec<Described>,
}

#[derive(Default, Serialize)]
struct Described {
    subtype: Option<Subtype>,
    uuid: Option<String>,
    index: usize,
    found_by: Option<Route>,
    card: Option<CardId>,
    #[serde(flatten)]
    facts: Card,
    sm_mhz: Option<u32>,
    max_sm_mhz: Option<u32>,
    /// The host's PIDs; null where NVML does not tell.
    other_users: Option<Vec<u32>>,
    temperature_c: Option<u32>,
    obstacles: Vec<Obstacle>,
    error: Option<String>,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let outputs = Outputs::open(&[(&args.json, crate::render::json)], &Inputs::beside(None))?;
    let permission = device::permission()?;
    let describe = |(index, device): (usize, Result<Device, device::Error>)| {
        let failed = |error: device::Error| Described {
            error: Some(error.to_string()),
            ..Described::default()
        };
        Described {
            index,
            ..device
                .and_then(|device| described(device, permission))
                .unwrap_or_else(failed)
        }
    };
    let listing = Listing {
        devices: device::visible()?
            .into_iter()
            .enumerate()
            .map(describe)
            .collect(),
    };
    let usable = listing
        .devices
        .first()
        .is_some_and(|first| first.error.is_none());
    let text = listing
        .devices
        .iter()
        .map(for_people)
        .collect::<Vec<_>>()
        .join("\n");
    Ok(outputs.finish(
        &listing,
        &text,
        if usable { Exit::Success } else { Exit::Unfit },
    ))
}

fn described(device: Device, permission: Permission) -> Result<Described, device::Error> {
    let Device {
        subtype,
        mut conditions,
        gpu,
    } = device;
    let (subtype, found_by) = subtype.unzip();
    let uuid = conditions.facts.uuid.take();
    let mut described = Described {
        subtype,
        uuid,
        found_by,
        card: conditions.card,
        facts: conditions.facts,
        ..Described::default()
    };
    if let Some(gpu) = gpu {
        let telemetry = gpu.telemetry()?;
        (described.sm_mhz, described.temperature_c) = (telemetry.sm_mhz, telemetry.celsius);
        described.obstacles = device::obstacles(&gpu, permission)?;
        described.max_sm_mhz = gpu.max_sm_mhz()?;
        described.other_users = gpu.users()?;
    }
    Ok(described)
}

fn for_people(device: &Described) -> String {
    let facts = &device.facts;
    let found_by = device.found_by.map(|route| match route {
        Route::PciId => format!(
            "its PCI ID, {}",
            facts.pci_id.as_deref().unwrap_or_default()
        ),
        Route::ProductName => "its product name".into(),
        Route::CpuModel => "the CPU's model, as there is no NVIDIA driver".into(),
    });
    let mhz = |clock: Option<u32>| clock.map_or("unknown".into(), |mhz| format!("{mhz} MHz"));
    let users = match device.other_users.as_deref() {
        None => "unknown".into(),
        Some([]) => "none listed".into(),
        Some(pids) => format!("{} {pids:?}", count(pids.len(), "PID")),
    };
    let of_gpu = |text: String| device.uuid.as_ref().map(|_| text);
    let lines = [
        ("error", device.error.clone()),
        ("found by", found_by),
        ("name", facts.name.clone()),
        ("uuid", device.uuid.clone()),
        (
            "in baselines",
            device.card.as_ref().map(ToString::to_string),
        ),
        ("driver", facts.driver.clone()),
        (
            "SM clock",
            of_gpu(format!(
                "{} now, {} at most",
                mhz(device.sm_mhz),
                mhz(device.max_sm_mhz)
            )),
        ),
        (
            "memory",
            facts
                .memory_mib
                .map(|mib| format!("{mib} MiB at {}", mhz(facts.memory_mhz))),
        ),
        (
            "power limit",
            facts.power_limit_w.map(|watts| format!("{watts} W")),
        ),
        (
            "temperature",
            device.temperature_c.map(|celsius| format!("{celsius} C")),
        ),
        ("other users", of_gpu(users)),
        ("host CPU", facts.host_cpu.clone()),
    ];
    let obstacles = device.obstacles.iter().flat_map(|it| {
        [
            (
                if it.blocks { "unfit" } else { "note" },
                Some(it.problem.clone()),
            ),
            ("  to fix it", Some(it.cure.clone())),
        ]
    });
    let clear = (
        "ready",
        of_gpu("nothing stands in the way of a measurement".into())
            .filter(|_| device.obstacles.is_empty()),
    );
    let subtype = device
        .subtype
        .as_ref()
        .map_or("unknown subtype", Subtype::as_str);
    let lines = lines
        .into_iter()
        .chain(obstacles)
        .chain([clear])
        .filter_map(|(label, text)| Some(format!("  {label:<14}{}\n", printable(&text?))));
    format!("{}: {subtype}\n{}", device.index, lines.collect::<String>())
}

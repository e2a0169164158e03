//! `perf-gate unlock`.

use super::console;
use super::exit::Exit;
use crate::device::{self, Recovery};
use crate::session::Error;

pub fn run() -> Result<Exit, Error> {
    let permission = device::permission()?;
    crate::measure::orphans::stop_abandoned();
    let gpus = device::all_gpus()?;
    if gpus.is_empty() {
        console::print("There is no GPU here, and so nothing to unlock.\n");
    }
    let mut exit = Exit::Success;
    for gpu in gpus {
        match device::recover_if_free(&gpu, permission) {
            Ok(recovery) => {
                let what = match recovery {
                    Recovery::Clean => "no lock of perf-gate's to undo",
                    Recovery::Reset => "reset the clock lock of a killed perf-gate",
                    Recovery::InUse => "a running perf-gate has it, and will restore it",
                };
                console::print(&format!("{}: {what}\n", gpu.uuid()));
            }
            Err(error) => {
                log::error!("{error}");
                exit = Exit::Unfit;
            }
        }
    }
    Ok(exit)
}

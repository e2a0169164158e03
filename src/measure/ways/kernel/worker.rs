//! The worker process: it opens the cards, then loads and times each kernel.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

use super::card::Card;
use super::timer::each;
use super::{Fault, Job, Reply, task};

/// The hidden subcommand that leads to [`serve`].
pub const SUBCOMMAND: &str = "kernel-worker";

/// Without persistence mode, opening a card takes seconds.
pub const START_UP: Duration = Duration::from_secs(120);

/// Runs the job in the file `job`, and writes a line for each kernel to `replies`. stdout is left
/// to the kernel's `printf`.
///
/// It ends at the first fault, which may have poisoned the process or left a thread inside the driver.
pub fn serve(job: &Path, replies: &Path) -> io::Result<()> {
    let job: Job = serde_json::from_slice(&std::fs::read(job)?)?;
    let limits: Vec<Duration> = job.tasks.iter().map(|task| task.limit).collect();
    let (opened, opening) = mpsc::channel::<()>();
    let (sender, receiver) = mpsc::channel();
    let (saved, saving) = mpsc::channel();
    std::thread::spawn(move || {
        let cards = open(&job.uuids);
        drop(opened);
        match cards {
            Err(fault) => drop(sender.send(Err(fault))),
            Ok(mut cards) => {
                for task in &job.tasks {
                    let reply = task::run(task, &mut cards, &job);
                    // The next kernel may crash the process, so it starts only after this reply is
                    // written.
                    if sender.send(reply).is_err() {
                        break;
                    }
                    if saving.recv().is_err() {
                        break;
                    }
                }
                // The process is about to exit, which frees the cards faster than dropping them.
                std::mem::forget(cards);
            }
        }
    });
    let mut file = File::create(replies)?;
    let stuck = opening.recv_timeout(START_UP) == Err(RecvTimeoutError::Timeout);
    for limit in limits {
        let endless = || {
            format!(
                "it timed out after {}: it is endless or deadlocked, or needs a longer `timeout`",
                humantime::format_duration(limit)
            )
        };
        let reply: Reply = match receiver.recv_timeout(if stuck { Duration::ZERO } else { limit }) {
            Ok(reply) => reply,
            Err(_) if stuck => Err(Fault::Runner(
                "CUDA does not start; see what `nvidia-smi` says".into(),
            )),
            Err(RecvTimeoutError::Timeout) => Err(Fault::Kernel(endless())),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the timer stopped"));
            }
        };
        file.write_all(&[serde_json::to_vec(&reply)?, vec![b'\n']].concat())?;
        if reply.is_err() {
            break;
        }
        saved.send(()).ok();
    }
    // SAFETY: all is written. The driver's own clean-up would wait for a kernel that never ends.
    unsafe { nix::libc::_exit(0) }
}

/// Opens a context on each card. A card that is named twice gets a second context, so that tests
/// can use one card as two.
fn open(uuids: &[String]) -> Result<Vec<Card>, Fault> {
    // SAFETY: this only loads the driver's library. Without it, cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(Fault::Runner(
            "kernels need libcuda.so.1, which was not found beside NVML".into(),
        ));
    }
    each(
        &mut uuids.iter().enumerate().collect::<Vec<_>>(),
        |(index, uuid)| {
            let unusable =
                |error| Fault::Runner(format!("{uuid}: CUDA does not work: {}", explain(error)));
            let absent = || {
                Fault::Runner(format!(
                    "CUDA does not see {uuid}; is an MPS daemon renumbering the GPUs?"
                ))
            };
            let ordinal = ordinal(uuid).map_err(unusable)?.ok_or_else(absent)?;
            let context = if uuids[..*index].contains(uuid) {
                CudaContext::new_non_primary(ordinal, 0)
            } else {
                CudaContext::new(ordinal)
            };
            context.and_then(Card::new).map_err(unusable)
        },
    )
}

fn ordinal(uuid: &str) -> Result<Option<usize>, DriverError> {
    for ordinal in 0..CudaContext::device_count()? {
        let mut seen = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: the device is live, and the call writes one UUID. Only `_v2` tells MIG slices apart.
        unsafe { sys::cuDeviceGetUuid_v2(&mut seen, result::device::get(ordinal)?) }.result()?;
        let hex: String = seen
            .bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        if uuid.replace('-', "").to_lowercase().ends_with(&hex) {
            return Ok(Some(ordinal as usize));
        }
    }
    Ok(None)
}

impl From<DriverError> for Fault {
    fn from(error: DriverError) -> Self {
        match error.0 {
            CUresult::CUDA_ERROR_ECC_UNCORRECTABLE | CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => {
                Self::Runner(explain(error))
            }
            _ => Self::Kernel(explain(error)),
        }
    }
}

/// Describes a driver error and its usual fix.
fn explain(DriverError(code): DriverError) -> String {
    let cure = match code {
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS => {
            "; it went outside a buffer, so check each `len` and the grid"
        }
        CUresult::CUDA_ERROR_INVALID_VALUE | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            "; check `grid`, `block` and `shared` against the card's limits"
        }
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => "; the buffers do not fit on the card",
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => "; it was compiled for another architecture",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "; the PTX is newer than the driver",
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "; take the toolkit's stubs folder off LD_LIBRARY_PATH"
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "; libcuda and the kernel module differ, so reboot"
        }
        _ => "",
    };
    format!("{code:?}{cure}")
}

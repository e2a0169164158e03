//! Benchmarks that are CUDA kernels.
//!
//! They run in a worker, which is this program again. A bad address poisons a whole process, and a
//! fresh process is the unit of evidence anyway.

mod compile;
mod timer;
mod toolkit;
pub mod worker;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Failure;
use super::capture::scratch_folder;
use super::process::Launcher;
use crate::formats;
use crate::model::{Better, Cache, Kernel, KernelSource, MetricId, Reading, Readings, Unit};

/// What the worker is to do.
#[derive(Debug, Serialize, Deserialize)]
struct Job {
    /// The GPU that was identified and locked. The worker refuses any other.
    uuid: String,
    kernel: Kernel,
}

/// Why the worker has no timings.
#[derive(Debug, Serialize, Deserialize)]
enum Fault {
    /// The kernel or its config is wrong.
    Kernel(String),
    /// CUDA does not work here.
    Runner(String),
}

/// For each launch, its samples in seconds.
type Reply = Result<Vec<Vec<f64>>, Fault>;

/// The name of the timing method. Any change that moves figures must change it.
fn method(cache: Cache) -> &'static str {
    match cache {
        Cache::Cold => "events-cold",
        Cache::Hot => "events-hot",
    }
}

/// One process run of all of a kernel's launches.
pub fn measure(
    kernel: &Kernel,
    timeout: Duration,
    dir: &Path,
    launcher: &Launcher,
) -> Result<Readings, Failure> {
    let scratch = scratch_folder()?;
    let (job_file, reply_file) = (scratch.path().join("job.json"), scratch.path().join("reply.json"));
    let job = Job { uuid: launcher.gpu.unwrap_or_default().into(), kernel: kernel.clone() };
    std::fs::write(&job_file, serde_json::to_vec(&job).map_err(std::io::Error::from)?)?;

    // This path still runs when a build step has replaced the program's file.
    let mut worker = Command::new(format!("/proc/{}/exe", std::process::id()));
    worker.arg(worker::SUBCOMMAND).args([&job_file, &reply_file]).current_dir(dir);
    if matches!(kernel.source, KernelSource::Cuda(_)) {
        toolkit::expose_nvrtc(&mut worker, scratch.path())?;
    }
    launcher.run(worker, timeout, None)?.success("the kernel's worker")?;

    let reply: Reply = serde_json::from_slice(&std::fs::read(reply_file)?).map_err(std::io::Error::from)?;
    let timings = reply.map_err(|fault| match fault {
        Fault::Kernel(cause) => Failure::Benchmark(cause),
        Fault::Runner(cause) => Failure::Runner(cause),
    })?;
    let readings = kernel.launches.iter().zip(timings).map(|(launch, samples)| {
        let mut reading = formats::reading(&samples, &Unit::seconds(), Better::Lower);
        if let Reading::Measured(series) = &mut reading {
            (series.method, series.bytes) = (Some(method(kernel.cache).into()), launch.bytes);
        }
        (MetricId::new(&launch.label, "time"), reading)
    });
    Ok(readings.collect())
}

//! Benchmarks that are CUDA kernels.
//!
//! They run in a worker, which is this program again. A bad address poisons a whole process, and a
//! fresh process is the unit of evidence anyway. One worker times all kernels of a round, since
//! opening a card costs more than timing them does.

mod blocker;
mod card;
mod compile;
mod load;
mod reference;
mod timer;
mod toolkit;
pub mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use toolkit::Toolkit;
pub use toolkit::toolkit_roots;

use super::capture::scratch_folder;
use super::process::{Child, RunContext};
use super::this_program::this_program;
use super::{Abort, Measured};
use crate::formats::{self, Results};
use crate::model::{
    Better, CompiledKernel, Details, Kernel, KernelSource, MetricId, Reading, Unit, symbol,
};

/// What the worker is to do.
#[derive(Debug, Serialize, Deserialize)]
struct Job {
    /// The GPUs that were identified and locked. The worker uses no other.
    uuids: Vec<String>,
    /// Where compiled kernels are kept.
    cache: PathBuf,
    checkout: Checkout,
    /// What each card runs, and the limit on its time.
    kernels: Vec<(Kernel, Duration)>,
}

/// Where one side's kernels are, and what compiles them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Checkout {
    /// The folder of its config.
    dir: PathBuf,
    toolkit: Toolkit,
    variables: Vec<(OsString, OsString)>,
}

impl Checkout {
    fn of(context: &RunContext) -> std::io::Result<Self> {
        let dir = std::path::absolute(context.dir)?;
        Ok(Self {
            toolkit: Toolkit::find(&context.variables, &dir),
            variables: context.variables.clone().into_iter().collect(),
            dir,
        })
    }
}

/// Why the worker has no timings.
#[derive(Debug, Serialize, Deserialize)]
enum Fault {
    /// The kernel or its config is wrong.
    Kernel(String),
    /// CUDA does not work here.
    Runner(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Runner(format!("the kernel's worker cannot use a file: {error}"))
    }
}

/// The samples of one launch configuration.
#[derive(Debug, Serialize, Deserialize)]
struct Timing {
    /// The time of each sample, in seconds.
    samples: Vec<f64>,
    details: Details,
    /// What the report should say of it.
    warnings: Vec<String>,
}

/// The worker's reply for one kernel: a timing for each of its launch configurations.
type Reply = Result<Vec<Timing>, Fault>;

/// The name of the timing method. Any change that moves figures must change it.
fn method(kernel: &Kernel) -> String {
    format!(
        "{}-{}",
        if kernel.graph { "graph" } else { "batches" },
        kernel.cache
    )
}

/// The file in which a worker leaves its last kernel for an explanation: the symbol, a NUL and the image.
const KEPT_KERNEL: &str = "kernel";

/// The kernel that a worker has left in a folder, if it was a cubin.
pub fn kept_kernel(folder: &Path) -> Option<CompiledKernel> {
    let bytes = std::fs::read(folder.join(KEPT_KERNEL)).ok()?;
    let (name, image) = bytes.split_at(memchr::memchr(0, &bytes)?);
    let name = symbol::normalised(str::from_utf8(name).ok()?);
    let kernels = formats::binary::cubin::kernels(&image[1..]).ok()?;
    kernels.into_iter().find(|kernel| *kernel.symbol == *name)
}

/// One process run of each kernel. A worker that meets a fault is replaced for those that remain.
pub fn measure(
    kernels: &[(Kernel, Duration)],
    context: &RunContext,
) -> Result<Vec<Measured>, Abort> {
    let mut done = Vec::new();
    while done.len() < kernels.len() {
        done.extend(in_one_worker(&kernels[done.len()..], context)?);
    }
    Ok(done)
}

/// Times kernels in one worker until one of them faults. At least one gets a result.
fn in_one_worker(
    kernels: &[(Kernel, Duration)],
    context: &RunContext,
) -> Result<Vec<Measured>, Abort> {
    let scratch = scratch_folder()?;
    let (job_file, reply_file) = (
        scratch.path().join("job.json"),
        scratch.path().join("replies.jsonl"),
    );
    let job = Job {
        uuids: context.gpus.into(),
        cache: std::path::absolute(context.cache)?,
        checkout: Checkout::of(context)?,
        kernels: kernels.into(),
    };
    std::fs::write(
        &job_file,
        serde_json::to_vec(&job).map_err(std::io::Error::from)?,
    )?;

    let mut command = this_program(worker::SUBCOMMAND);
    command
        .args([&job_file, &reply_file])
        .current_dir(context.dir);
    let mut variables = context.variables.clone();
    if kernels
        .iter()
        .any(|(kernel, _)| matches!(kernel.source, KernelSource::Cuda(_)))
    {
        job.checkout
            .toolkit
            .expose_nvrtc(&mut variables, scratch.path())?;
    }
    command.env_clear().envs(variables);
    // The worker enforces each kernel's timeout itself. This limit is for a worker that hangs.
    let limit = kernels
        .iter()
        .fold(2 * worker::START_UP, |sum, (_, limit)| {
            sum.saturating_add(*limit)
        });
    let finished = context.launcher.run(
        Child {
            command,
            gpus: context.gpus,
            spooled: false,
            log: context.log.clone(),
        },
        limit,
    )?;

    let replies = std::fs::read_to_string(reply_file).unwrap_or_default();
    let mut done = Vec::new();
    for ((kernel, _), reply) in kernels.iter().zip(
        replies
            .lines()
            .map_while(|line| serde_json::from_str::<Reply>(line).ok()),
    ) {
        done.push(match reply {
            Ok(timings) => Ok(results(kernel, timings)),
            Err(Fault::Kernel(cause)) => Err(cause),
            Err(Fault::Runner(cause)) => return Err(Abort::Runner(cause)),
        });
    }
    if done.len() < kernels.len() && done.last().is_none_or(Result::is_ok) {
        done.push(Err(finished
            .success("the kernel's worker")
            .err()
            .unwrap_or("the kernel's worker gave no reply".into())));
    }
    Ok(done)
}

fn results(kernel: &Kernel, timings: Vec<Timing>) -> Results {
    let warnings = timings.iter().flat_map(|it| it.warnings.clone()).collect();
    let readings = kernel.launches.iter().zip(timings).map(|(launch, timing)| {
        let mut reading = formats::reading(&timing.samples, &Unit::seconds(), Better::Lower);
        if let Reading::Measured(series) = &mut reading {
            series.method = Some(method(kernel));
            series.details = timing.details.into();
        }
        (MetricId::new(&launch.label, "time"), reading)
    });
    Results {
        readings: readings.collect(),
        warnings,
        ..Results::default()
    }
}

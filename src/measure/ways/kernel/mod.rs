//! Benchmarks that are CUDA kernels.
//!
//! They run in a worker, which is this program again. A bad address poisons a whole process, and a
//! fresh process is the unit of evidence anyway. One worker times all kernels of a round, since
//! opening a card costs more than timing them does. In a pair it times both sides, on the same
//! buffers: where a buffer lies in memory moves a kernel's time by a percent or two.

mod blocker;
mod card;
mod compile;
mod elements;
mod load;
mod outputs;
mod pair;
mod reference;
mod task;
mod timer;
mod way;
pub mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::formats::{self, Results};
use crate::measure::Measured;
use crate::measure::capture::scratch_folder;
use crate::measure::process::{Child, RunContext};
use crate::measure::this_program::this_program;
use crate::measure::toolkit::Toolkit;
use crate::model::{
    Better, CompiledKernel, Details, DifferentOutput, MetricId, OutputCheck, Reading, Side, Unit,
    symbol,
};
use crate::plan::{Abort, Benchmark, Kernel, KernelSource, VisibleDevices};
pub use way::OwnKernel;

/// What the worker is to do.
#[derive(Debug, Serialize, Deserialize)]
struct Job {
    /// The GPUs that were identified and locked. The worker uses no other.
    uuids: Vec<String>,
    /// Where compiled kernels are kept.
    cache: PathBuf,
    /// The one side that runs, or the head and then the base.
    checkouts: Vec<Checkout>,
    /// Whether the base is loaded and sampled before the head.
    base_leads: bool,
    tasks: Vec<Task>,
}

/// The head's place in a job with two checkouts.
const HEAD: usize = 0;

/// One benchmark of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    /// What each card runs, for each checkout.
    pub kernels: Vec<Kernel>,
    /// The limit on its time.
    pub limit: Duration,
    /// Whether the sides' outputs are to be compared.
    pub compares_outputs: bool,
    /// The `outputs` and the `tolerance` of its benchmark, which hold for a kernel that names no output itself.
    pub outputs: Option<bool>,
    pub tolerance: Option<f64>,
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
pub enum Fault {
    /// The kernel or its config is wrong.
    Kernel(String),
    /// The head computes another result than the base.
    WrongOutput(String),
    /// CUDA does not work here.
    Runner(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Runner(format!("the kernel's worker cannot use a file: {error}"))
    }
}

/// The samples of one launch configuration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Timing {
    /// Its point on the axes.
    label: String,
    /// The time of each sample, in seconds.
    samples: Vec<f64>,
    details: Details,
    different_output: Option<DifferentOutput>,
    /// What the report should say of it.
    warnings: Vec<String>,
}

/// The worker's reply for one task: for each checkout, the timings of its launch configurations.
type Reply = Result<Vec<Vec<Timing>>, Fault>;

fn kernel_of(benchmark: &Benchmark) -> &Kernel {
    let kernel = benchmark.workload.kernel.as_ref();
    kernel.expect("this way claims only benchmarks with a kernel")
}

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

/// One process run of each kernel, on one side.
pub fn measure(
    kernels: Vec<(Kernel, Duration)>,
    context: &RunContext,
) -> Result<Vec<Measured>, Abort> {
    let task = |(kernel, limit)| Task {
        kernels: vec![kernel],
        limit,
        compares_outputs: false,
        outputs: None,
        tolerance: None,
    };
    let tasks: Vec<Task> = kernels.into_iter().map(task).collect();
    let measured = |outcome: Result<Vec<Results>, Fault>| match outcome {
        Ok(mut only) => Ok(only.remove(0)),
        Err(Fault::Kernel(cause) | Fault::WrongOutput(cause) | Fault::Runner(cause)) => Err(cause),
    };
    Ok(run(&tasks, &[context], Side::Head)?
        .into_iter()
        .map(measured)
        .collect())
}

/// Whether one process can compile for both sides. It can load only one NVRTC.
pub fn can_share_worker(head: &RunContext, base: &RunContext) -> bool {
    let nvrtc = |context: &RunContext| Toolkit::find(&context.variables, context.dir).nvrtc;
    nvrtc(head) == nvrtc(base)
}

/// Runs tasks on one side, or on the head and the base, and gives each one's results by side.
///
/// A worker that meets a fault is replaced for the tasks that remain.
pub fn run(
    tasks: &[Task],
    contexts: &[&RunContext],
    leader: Side,
) -> Result<Vec<Result<Vec<Results>, Fault>>, Abort> {
    let mut outcomes = Vec::new();
    while outcomes.len() < tasks.len() {
        let left = &tasks[outcomes.len()..];
        for (task, reply) in left.iter().zip(in_one_worker(left, contexts, leader)?) {
            outcomes.push(match reply {
                Ok(by_side) => Ok(task
                    .kernels
                    .iter()
                    .zip(by_side)
                    .map(|(kernel, timings)| results(kernel, timings))
                    .collect()),
                Err(Fault::Runner(cause)) => return Err(Abort::Runner(cause)),
                Err(fault) => Err(fault),
            });
        }
    }
    Ok(outcomes)
}

/// Runs tasks in one worker until one of them faults. At least one gets a reply.
fn in_one_worker(
    tasks: &[Task],
    contexts: &[&RunContext],
    leader: Side,
) -> Result<Vec<Reply>, Abort> {
    let (context, scratch) = (contexts[0], scratch_folder()?);
    let [job_file, reply_file] =
        ["job.json", "replies.jsonl"].map(|name| scratch.path().join(name));
    let job = Job {
        uuids: context.gpus.into(),
        cache: std::path::absolute(context.cache)?,
        checkouts: contexts
            .iter()
            .map(|it| Checkout::of(it))
            .collect::<Result<_, _>>()?,
        base_leads: leader == Side::Base,
        tasks: tasks.into(),
    };
    std::fs::write(
        &job_file,
        serde_json::to_vec(&job).map_err(std::io::Error::from)?,
    )?;

    let mut variables = context.variables.clone();
    let mut kernels = tasks.iter().flat_map(|task| &task.kernels);
    if kernels.any(|kernel| matches!(kernel.source, KernelSource::Cuda(_))) {
        job.checkouts[0]
            .toolkit
            .expose_nvrtc(&mut variables, scratch.path())?;
    }
    let mut command = this_program(worker::SUBCOMMAND);
    command
        .args([&job_file, &reply_file])
        .current_dir(context.dir);
    command.env_clear().envs(variables);
    // The worker enforces each task's limit itself. This one is for a worker that hangs.
    let limit = tasks.iter().fold(2 * worker::START_UP, |sum, task| {
        sum.saturating_add(task.limit)
    });
    let child = Child {
        command,
        gpus: context.gpus,
        visible_devices: VisibleDevices::Uuid,
        spooled: false,
        log: context.log.clone(),
        recorder: context.recorder,
    };
    let finished = context.launcher.run(child, limit)?;

    let lines = std::fs::read_to_string(reply_file).unwrap_or_default();
    let mut replies: Vec<Reply> = lines
        .lines()
        .map_while(|line| serde_json::from_str(line).ok())
        .collect();
    if replies.len() < tasks.len() && replies.last().is_none_or(Result::is_ok) {
        let failure = finished.success("the kernel's worker").err();
        replies.push(Err(Fault::Kernel(
            failure.unwrap_or("the kernel's worker gave no reply".into()),
        )));
    }
    Ok(replies)
}

fn results(kernel: &Kernel, timings: Vec<Timing>) -> Results {
    let mut results = Results::default();
    for timing in timings {
        let mut reading = formats::reading(&timing.samples, &Unit::seconds(), Better::Lower);
        if let Reading::Measured(series) = &mut reading {
            series.method = Some(method(kernel));
            series.details = timing.details.into();
        }
        results.outputs.extend(
            timing
                .different_output
                .map(|it| (timing.label.clone(), OutputCheck::Differs(it))),
        );
        results
            .readings
            .insert(MetricId::new(timing.label, "time"), reading);
        results.warnings.extend(timing.warnings);
    }
    results
}

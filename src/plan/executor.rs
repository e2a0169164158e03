//! What the schedule asks of whatever runs the benchmarks.
//!
//! There are two executors: `measure` starts real processes, and `cargo xtask accuracy` replays
//! recorded runs. Both are driven by the same schedule, so the published accuracy is the product's.

use std::time::Duration;

use super::Benchmark;
use crate::model::text::count;
use crate::model::{Cases, Clocks, Format, OutputCheck, Readings, Side};

/// Builds and runs benchmarks on request. It never decides what runs next.
pub trait Executor {
    /// How many GPUs a benchmark would run on here, or why it cannot run.
    fn gpus_for(&self, benchmark: &Benchmark) -> Result<usize, Unavailable>;

    /// Builds a benchmark on one side. Gives the reason if its build failed.
    fn build(
        &mut self,
        side: Side,
        benchmark: &Benchmark,
        gpus: usize,
    ) -> Result<Option<String>, Abort>;

    /// Takes this many GPUs for the rest of the check, and sets their clocks.
    fn acquire(&mut self, gpus: usize) -> Result<(), Abort>;

    /// Is told of each step before its batches run, so that it can show progress.
    fn announce(&mut self, step: &Turn);

    /// Runs a batch once, and gives a result for each of its benchmarks, in order.
    ///
    /// A benchmark that failed has a message, whose first line is a summary.
    fn run(&mut self, batch: &Batch) -> Result<Vec<Result<ProcessRun, String>>, Abort>;

    /// Runs both sides of some kernels in one process, and says what became of each benchmark, in order.
    fn run_together(&mut self, pair: &KernelPair) -> Result<Vec<Together>, Abort> {
        Ok(vec![Together::Impossible; pair.head.benchmarks.len()])
    }

    /// What is left of the time budget, if there is one.
    fn time_left(&self) -> Option<Duration>;

    /// The state of the GPUs' clocks, as far as it is known by now.
    fn clocks(&self) -> Clocks;
}

/// The benchmarks that share one process: a single command, the kernels of one worker, or the clients
/// of one start of a server.
#[derive(Debug, Clone)]
pub struct Batch<'a> {
    /// The commit whose code they run.
    pub side: Side,
    /// The benchmarks, as that side's config has them. Never empty.
    pub benchmarks: Vec<&'a Benchmark>,
    /// How many GPUs they run on.
    pub gpus: usize,
    /// Whether both sides run them.
    pub is_paired: bool,
    /// The cases that the run of a command is narrowed to. A whole run has none.
    pub cases: Option<Cases>,
}

/// The same kernels on both sides, in the same order.
#[derive(Debug, Clone)]
pub struct KernelPair<'a> {
    /// The head's.
    pub head: Batch<'a>,
    /// The base's.
    pub base: Batch<'a>,
    /// The side that is loaded and sampled first.
    pub leader: Side,
}

/// What became of a benchmark whose sides were to run in one process.
#[derive(Debug, Clone)]
pub enum Together {
    /// The head's run, and the base's.
    Ran(Box<[ProcessRun; 2]>),
    /// The head's output differs from the base's, as this message says.
    WrongOutput(String),
    /// Each side needs a process of its own, if only to show which of them is at fault.
    Impossible,
}

/// One turn in a round: some benchmarks get one more process run on each side.
#[derive(Debug, Clone, Copy)]
pub struct Turn<'a> {
    /// The round, counted from 1.
    pub round: usize,
    /// How many steps that round has.
    pub steps: usize,
    /// The benchmarks' names.
    pub benchmarks: &'a [&'a str],
    /// Their results that are still in doubt, the likeliest regression first.
    pub in_doubt: &'a [&'a str],
}

/// What one process run of a benchmark gave.
#[derive(Debug, Clone, Default)]
pub struct ProcessRun {
    /// Its metrics, by the names in its output.
    pub readings: Readings,
    /// Its metrics that do not gate, if it is the first of its side in a pair.
    pub extras: Readings,
    /// Its metrics as the head's config reads them, if this is the base and has another way.
    pub reread: Readings,
    /// The format of that output, where that tells how the harness picks cases.
    pub format: Option<Format>,
    /// Whether each case is one callable, which can be timed without the others.
    pub is_timed_by_call: bool,
    /// How some cases' outputs compare between the sides, by all runs so far.
    pub outputs: Vec<(String, OutputCheck)>,
    /// The choices that were made in reading them.
    pub warnings: Vec<String>,
    /// This is set unless the record shows that each side runs its own code. It gives the cause and the cure.
    pub refusal: Option<String>,
    /// Whether the record shows, as of this run, that the change alters nothing that the benchmark uses.
    pub is_unchanged: bool,
    /// How long it took. The benchmarks of a batch share its time equally.
    pub took: Duration,
}

/// Why a benchmark cannot run on this machine.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// The machine has no GPU.
    #[error("needs a GPU, and there is no NVIDIA driver here")]
    NoGpu,
    /// It has too few.
    #[error("needs {}, and only {visible} can be seen", count(*.wanted, "GPU"))]
    TooFewGpus {
        /// How many the benchmark asks for.
        wanted: usize,
        /// How many there are.
        visible: usize,
    },
    /// Its GPUs are of these different subtypes.
    #[error("would run on cards of mixed subtypes ({}); leave one kind in CUDA_VISIBLE_DEVICES", .0.join(", "))]
    MixedSubtypes(Vec<String>),
}

/// Why no benchmark can be run any more.
#[derive(Debug, thiserror::Error)]
pub enum Abort {
    /// The runner is at fault.
    #[error("{0}")]
    Runner(String),
    /// The time budget is spent.
    #[error("the time of --budget ran out")]
    OutOfTime,
    /// One side's build is out of date, so the check has to start again with a fresh one.
    #[error("a build is out of date")]
    StaleBuild,
    /// A signal asked perf-gate to stop.
    #[error("cancelled")]
    Cancelled,
}

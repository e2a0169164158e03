//! One benchmark of a config.

use std::sync::Arc;
use std::time::Duration;

use super::{Command, Env, Kernel, Service, SubtypeGlobs, VisibleDevices};
use crate::model::{Percent, Reader, Subtype, Wildcard};

/// The limits on a benchmark's process runs in a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    /// The fewest process runs on each side, however long they take.
    pub min_runs: u32,
    /// The most process runs on each side.
    pub max_runs: u32,
    /// No further run starts once a benchmark's runs have taken this long.
    pub max_time: Duration,
}

impl Budget {
    /// Takes the limits that are given. They outrank `min_runs` too.
    pub fn set_limits(&mut self, max_runs: Option<u32>, max_time: Option<Duration>) {
        self.max_runs = max_runs.unwrap_or(self.max_runs);
        self.max_time = max_time.unwrap_or(self.max_time);
        self.min_runs = self.min_runs.min(self.max_runs);
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            min_runs: 1,
            max_runs: 24,
            max_time: Duration::from_secs(30 * 60),
        }
    }
}

/// One `[[benchmark]]`, or one point of its sweep.
#[derive(Debug, Clone)]
pub struct Benchmark {
    /// The start of each of its results' ids.
    pub name: String,
    /// The name of its table in the config. A point of a sweep has that before its axes in `name`.
    pub entry: String,
    /// The command that builds it. It is run once, before any measurement.
    pub build: Option<Command>,
    /// The command that makes its side's code the one that runs. It is run whenever the side changes.
    pub activate: Option<Command>,
    /// Its own variables, which are set after the config's.
    pub env: Env,
    /// What is measured.
    pub workload: Workload,
    /// What follows from the way in which that is done.
    pub traits: Traits,
    /// The arguments that take the place of `{cases}` in a whole run.
    pub all_cases: Vec<String>,
    /// The server that its command is a client of.
    pub service: Option<Arc<Service>>,
    /// The runs to discard after each start of that server, or else before the first run of a side.
    pub warmup: u32,
    /// Its own threshold, which outranks the config's.
    pub threshold: Option<Percent>,
    /// The limit for one process run.
    pub timeout: Duration,
    /// The limit for the build.
    pub build_timeout: Duration,
    /// The limits for all its runs together.
    pub budget: Budget,
    /// Whether a regression of it is explained by traced runs.
    pub explain: bool,
    /// Globs of its CUDA binaries, from the config's folder, whose kernels an explanation compares.
    pub binaries: Vec<String>,
    /// Its results that a change removes on purpose.
    pub dropped: Vec<Wildcard>,
    /// The tags by which `--tag` and stages select it.
    pub tags: Vec<String>,
    /// The subtypes on which it runs. On any other it is skipped.
    pub subtypes: SubtypeGlobs,
    /// Skipped on a machine without a GPU.
    pub optional: bool,
    /// How many cards it runs on, where it says.
    pub gpus: Option<Gpus>,
    /// Whether a command runs as one copy for each of them.
    pub per_gpu: bool,
    /// Whether other processes on the GPU are part of it, as a server is.
    pub shared_gpu: bool,
    /// How its command is told of its GPUs.
    pub visible_devices: VisibleDevices,
}

/// A number of cards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gpus {
    /// Every visible card.
    All,
    /// This many, which is at least one.
    Exactly(usize),
}

impl Gpus {
    /// In an id, this comes between the config name and the count.
    pub const IN_ID: &str = "/gpus=";
}

impl Benchmark {
    /// A benchmark with every other setting at its default.
    pub fn new(name: String, workload: Workload) -> Self {
        Self {
            entry: name.clone(),
            name,
            all_cases: Vec::new(),
            service: None,
            warmup: 0,
            build: None,
            activate: None,
            env: Env::new(),
            workload,
            traits: Traits::default(),
            threshold: None,
            timeout: Duration::from_secs(10 * 60),
            build_timeout: Duration::from_secs(2 * 60 * 60),
            budget: Budget::default(),
            explain: true,
            binaries: Vec::new(),
            dropped: Vec::new(),
            tags: Vec::new(),
            subtypes: SubtypeGlobs::default(),
            optional: false,
            gpus: None,
            per_gpu: false,
            shared_gpu: false,
            visible_devices: VisibleDevices::Uuid,
        }
    }

    /// Whether one worker process can time both benchmarks.
    pub fn shares_worker_with(&self, other: &Self) -> bool {
        self.traits.shares_worker
            && other.traits.shares_worker
            && self.shared_gpu == other.shared_gpu
            && self.env == other.env
            && self.activate == other.activate
    }

    /// Whether one start of a server can serve both benchmarks.
    pub fn shares_server_with(&self, other: &Self) -> bool {
        self.service.is_some()
            && self.service == other.service
            && self.traits.loads_tracer == other.traits.loads_tracer
            && (self.gpus, self.shared_gpu) == (other.gpus, other.shared_gpu)
            && self.activate == other.activate
            && (self.activate.is_none() || self.env == other.env)
    }

    /// Whether the two read the output of their commands in different ways.
    pub fn reads_unlike(&self, other: &Self) -> bool {
        // Neither regexes nor globs can be compared in any other way.
        let way = |it: &Workload| format!("{:?} {:?}", it.reader, it.ranges);
        way(&self.workload) != way(&other.workload)
    }

    /// Why it is skipped on a device of this subtype, if it is.
    pub fn reason_to_skip(&self, subtype: Option<&Subtype>) -> Option<String> {
        if self.subtypes.admit(subtype) {
            return None;
        }
        Some(format!("it runs only on {}", self.subtypes))
    }

    /// The start of its ids when it runs on this many cards.
    pub fn prefix(&self, cards: usize) -> String {
        if self.gpus.is_some() {
            format!("{}{}{cards}", self.name, Gpus::IN_ID)
        } else {
            self.name.clone()
        }
    }

    /// The benchmark ids that it will report, where the config alone tells.
    pub fn known_ids(&self) -> Option<Vec<String>> {
        let cases = self.traits.cases.as_ref().filter(|_| self.gpus.is_none())?;
        let id = |case: &String| match case.as_str() {
            "" => self.name.clone(),
            _ => format!("{}/{case}", self.name),
        };
        Some(cases.iter().map(id).collect())
    }
}

/// What a benchmark runs, and how its figures are found, as the config declares it.
#[derive(Debug, Clone, Default)]
pub struct Workload {
    /// Its program, if it has one.
    pub command: Option<Command>,
    /// The CUDA kernel that perf-gate times itself, if it has one.
    pub kernel: Option<Kernel>,
    /// Its `format`, and the options of reading.
    pub reader: Reader,
    /// The NVTX ranges whose work gates.
    pub ranges: Vec<Wildcard>,
    /// The project's own Python timers, each as `module:function`.
    pub timers: Vec<String>,
    /// Whether the two sides must compute the same. By default only a case that got faster must.
    pub outputs: Option<bool>,
    /// By how much they may then differ, in place of what their type calls for.
    pub tolerance: Option<f64>,
    /// Whether the peak memory of all its processes gates too.
    pub memory: bool,
}

/// What follows from the way in which a benchmark is measured. Only `measure` knows which way that is.
#[derive(Debug, Clone, Default)]
pub struct Traits {
    /// The names of its cases, where the config alone tells. A sole result has an empty one.
    pub cases: Option<Vec<String>>,
    /// Whether a process run can be narrowed to some of its cases.
    pub can_narrow: bool,
    /// Whether `rename` applies to its results.
    pub can_rename: bool,
    /// Whether its figures are in what its command prints or writes.
    pub reads_output: bool,
    /// Whether it cannot run without a GPU.
    pub needs_gpu: bool,
    /// Whether one worker process can time it along with others that have this, and with its other side.
    pub shares_worker: bool,
    /// Whether its processes, and its server's, run with the tracer.
    pub loads_tracer: bool,
    /// Whether its figure comes from all its processes, and not from what one of them reports.
    pub times_all_processes: bool,
    /// How long its process can be held up without any effect on its figures.
    pub harmless_delay: Duration,
}

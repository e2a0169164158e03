//! What to run: a validated config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use strum::{EnumMessage, VariantArray};

use super::text::unknown;
use super::{
    Better, ClockMode, Command, Env, Invalid, Kernel, MetricId, Percent, Reader, Rule, Service,
    SmClock, Stage, Subtype, SubtypeGlobs, Unit, VisibleDevices, Wildcard,
};

/// A whole config.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The folder in which commands run.
    pub dir: PathBuf,
    /// The smallest change for the worse that fails, where nothing more specific is set.
    pub threshold: Percent,
    /// What an `unclear` verdict does to a check.
    pub unclear: OnUnclear,
    /// The variables of every build and command.
    pub env: Env,
    /// Globs of the working tree's untracked paths that other commits' checkouts share.
    pub links: Vec<String>,
    /// The paths and the addresses that both sides of a pair are meant to use.
    pub shared: Vec<String>,
    /// The benchmarks that a change removes on purpose.
    pub dropped: Vec<Wildcard>,
    /// What to do to the clocks.
    pub clocks: ClockPlan,
    /// The benchmarks in the config's order. No name is another's prefix up to a `/`.
    pub benchmarks: Vec<Benchmark>,
    /// The stages in the config's order.
    pub stages: Vec<Stage>,
    /// The rules in the config's order.
    pub rules: Vec<Rule>,
}

impl Plan {
    /// The threshold of a config that sets none.
    pub const DEFAULT_THRESHOLD: Percent = Percent::from_fraction(0.05);

    /// A plan that runs nothing, for judging result files.
    pub fn empty(dir: PathBuf) -> Self {
        Self {
            dir,
            threshold: Self::DEFAULT_THRESHOLD,
            unclear: OnUnclear::Warn,
            env: Env::new(),
            links: Vec::new(),
            shared: Vec::new(),
            dropped: Vec::new(),
            clocks: ClockPlan::default(),
            benchmarks: Vec::new(),
            stages: Vec::new(),
            rules: Vec::new(),
        }
    }

    /// The benchmark that produces a metric.
    pub fn owner(&self, id: &MetricId) -> Option<&Benchmark> {
        id.owners().find_map(|name| self.benchmark(name))
    }

    /// The benchmark of this name.
    pub fn benchmark(&self, name: &str) -> Option<&Benchmark> {
        self.benchmarks
            .iter()
            .find(|benchmark| benchmark.name == name)
    }

    /// The stage of this name.
    pub fn stage(&self, name: &str) -> Result<&Stage, Invalid> {
        let names = self.stages.iter().map(|stage| stage.name.as_str());
        self.stages
            .iter()
            .find(|stage| stage.name == name)
            .ok_or_else(|| Invalid(unknown("stage", name, names)))
    }
}

/// What an `unclear` verdict does to a check, if it does not block it anyway.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum OnUnclear {
    /// It is reported, and the check can still pass.
    #[default]
    Warn,
    /// It fails the check, as under `--strict`.
    Fail,
}

super::serde_as_choice!(OnUnclear, "choice");

/// The `[clocks]` table.
#[derive(Debug, Clone, Default)]
pub struct ClockPlan {
    /// Whether to lock.
    pub mode: ClockMode,
    /// The clock to lock at.
    pub sm: SmClock,
    /// Exceptions for some subtypes.
    pub subtypes: Vec<(Subtype, Option<ClockMode>, Option<SmClock>)>,
}

impl ClockPlan {
    /// The mode and clock for one subtype.
    pub fn resolve(&self, subtype: Option<&Subtype>) -> (ClockMode, SmClock) {
        match self.subtypes.iter().find(|(key, ..)| Some(key) == subtype) {
            Some((_, mode, sm)) => (mode.unwrap_or(self.mode), sm.unwrap_or(self.sm)),
            None => (self.mode, self.sm),
        }
    }
}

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

    /// Whether it is a CUDA kernel that perf-gate times itself.
    pub fn is_kernel(&self) -> bool {
        matches!(self.workload, Workload::Kernel(_))
    }

    /// Whether its figures come from a trace.
    pub fn is_traced(&self) -> bool {
        matches!(self.workload, Workload::Command(_, Output::Gpu(_)))
    }

    /// Whether one worker process can time both benchmarks.
    pub fn shares_worker_with(&self, other: &Self) -> bool {
        self.is_kernel()
            && other.is_kernel()
            && self.shared_gpu == other.shared_gpu
            && self.env == other.env
            && self.activate == other.activate
    }

    /// Whether one start of a server can serve both benchmarks.
    pub fn shares_server_with(&self, other: &Self) -> bool {
        self.service.is_some()
            && self.service == other.service
            && self.is_traced() == other.is_traced()
            && (self.gpus, self.shared_gpu) == (other.gpus, other.shared_gpu)
            && self.activate == other.activate
            && (self.activate.is_none() || self.env == other.env)
    }

    /// How it reads its command's output, if `other` reads its own in another way.
    pub fn reading_unlike(&self, other: &Self) -> Option<&Output> {
        let (Workload::Command(_, ours), Workload::Command(_, theirs)) =
            (&self.workload, &other.workload)
        else {
            return None;
        };
        // Neither regexes nor globs can be compared in any other way.
        (format!("{ours:?}") != format!("{theirs:?}")).then_some(ours)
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
        match &self.workload {
            _ if self.gpus.is_some() => None,
            Workload::Kernel(kernel) => Some(
                kernel
                    .launches
                    .iter()
                    .map(|launch| launch.id_under(&self.name))
                    .collect(),
            ),
            Workload::Command(_, Output::Wall | Output::Patterns(_)) => {
                Some(vec![self.name.clone()])
            }
            Workload::Command(_, Output::Gpu(ranges)) if ranges.is_empty() => {
                Some(vec![self.name.clone()])
            }
            Workload::Command(_, Output::Results(_) | Output::Gpu(_)) => None,
        }
    }
}

/// The thing that a benchmark measures.
#[derive(Debug, Clone)]
pub enum Workload {
    /// A program, and where its figures come from.
    Command(Command, Output),
    /// A CUDA kernel, timed by perf-gate.
    Kernel(Kernel),
}

/// How a command yields figures.
#[derive(Debug, Clone)]
pub enum Output {
    /// It writes a result file, which is read with these options.
    Results(Box<Reader>),
    /// Its text is searched.
    Patterns(Vec<Pattern>),
    /// Its own duration is the figure.
    Wall,
    /// Its work on the GPU is traced, in all or within the NVTX ranges of these names.
    Gpu(Vec<Wildcard>),
}

impl Output {
    /// Whether its figures are in what the command prints or writes.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Results(_) | Self::Patterns(_))
    }
}

/// One `[[benchmark.metric]]`: a number to find in a command's text.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The metric's name.
    pub name: String,
    /// Its first group holds the number. Each match is a sample.
    pub regex: Regex,
    /// The number's unit.
    pub unit: Unit,
    /// The direction of improvement.
    pub better: Better,
}

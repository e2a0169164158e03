//! What is to run: a validated config, the selection from it, and what the schedule asks of an executor.

mod benchmark;
pub mod command;
mod env;
mod executor;
mod jobs;
mod kernel;
mod rule;
mod selection;
mod service;
mod shard_work;
mod stage;
mod subtype_globs;
mod suite;

pub use benchmark::{Benchmark, Budget, Gpus, Traits, Workload};
pub use command::{CASES, Command, Filling};
pub use env::{Env, Part, Template, VisibleDevices};
pub use executor::{Abort, Batch, Executor, KernelPair, ProcessRun, Together, Turn, Unavailable};
pub use jobs::{Job, Pipeline};
pub use kernel::{
    Argument, Cache, Compilation, Element, Fill, Kernel, KernelSource, Launch, Math, OutputBuffer,
};
pub use rule::{Date, OnUnclear, Rule};
pub use selection::{KnownCases, Selection};
pub use service::{Readiness, Service};
pub use stage::Stage;
pub use subtype_globs::SubtypeGlobs;
pub use suite::{ClockPlan, CommitSettings, Plan};

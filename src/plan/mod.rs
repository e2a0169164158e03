//! What is to run: a validated config, the selection from it, and what the schedule asks of an executor.

mod benchmark;
pub mod command;
mod env;
mod executor;
mod kernel;
mod rule;
mod selection;
mod service;
mod shard_work;
mod stage;
mod subtype_globs;

pub use benchmark::{
    Benchmark, Budget, ClockPlan, CommitSettings, Gpus, OnUnclear, Plan, Traits, Workload,
};
pub use command::{CASES, Command, Filling};
pub use env::{Env, Part, Template, VisibleDevices};
pub use executor::{Abort, Batch, Executor, KernelPair, ProcessRun, Together, Turn, Unavailable};
pub use kernel::{
    Argument, Cache, Compilation, Element, Fill, Kernel, KernelSource, Launch, Math, OutputBuffer,
};
pub use rule::{Date, Rule};
pub use selection::{KnownCases, Selection};
pub use service::{Readiness, Service};
pub use stage::{Job, Pipeline, Stage};
pub use subtype_globs::SubtypeGlobs;

//! What a batch needs before it can run: its variables, its service's commands, and any tracer.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use super::Variables;
use super::process::RunContext;
use super::sides::{Recorders, SetupCommand, Sides, Starter, log_name};
use super::tracing::Tracing;
use crate::model::Side;
use crate::plan::{Abort, Batch, Benchmark};

/// Why a batch is run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// For its figures.
    Measure,
    /// For its trace, after the verdict.
    Explain {
        /// Whether the cubins of its kernels are wanted too.
        keeps_cubins: bool,
    },
}

/// The variables and the commands of a batch.
pub struct Prepared<'r> {
    /// How each benchmark's process is started, in the batch's order. Kernels share the first.
    pub contexts: Vec<RunContext<'r>>,
    pub service: Option<ServiceCommands>,
    pub purpose: Purpose,
    pub tracing: Option<Tracing>,
    pub recorders: &'r Recorders,
}

/// A service's commands, for a start on one port.
pub struct ServiceCommands {
    pub port: String,
    pub start: SetupCommand,
    pub reset: Option<SetupCommand>,
    pub stop: Option<SetupCommand>,
}

impl<'r> Prepared<'r> {
    /// What every way starts from. `cache` is the folder in which compiled kernels are kept.
    pub fn new<'a: 'r>(
        batch: &Batch,
        purpose: Purpose,
        sides: &Sides<'a>,
        starter: Starter<'r>,
        recorders: &'r Recorders,
        cache: &'r Path,
    ) -> Result<Self, Abort> {
        let side = batch.side;
        let suffix = if purpose == Purpose::Measure {
            ""
        } else {
            ".traced"
        };
        let context = |benchmark: &&Benchmark| {
            let on_head = sides.trees.head.plan.benchmark(&benchmark.name);
            RunContext {
                launcher: starter.launcher,
                dir: &sides.trees.of(side).plan.dir,
                variables: sides.environment(side, benchmark).variables,
                gpus: starter.gpus,
                cache,
                log: log_name(side, &benchmark.name) + suffix,
                wants_extras: false,
                also_as: on_head.filter(|it| side == Side::Base && it.reads_unlike(benchmark)),
                recorder: recorders.clients.as_ref(),
            }
        };
        let processes = if batch.benchmarks[0].traits.shares_worker {
            1
        } else {
            batch.benchmarks.len()
        };
        let is_traced = purpose != Purpose::Measure || batch.benchmarks[0].traits.loads_tracer;
        let keeps_cubins = purpose == Purpose::Explain { keeps_cubins: true };
        Ok(Self {
            contexts: batch.benchmarks[..processes].iter().map(context).collect(),
            service: None,
            purpose,
            tracing: is_traced.then(|| Tracing::new(keeps_cubins)).transpose()?,
            recorders,
        })
    }

    /// The variables of each of its programs, and of its server.
    fn variables(&mut self) -> impl Iterator<Item = &mut Variables> {
        let of_server = self.service.as_mut().map(|it| &mut it.start.variables);
        self.contexts
            .iter_mut()
            .map(|it| &mut it.variables)
            .chain(of_server)
    }

    /// Makes its programs load the tracer, if it has one.
    pub fn inject_tracer(&mut self) {
        if let Some(tracing) = self.tracing.take() {
            self.variables().for_each(|it| tracing.inject(it));
            self.tracing = Some(tracing);
        }
    }

    /// Has its programs load CUDA modules lazily. See [`load_lazily`].
    pub fn load_lazily(&mut self, batch: &Batch, sides: &Sides) {
        self.variables()
            .for_each(|it| load_lazily(it, batch, sides));
    }
}

/// Undoes our default of eager loading, unless the user has asked for that too.
pub fn load_lazily(variables: &mut Variables, batch: &Batch, sides: &Sides) {
    const NAME: &str = "CUDA_MODULE_LOADING";
    let first = batch.benchmarks[0];
    let mut tables = [&sides.trees.of(batch.side).plan.env, &first.env]
        .into_iter()
        .chain(first.service.as_ref().map(|it| &it.env));
    if env::var_os(NAME).is_none() && !tables.any(|table| table.contains_key(NAME)) {
        variables.remove(OsStr::new(NAME));
    }
}

//! What a batch needs before it can run: its variables, its service's commands, and any tracer.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::process::RunContext;
use super::server;
use super::sides::{Recorders, Sides, Starter, Step, log_name};
use super::tracing::{self, Tracing};
use crate::model::{Abort, Batch, Benchmark, Command, Filling, Service};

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

/// The limit for a service's `reset` and `stop` commands.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

/// The variables and the commands of a batch.
pub struct Prepared<'r> {
    /// How each benchmark's process is started, in the batch's order. Kernels share the first.
    pub contexts: Vec<RunContext<'r>>,
    pub service: Option<ServiceSteps>,
    pub purpose: Purpose,
    pub tracing: Option<Tracing>,
    pub recorders: &'r Recorders,
}

/// A service's commands, for a start on one port.
pub struct ServiceSteps {
    pub port: String,
    pub start: Step,
    pub reset: Option<Step>,
    pub stop: Option<Step>,
}

impl<'r> Prepared<'r> {
    /// `cache` is the folder in which compiled kernels are kept.
    pub fn new<'a: 'r>(
        batch: &Batch,
        purpose: Purpose,
        sides: &Sides<'a>,
        starter: Starter<'r>,
        recorders: &'r Recorders,
        cache: &'r Path,
    ) -> Result<Self, Abort> {
        let (mut contexts, service) = Self::commands(batch, sides, starter, cache)?;
        for context in &mut contexts {
            context.recorder = recorders.clients.as_ref();
        }
        let mut prepared = Self {
            contexts,
            service,
            purpose,
            tracing: None,
            recorders,
        };
        if purpose != Purpose::Measure {
            for context in &mut prepared.contexts {
                context.log += ".traced";
            }
            prepared.load_lazily(batch, sides);
        }
        if purpose != Purpose::Measure || batch.benchmarks[0].is_traced() {
            let tracing = Tracing::new(purpose == Purpose::Explain { keeps_cubins: true })?;
            inject(&tracing, batch, &mut prepared);
            prepared.tracing = Some(tracing);
        }
        Ok(prepared)
    }

    /// Undoes our default of eager loading. These runs give no figure, and eager loading would hand
    /// the tracer every cubin of every library: for PyTorch, 1.2 GB in place of 24 MB.
    fn load_lazily(&mut self, batch: &Batch, sides: &Sides) {
        const NAME: &str = "CUDA_MODULE_LOADING";
        let first = batch.benchmarks[0];
        let mut tables = [&sides.trees.of(batch.side).plan.env, &first.env]
            .into_iter()
            .chain(first.service.as_ref().map(|it| &it.env));
        if first.is_kernel()
            || env::var_os(NAME).is_some()
            || tables.any(|table| table.contains_key(NAME))
        {
            return;
        }
        let of_service = self.service.as_mut().map(|it| &mut it.start.variables);
        for variables in self
            .contexts
            .iter_mut()
            .map(|it| &mut it.variables)
            .chain(of_service)
        {
            variables.remove(OsStr::new(NAME));
        }
    }

    fn commands<'a: 'r>(
        batch: &Batch,
        sides: &Sides<'a>,
        starter: Starter<'r>,
        cache: &'r Path,
    ) -> Result<(Vec<RunContext<'r>>, Option<ServiceSteps>), Abort> {
        let (first, side) = (batch.benchmarks[0], batch.side);
        let context = |benchmark: &Benchmark, log: &str| RunContext {
            launcher: starter.launcher,
            dir: &sides.trees.of(side).plan.dir,
            variables: sides.environment(side, benchmark).variables,
            gpus: starter.gpus,
            cache,
            log: log_name(side, log),
            wants_extras: false,
            also_as: sides
                .trees
                .head
                .plan
                .benchmark(&benchmark.name)
                .filter(|_| side == crate::model::Side::Base)
                .and_then(|it| it.reading_unlike(benchmark)),
            recorder: None,
        };
        let Some(service) = &first.service else {
            let log = if first.is_kernel() {
                "kernels"
            } else {
                &first.name
            };
            return Ok((vec![context(first, log)], None));
        };

        let port = server::free_port()?.to_string();
        let mut contexts = Vec::new();
        for &benchmark in &batch.benchmarks {
            let client = Benchmark {
                env: Service::with_port(&benchmark.env, &port),
                ..benchmark.clone()
            };
            contexts.push(context(&client, &benchmark.name));
        }
        // A service's commands get its own variables in place of its client's.
        let owner = Benchmark {
            env: Service::with_port(&service.env, &port),
            build_timeout: STEP_TIMEOUT,
            ..first.clone()
        };
        let step = |command: &Command| {
            let filled =
                command.filled(|name| (name == Service::PORT).then_some(Filling::Text(&port)));
            sides.step(side, &owner, &filled)
        };
        let (start, reset) = (step(&service.start), service.reset.as_ref().map(step));
        let mut stop = service.stop.as_ref().map(step);
        if let Some(step) = &mut stop {
            step.purpose = format!("stop the service {}", service.name);
        }
        Ok((
            contexts,
            Some(ServiceSteps {
                port,
                start,
                reset,
                stop,
            }),
        ))
    }
}

/// Adds the tracer to a batch's variables.
fn inject(tracing: &Tracing, batch: &Batch, prepared: &mut Prepared) {
    for context in &mut prepared.contexts {
        if batch.benchmarks[0].is_kernel() {
            // The worker has no use for the tracer, and leaves the cubin that it compiled in this folder.
            context
                .variables
                .insert(tracing::FOLDER.into(), tracing.folder().into());
        } else {
            tracing.inject(&mut context.variables);
        }
    }
    if let Some(service) = &mut prepared.service {
        tracing.inject(&mut service.start.variables);
    }
}

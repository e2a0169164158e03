//! The clients of a service. One start of the server serves them all, and each is measured in its own way.

mod server;

use std::time::{Duration, Instant};

use super::{Explainer, WAYS, Way, first_to_claim};
use crate::analysis::explain::Basis;
use crate::measure::Measured;
use crate::measure::batch::BatchRun;
use crate::measure::owner::SERVICE_MARK;
use crate::measure::prepared::{Prepared, ServiceCommands};
use crate::measure::process::Child;
use crate::measure::sides::{self, SetupCommand, Sides, log_name};
use crate::model::{Explanation, Finding};
use crate::plan::{Abort, Batch, Benchmark, Command, Filling, Service, Traits};
use server::Server;

/// The limit for a service's `reset` and `stop` commands.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client;

/// The way in which a client would be measured if it had no server.
fn own_way(benchmark: &Benchmark) -> &'static dyn Way {
    first_to_claim(&WAYS[1..], benchmark)
}

impl Way for Client {
    fn claims(&self, benchmark: &Benchmark) -> bool {
        benchmark.service.is_some()
    }

    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String> {
        Ok(Traits {
            // Its cost lies in the server's start, and its sweep has points.
            can_narrow: false,
            ..own_way(benchmark).traits(benchmark)?
        })
    }

    fn prepare(&self, batch: &Batch, sides: &Sides, prepared: &mut Prepared) -> Result<(), Abort> {
        let (first, side) = (batch.benchmarks[0], batch.side);
        let service = first.service.as_ref().expect("a client has a service");
        let port = server::free_port()?.to_string();
        for (context, &benchmark) in prepared.contexts.iter_mut().zip(&batch.benchmarks) {
            let client = Benchmark {
                env: Service::with_port(&benchmark.env, &port),
                ..benchmark.clone()
            };
            context.variables = sides.environment(side, &client).variables;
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
        prepared.service = Some(ServiceCommands {
            port,
            start,
            reset,
            stop,
        });
        own_way(first).prepare(batch, sides, prepared)
    }

    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        if let Some(reset) = run
            .prepared
            .service
            .as_ref()
            .and_then(|it| it.reset.as_ref())
        {
            let log = format!("{}.reset", run.prepared.contexts[index].log);
            if let Some(failure) = run_aside(run, reset, log, "its service's `reset` command")? {
                return Ok(Err(failure));
            }
        }
        own_way(run.batch.benchmarks[index]).run_one(run, index)
    }

    fn run(&self, run: &mut BatchRun) -> Result<Vec<Measured>, Abort> {
        let service = run.batch.benchmarks[0].service.as_ref();
        let (service, steps) = service
            .zip(run.prepared.service.as_ref())
            .expect("a client has a service");
        run_with_server(run, service, steps)
    }

    fn basis(&self, benchmark: &Benchmark, finding: &Finding) -> Option<Basis> {
        own_way(benchmark).basis(benchmark, finding)
    }

    fn explain(
        &self,
        explainer: &mut Explainer,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        own_way(sides[1]).explain(explainer, sides, findings)
    }
}

/// Runs a service's `reset` or `stop` command, which is no part of the record.
fn run_aside(
    run: &BatchRun,
    step: &SetupCommand,
    log: String,
    subject: &str,
) -> Result<Option<String>, Abort> {
    sides::run(
        step,
        log,
        run.starter,
        subject,
        run.prepared.recorders.aside.as_ref(),
    )
}

/// Starts a server, runs each benchmark as its client, and stops it whatever happened.
fn run_with_server(
    run: &mut BatchRun,
    service: &Service,
    steps: &ServiceCommands,
) -> Result<Vec<Measured>, Abort> {
    let (launcher, count) = (run.starter.launcher, run.batch.benchmarks.len());
    let log = log_name(run.batch.side, &service.name);
    let fail_all = |cause: &str, tail: &str| {
        let message = format!("its service {} {cause}\n{tail}", service.name);
        Ok(vec![Err(message.trim_end().to_owned()); count])
    };

    if let Some(tracing) = &run.prepared.tracing {
        tracing.clear()?;
    }
    let mut command = steps.start.command();
    command.env(SERVICE_MARK, &service.name);
    // Python would otherwise hold back the line that says that it is ready, and its last words.
    command.env("PYTHONUNBUFFERED", "1");
    let child = Child {
        command,
        gpus: run.starter.gpus,
        visible_devices: service.visible_devices,
        spooled: false,
        log: format!("{log}.service"),
        recorder: run.prepared.recorders.server.as_ref(),
    };
    let server = match Server::start(service, child, &steps.port, launcher)? {
        Ok(server) => server,
        Err(cause) => return fail_all(&cause, ""),
    };
    if let Some(stop) = &steps.stop {
        run.sides.insure(stop.clone(), launcher);
    }

    let served = serve(run, &server);

    server.expect_end();
    if let Some(stop) = &steps.stop {
        let subject = format!("the `stop` command of the service {}", service.name);
        match run_aside(run, stop, format!("{log}.stop"), &subject) {
            Ok(failure) => run.sides.warnings.extend(failure),
            // The launcher starts nothing once the check is cancelled or out of time.
            Err(_) => run.sides.run_in_a_hurry(stop),
        }
        run.sides.mark_as_restored(stop, launcher);
    }
    let tail = server.end()?;
    served?.or_else(|cause| fail_all(&cause, &tail))
}

/// Runs each benchmark against a server. Gives the reason if that never got ready, or died.
fn serve(run: &mut BatchRun, server: &Server) -> Result<Result<Vec<Measured>, String>, Abort> {
    let start = Instant::now();
    let failure = server.wait_until_ready();
    let cost = run.cost.of(&run.batch.benchmarks[0].entry);
    cost.service_starts += 1;
    cost.service_start_seconds += start.elapsed().as_secs_f64();
    if let Some(cause) = failure? {
        return Ok(Err(cause));
    }
    let mut all = Vec::new();
    for (index, benchmark) in run.batch.benchmarks.iter().enumerate() {
        let measured = Client.run_after_warmup(run, index, benchmark.warmup)?;
        if let Some(death) = server.death_after_client(measured.is_err()) {
            return Ok(Err(format!("{death} while it served {}", benchmark.name)));
        }
        all.push(measured);
    }
    Ok(Ok(all))
}

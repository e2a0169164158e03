//! One attempt at a batch: a command, the kernels of one worker, or the clients of one server.

use std::path::Path;
use std::time::{Duration, Instant};

use super::owner::SERVICE_MARK;
use super::process::{Child, RunContext};
use super::server::{self, Server};
use super::sides::{self, Sides, Starter, Step, log_name};
use super::{Measured, command, kernel};
use crate::formats;
use crate::model::{
    Abort, Batch, Benchmark, CASES, Command, Cost, Filling, Output, Service, Workload,
};

/// The limit for a service's `reset` and `stop` commands.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

/// A batch, with all that it takes to run it.
pub struct BatchRun<'r, 'a> {
    pub batch: &'r Batch<'r>,
    pub starter: Starter<'r>,
    pub sides: &'r mut Sides<'a>,
    /// The folder in which compiled kernels are kept.
    pub cache: &'r Path,
    /// The check's cost so far.
    pub cost: &'r mut Cost,
    /// Whether this side has run the batch before, and so needs no warm-up unless it starts a server.
    pub is_warm: bool,
}

impl<'r, 'a: 'r> BatchRun<'r, 'a> {
    /// Runs the batch, and gives a result for each of its benchmarks.
    pub fn once(&mut self) -> Result<Vec<Measured>, Abort> {
        let first = self.batch.benchmarks[0];
        if first.is_kernel() {
            return self.run_kernels();
        }
        if let Some(service) = &first.service {
            return self.run_with_server(service);
        }
        let warmup = if self.is_warm { 0 } else { first.warmup };
        self.is_warm = true;
        Ok(vec![self.run_after_warmup(first, warmup, None)?])
    }

    fn context(&self, benchmark: &Benchmark, log: &str) -> RunContext<'r> {
        let side = self.batch.side;
        RunContext {
            launcher: self.starter.launcher,
            dir: &self.sides.trees.of(side).plan.dir,
            variables: self.sides.environment(side, benchmark).variables,
            gpus: self.starter.gpus,
            cache: self.cache,
            log: log_name(side, log),
        }
    }

    /// Runs a command `warmup` times and once more, and gives the last result or the first failure.
    fn run_after_warmup(
        &mut self,
        benchmark: &Benchmark,
        warmup: u32,
        port: Option<&str>,
    ) -> Result<Measured, Abort> {
        for _ in 0..warmup {
            if let Err(cause) = self.run_command(benchmark, port)? {
                return Ok(Err(cause));
            }
        }
        self.run_command(benchmark, port)
    }

    fn run_command(
        &mut self,
        benchmark: &Benchmark,
        port: Option<&str>,
    ) -> Result<Measured, Abort> {
        let Workload::Command(command, output) = &benchmark.workload else {
            unreachable!("a kernel never shares a batch with a command");
        };
        if let (Some(service), Some(port)) = (&benchmark.service, port)
            && let Some(reset) = &service.reset
        {
            let step = self.step_of(service, reset, port);
            let log = log_name(self.batch.side, &service.name) + ".reset";
            let subject = "its service's `reset` command";
            if let Some(failure) = sides::run(&step, log, self.starter, subject)? {
                return Ok(Err(failure));
            }
        }
        let cases = match (&self.batch.cases, output) {
            (Some(cases), Output::Results(reader)) => {
                match formats::cases::arguments(cases, reader) {
                    Ok(arguments) => arguments,
                    Err(cause) => return Ok(Err(cause)),
                }
            }
            _ => benchmark.all_cases.clone(),
        };
        let filling = |name: &str| match name {
            CASES => Some(Filling::Arguments(&cases)),
            Service::PORT => port.map(Filling::Text),
            _ => None,
        };
        let context = match port {
            Some(port) => {
                let env = Service::with_port(&benchmark.env, port);
                self.context(
                    &Benchmark {
                        env,
                        ..benchmark.clone()
                    },
                    &benchmark.name,
                )
            }
            None => self.context(benchmark, &benchmark.name),
        };
        let measured = command::measure(benchmark, command, filling, output, &context)?;
        self.cost.process_runs += 1;
        self.count_run(benchmark, &measured);
        Ok(measured)
    }

    fn count_run(&mut self, benchmark: &Benchmark, measured: &Measured) {
        let cost = self.cost.of(&benchmark.entry);
        cost.process_runs += 1;
        cost.case_runs += measured.as_ref().map_or(0, |it| it.readings.case_count());
    }

    /// One of a service's commands, with the service's variables in place of its client's.
    fn step_of(&self, service: &Service, command: &Command, port: &str) -> Step {
        let with_port = |name: &str| (name == Service::PORT).then_some(Filling::Text(port));
        let owner = Benchmark {
            env: Service::with_port(&service.env, port),
            build_timeout: STEP_TIMEOUT,
            ..self.batch.benchmarks[0].clone()
        };
        self.sides
            .step(self.batch.side, &owner, &command.filled(with_port))
    }

    /// Starts a server, runs each benchmark as its client, and stops it whatever happened.
    fn run_with_server(&mut self, service: &Service) -> Result<Vec<Measured>, Abort> {
        let (launcher, port) = (self.starter.launcher, server::free_port()?.to_string());
        let log = log_name(self.batch.side, &service.name);
        let count = self.batch.benchmarks.len();
        let fail_all = |cause: &str, tail: &str| {
            let message = format!("its service {} {cause}\n{tail}", service.name);
            Ok(vec![Err(message.trim_end().to_owned()); count])
        };

        let mut command = self.step_of(service, &service.start, &port).command();
        // Python would otherwise hold back the line that says that it is ready, and its last words.
        command
            .env(SERVICE_MARK, &service.name)
            .env("PYTHONUNBUFFERED", "1");
        let child = Child {
            command,
            gpus: self.starter.gpus,
            spooled: false,
            log: format!("{log}.service"),
        };
        let server = match Server::start(service, child, &port, launcher)? {
            Ok(server) => server,
            Err(cause) => return fail_all(&cause, ""),
        };
        let mut stop = service
            .stop
            .as_ref()
            .map(|it| self.step_of(service, it, &port));
        if let Some(step) = &mut stop {
            step.purpose = format!("stop the service {}", service.name);
            self.sides.insure(step.clone(), launcher);
        }

        let served = self.serve(&server, &port);

        server.expect_end();
        if let Some(step) = &stop {
            let subject = format!("the `stop` command of the service {}", service.name);
            match sides::run(step, format!("{log}.stop"), self.starter, &subject) {
                Ok(failure) => self.sides.warnings.extend(failure),
                // The launcher starts nothing once the check is cancelled or out of time.
                Err(_) => self.sides.run_in_a_hurry(step),
            }
            self.sides.mark_as_restored(step, launcher);
        }
        let tail = server.end()?;
        served?.or_else(|cause| fail_all(&cause, &tail))
    }

    /// Runs each benchmark against a server. Gives the reason if that never got ready, or died.
    fn serve(
        &mut self,
        server: &Server,
        port: &str,
    ) -> Result<Result<Vec<Measured>, String>, Abort> {
        let start = Instant::now();
        let failure = server.wait_until_ready();
        let cost = self.cost.of(&self.batch.benchmarks[0].entry);
        cost.service_starts += 1;
        cost.service_start_seconds += start.elapsed().as_secs_f64();
        if let Some(cause) = failure? {
            return Ok(Err(cause));
        }
        let mut all = Vec::new();
        for benchmark in &self.batch.benchmarks {
            let measured = self.run_after_warmup(benchmark, benchmark.warmup, Some(port))?;
            if let Some(death) = server.death_after_client(measured.is_err()) {
                return Ok(Err(format!("{death} while it served {}", benchmark.name)));
            }
            all.push(measured);
        }
        Ok(Ok(all))
    }

    fn run_kernels(&mut self) -> Result<Vec<Measured>, Abort> {
        let mut kernels = Vec::new();
        let mut failures = Vec::new();
        for (index, benchmark) in self.batch.benchmarks.iter().enumerate() {
            let Workload::Kernel(kernel) = &benchmark.workload else {
                unreachable!("a command never shares a batch with a kernel");
            };
            match kernel.on(self.batch.gpus) {
                Ok(kernel) => kernels.push((kernel, benchmark.timeout)),
                Err(cause) => failures.push((index, cause)),
            }
        }
        let context = self.context(self.batch.benchmarks[0], "kernels");
        let mut measured = kernel::measure(&kernels, &context)?;
        for (index, cause) in failures {
            measured.insert(index, Err(cause));
        }
        self.cost.process_runs += 1;
        for (benchmark, measured) in self.batch.benchmarks.iter().zip(&measured) {
            self.count_run(benchmark, measured);
        }
        Ok(measured)
    }
}

//! One attempt at a batch: a command, the kernels of one worker, or the clients of one server.

use std::ops::Range;
use std::time::Instant;

use super::owner::SERVICE_MARK;
use super::prepared::{Prepared, Purpose, ServiceSteps};
use super::process::Child;
use super::server::Server;
use super::sides::{self, Sides, Starter, Step, log_name};
use super::tracing::{self, Tracing};
use super::{Measured, command, kernel};
use crate::formats::{self, trace};
use crate::model::{
    Abort, Batch, Benchmark, CASES, Cost, Filling, Output, Service, TracedRun, Wildcard, Workload,
};

/// A batch, with all that it takes to run it.
pub struct BatchRun<'r, 'a> {
    pub batch: &'r Batch<'r>,
    pub prepared: &'r Prepared<'r>,
    pub starter: Starter<'r>,
    pub sides: &'r mut Sides<'a>,
    /// The check's cost so far.
    pub cost: &'r mut Cost,
    /// Whether this side has run the batch before, and so needs no warm-up unless it starts a server.
    pub is_warm: bool,
    /// The trace of the last command, in a run for an explanation.
    pub traced: Option<Result<TracedRun, trace::Error>>,
}

impl BatchRun<'_, '_> {
    /// Runs the batch, and gives a result for each of its benchmarks.
    pub fn once(&mut self) -> Result<Vec<Measured>, Abort> {
        let first = self.batch.benchmarks[0];
        if first.is_kernel() {
            return self.run_kernels();
        }
        if let (Some(service), Some(steps)) = (&first.service, &self.prepared.service) {
            return self.run_with_server(service, steps);
        }
        let warmup = if self.is_warm { 0 } else { first.warmup };
        self.is_warm = true;
        Ok(vec![self.run_after_warmup(0, warmup)?])
    }

    /// Runs the nth command `warmup` times and once more, and gives the last result or the first failure.
    fn run_after_warmup(&mut self, index: usize, warmup: u32) -> Result<Measured, Abort> {
        for _ in 0..warmup {
            if let Err(cause) = self.run_command(index)? {
                return Ok(Err(cause));
            }
        }
        self.run_command(index)
    }

    fn run_command(&mut self, index: usize) -> Result<Measured, Abort> {
        let (benchmark, context) = (self.batch.benchmarks[index], &self.prepared.contexts[index]);
        let Workload::Command(command, output) = &benchmark.workload else {
            unreachable!("a kernel never shares a batch with a command");
        };
        let steps = self.prepared.service.as_ref();
        if let Some(reset) = steps.and_then(|it| it.reset.as_ref()) {
            let (log, subject) = (
                format!("{}.reset", context.log),
                "its service's `reset` command",
            );
            if let Some(failure) = self.run_aside(reset, log, subject)? {
                return Ok(Err(failure));
            }
        }
        let cases = match (&self.batch.cases, output) {
            (Some(cases), Output::Results(reader)) => match formats::pick_cases(cases, reader) {
                Ok(arguments) => arguments,
                Err(cause) => return Ok(Err(cause)),
            },
            _ => benchmark.all_cases.clone(),
        };
        let filling = |name: &str| match name {
            CASES => Some(Filling::Arguments(&cases)),
            Service::PORT => steps.map(|it| Filling::Text(&it.port)),
            _ => None,
        };
        // A server's trace goes on from one client to the next.
        if let (Some(tracing), None) = (&self.prepared.tracing, steps) {
            tracing.clear()?;
        }
        let start = tracing::now();
        let mut measured = command::measure(benchmark, command, filling, output, context)?;
        if let (Some(tracing), Ok(_)) = (&self.prepared.tracing, &measured) {
            let span = start..tracing::now();
            match (self.prepared.purpose, output) {
                (Purpose::Measure, Output::Gpu(ranges)) => {
                    measured = self.gpu_work(tracing, ranges, span)
                }
                (_, Output::Gpu(ranges)) => {
                    self.traced = Some(self.traced_run(tracing, ranges, span))
                }
                _ => self.traced = Some(self.traced_run(tracing, &[], span)),
            }
        }
        self.cost.process_runs += 1;
        self.count_run(benchmark, &measured);
        Ok(measured)
    }

    /// Runs a service's `reset` or `stop` command, which is no part of the record.
    fn run_aside(&self, step: &Step, log: String, subject: &str) -> Result<Option<String>, Abort> {
        sides::run(
            step,
            log,
            self.starter,
            subject,
            self.prepared.recorders.aside.as_ref(),
        )
    }

    /// The results of `format = "gpu"`, from the traces of a command that ran within this span of time.
    fn gpu_work(&self, tracing: &Tracing, ranges: &[Wildcard], span: Range<u64>) -> Measured {
        let options = trace::Options {
            ranges,
            window: self.prepared.service.as_ref().map(|_| span),
            keeps_events: false,
        };
        let traces = tracing.collect(&options);
        let results = traces.and_then(|traces| trace::results(&traces, ranges));
        results.map_err(|error| format!("its trace {error}"))
    }

    fn traced_run(
        &self,
        tracing: &Tracing,
        ranges: &[Wildcard],
        span: Range<u64>,
    ) -> Result<TracedRun, trace::Error> {
        let seconds = span.end.saturating_sub(span.start) as f64 * 1e-9;
        let processes = tracing.collect(&trace::Options {
            ranges,
            window: self.prepared.service.as_ref().map(|_| span),
            keeps_events: true,
        })?;
        Ok(TracedRun {
            kernels: tracing.launched_kernels(&processes),
            processes,
            seconds,
        })
    }

    fn count_run(&mut self, benchmark: &Benchmark, measured: &Measured) {
        let cost = self.cost.of(&benchmark.entry);
        cost.process_runs += 1;
        cost.case_runs += measured.as_ref().map_or(0, |it| it.readings.case_count());
    }

    /// Starts a server, runs each benchmark as its client, and stops it whatever happened.
    fn run_with_server(
        &mut self,
        service: &Service,
        steps: &ServiceSteps,
    ) -> Result<Vec<Measured>, Abort> {
        let (launcher, count) = (self.starter.launcher, self.batch.benchmarks.len());
        let log = log_name(self.batch.side, &service.name);
        let fail_all = |cause: &str, tail: &str| {
            let message = format!("its service {} {cause}\n{tail}", service.name);
            Ok(vec![Err(message.trim_end().to_owned()); count])
        };

        if let Some(tracing) = &self.prepared.tracing {
            tracing.clear()?;
        }
        let mut command = steps.start.command();
        command.env(SERVICE_MARK, &service.name);
        // Python would otherwise hold back the line that says that it is ready, and its last words.
        command.env("PYTHONUNBUFFERED", "1");
        let child = Child {
            command,
            gpus: self.starter.gpus,
            visible_devices: service.visible_devices,
            spooled: false,
            log: format!("{log}.service"),
            recorder: self.prepared.recorders.server.as_ref(),
        };
        let server = match Server::start(service, child, &steps.port, launcher)? {
            Ok(server) => server,
            Err(cause) => return fail_all(&cause, ""),
        };
        if let Some(stop) = &steps.stop {
            self.sides.insure(stop.clone(), launcher);
        }

        let served = self.serve(&server);

        server.expect_end();
        if let Some(stop) = &steps.stop {
            let subject = format!("the `stop` command of the service {}", service.name);
            match self.run_aside(stop, format!("{log}.stop"), &subject) {
                Ok(failure) => self.sides.warnings.extend(failure),
                // The launcher starts nothing once the check is cancelled or out of time.
                Err(_) => self.sides.run_in_a_hurry(stop),
            }
            self.sides.mark_as_restored(stop, launcher);
        }
        let tail = server.end()?;
        served?.or_else(|cause| fail_all(&cause, &tail))
    }

    /// Runs each benchmark against a server. Gives the reason if that never got ready, or died.
    fn serve(&mut self, server: &Server) -> Result<Result<Vec<Measured>, String>, Abort> {
        let start = Instant::now();
        let failure = server.wait_until_ready();
        let cost = self.cost.of(&self.batch.benchmarks[0].entry);
        cost.service_starts += 1;
        cost.service_start_seconds += start.elapsed().as_secs_f64();
        if let Some(cause) = failure? {
            return Ok(Err(cause));
        }
        let mut all = Vec::new();
        for (index, benchmark) in self.batch.benchmarks.iter().enumerate() {
            let measured = self.run_after_warmup(index, benchmark.warmup)?;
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
        let mut measured = kernel::measure(kernels, &self.prepared.contexts[0])?;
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

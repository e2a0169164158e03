//! A program that reports its own figures, or whose duration is the figure.

mod process_run;

use std::ops::Range;
use std::time::Duration;

use super::Way;
use crate::analysis::explain::Basis;
use crate::formats::{self, Results, trace};
use crate::measure::Measured;
use crate::measure::batch::BatchRun;
use crate::measure::prepared::Purpose;
use crate::measure::process::RunContext;
use crate::measure::tracing;
use crate::model::{Finding, Format, TracedRun};
use crate::plan::{Abort, Benchmark, CASES, Filling, Service, Traits, Workload};

const WALL: Format = Format("wall");
const REGEX: Format = Format("regex");

/// What a program that times itself may lose. Its start-up easily accounts for that much.
pub const HARMLESS_AT_START: Duration = Duration::from_millis(10);

/// The ranges with which perf-gate's own code in a process marks what it times.
const OWN_RANGES: &str = "perf-gate *";

/// What a command has reported.
pub type Printed = Result<Results, NoResults>;

/// Why a command has given no results.
pub enum NoResults {
    Failed(String),
    /// It has worked, so a way that finds the figures elsewhere can go on.
    Unreadable(String),
}

impl NoResults {
    pub fn into_message(self) -> String {
        let (Self::Failed(message) | Self::Unreadable(message)) = self;
        message
    }
}

pub struct Program;

impl Way for Program {
    fn formats(&self) -> &'static [&'static str] {
        &[WALL.0, REGEX.0]
    }

    fn claims(&self, _: &Benchmark) -> bool {
        true
    }

    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String> {
        let reader = &benchmark.workload.reader;
        check(&benchmark.workload)?;
        if !benchmark.workload.ranges.is_empty() {
            return Err("has `ranges`, which is for `format = \"gpu\"`".into());
        }
        let is_wall = reader.format == Some(WALL);
        let has_keys = reader.patterns.iter().any(|it| it.keys().next().is_some());
        let has_format = !is_wall && reader.patterns.is_empty();
        let picks_cases = benchmark
            .workload
            .command
            .as_ref()
            .is_some_and(|it| it.uses(CASES));
        Ok(Traits {
            cases: (!has_format && !has_keys).then(|| vec![String::new()]),
            // The memory of a few cases is not that of all.
            can_narrow: has_format && picks_cases && !benchmark.workload.memory,
            can_rename: has_format,
            reads_output: !is_wall,
            times_all_processes: is_wall,
            harmless_delay: if is_wall {
                Duration::ZERO
            } else {
                HARMLESS_AT_START
            },
            ..Traits::default()
        })
    }

    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        let (benchmark, context) = (run.batch.benchmarks[index], &run.prepared.contexts[index]);
        let (printed, _) = run_command(run, benchmark, context)?;
        Ok(printed.map_err(NoResults::into_message))
    }

    fn basis(&self, benchmark: &Benchmark, finding: &Finding) -> Option<Basis> {
        let is_wall = benchmark.workload.reader.format == Some(WALL);
        let basis = if is_wall {
            Basis::WholeProcess
        } else {
            Basis::Iteration
        };
        finding.unit.as_ref()?.is_timed().then_some(basis)
    }
}

/// Refuses options of reading that contradict each other.
pub fn check(workload: &Workload) -> Result<(), String> {
    let reader = &workload.reader;
    let by_regex = !reader.patterns.is_empty();
    let mistake = match reader.format {
        Some(REGEX) if !by_regex => "needs a [[benchmark.metric]] with a `regex`",
        Some(format) if format != REGEX && by_regex => {
            "has both a `format` and a `regex`; keep one"
        }
        Some(WALL) if reader.has_options() => "is timed by the clock, and so has nothing to read",
        _ if by_regex && !reader.declared.is_empty() => {
            "has a metric that is picked out of text, so each needs `regex` and `unit`"
        }
        _ if by_regex && reader.has_options() => {
            "is read by regexes, so each metric has its own settings"
        }
        _ if workload.outputs.is_some() || workload.tolerance.is_some() => {
            "has `outputs` or `tolerance`, which are for a kernel or for Python's timers"
        }
        _ => return Ok(()),
    };
    Err(mistake.into())
}

/// Runs a benchmark's command. Also gives the span in which it ran, if a server's trace goes on beyond that.
pub fn run_command(
    run: &mut BatchRun,
    benchmark: &Benchmark,
    context: &RunContext,
) -> Result<(Printed, Option<Range<u64>>), Abort> {
    let prepared = run.prepared;
    let Workload {
        command, reader, ..
    } = &benchmark.workload;
    let picking = command.as_ref().filter(|it| it.uses(CASES));
    let cases = match run.batch.cases.as_ref().zip(picking) {
        Some((cases, command)) => {
            match formats::pick_cases(cases, reader, &command.words_after_cases()) {
                Ok(arguments) => arguments,
                Err(cause) => return Ok((Err(NoResults::Failed(cause)), None)),
            }
        }
        None => benchmark.all_cases.clone(),
    };
    let filling = |name: &str| match name {
        CASES => Some(Filling::Arguments(&cases)),
        Service::PORT => prepared.service.as_ref().map(|it| Filling::Text(&it.port)),
        _ => None,
    };
    // A server's trace goes on from one client to the next.
    if let (Some(tracing), None) = (&prepared.tracing, &prepared.service) {
        tracing.clear()?;
    }
    let start = tracing::now();
    let printed = process_run::measure(benchmark, filling, context)?;
    let end = tracing::now();
    let window = prepared.service.as_ref().map(|_| start..end);
    if let Some(tracing) = &prepared.tracing
        && prepared.purpose != Purpose::Measure
        // A Python script's results need not be in its output.
        && !matches!(printed, Err(NoResults::Failed(_)))
    {
        let options = trace::Options {
            ranges: &[
                &benchmark.workload.ranges[..],
                &[OWN_RANGES.parse().expect("a valid glob")],
            ]
            .concat(),
            window: window.clone(),
            keeps_events: true,
        };
        run.traced = Some(tracing.collect(&options).map(|processes| TracedRun {
            kernels: tracing.launched_kernels(&processes),
            processes,
            seconds: end.saturating_sub(start) as f64 * 1e-9,
            calls: Default::default(),
        }));
    }
    Ok((printed, window))
}

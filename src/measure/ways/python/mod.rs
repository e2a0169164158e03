//! A Python program whose timers perf-gate takes the place of. Each call of one is a case.
//!
//! A hook, which Python loads through `PYTHONPATH`, does the measuring. This folder gives it its job,
//! and makes results of its replies.

mod forks;
mod names;
mod originals;
mod outputs;
mod process_run;
mod protocol;
mod results;

use std::sync::LazyLock;

use regex::Regex;

use super::command::Program;
use super::{Explainer, Way};
use crate::analysis::explain::Basis;
use crate::measure::Measured;
use crate::measure::batch::BatchRun;
use crate::model::{Explanation, Finding, Format, Method, OperationKind};
use crate::plan::{Abort, Benchmark, Command, Traits};

pub const FORMAT: Format = Format("python");

/// Whether a command looks as if it started Python.
pub fn starts_python(command: &Command) -> bool {
    static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(^|[\s/'";&(])(python[\d.]*|pytest|torchrun|asv|[\w.-]+\.py)($|[\s'";&)])"#)
            .expect("a valid regex")
    });
    PYTHON.is_match(&command.to_string())
}

/// Whether the config asks for this way. Otherwise it holds only for a program that turns out to need it.
fn is_asked_for(benchmark: &Benchmark) -> bool {
    let workload = &benchmark.workload;
    workload.reader.format == Some(FORMAT) || !workload.timers.is_empty()
}

/// The benchmark as a plain program, whose output is read if it calls no timer.
fn as_plain(benchmark: &Benchmark) -> Benchmark {
    let mut plain = benchmark.clone();
    let workload = &mut plain.workload;
    (workload.reader.format, workload.outputs, workload.tolerance) = (None, None, None);
    workload.timers.clear();
    plain
}

pub struct Python;

impl Way for Python {
    fn formats(&self) -> &'static [&'static str] {
        &[FORMAT.0]
    }

    fn claims(&self, benchmark: &Benchmark) -> bool {
        let (reader, command) = (
            &benchmark.workload.reader,
            benchmark.workload.command.as_ref(),
        );
        let says_how_to_read = reader.format.is_some()
            || !reader.patterns.is_empty()
            || benchmark.per_gpu
            || benchmark.workload.memory;
        is_asked_for(benchmark)
            || !says_how_to_read
                && command.is_some_and(|it| starts_python(it) && !it.names_output())
    }

    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String> {
        static TIMER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^\w+(\.\w+)*:\w+(\.\w+)*$").expect("a valid regex"));
        let (reader, timers) = (&benchmark.workload.reader, &benchmark.workload.timers);
        if reader.format.is_some_and(|it| it != FORMAT)
            || !reader.patterns.is_empty()
            || benchmark.per_gpu
            || benchmark.workload.memory
        {
            return Err("is measured at its Python timers, and so takes no other `format`, no `regex`, no `per_gpu` and no `memory`".into());
        }
        match timers.iter().find(|it| !TIMER.is_match(it)) {
            Some(timer) => Err(format!(
                "has the timer `{timer}`; write it as `module:function`, or as `__main__:function` for one in the script"
            )),
            None => Program.traits(&as_plain(benchmark)),
        }
    }

    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        let mut state = run.kept.take::<process_run::State>();
        let measured = state.run(run, index);
        run.kept.put(state);
        measured
    }

    fn basis(&self, benchmark: &Benchmark, finding: &Finding) -> Option<Basis> {
        match finding.method.as_deref() {
            Some(Method::GPU_WORK_OF_CALL) if finding.unit.as_ref()?.is_timed() => {
                Some(Basis::GpuTime)
            }
            Some(Method::GPU_WORK_OF_CALL) if finding.id.metric == "syncs" => {
                Some(Basis::Count(OperationKind::Sync))
            }
            Some(Method::CALL | Method::CALL_WITH_GPU_WORK) => Some(Basis::Call),
            _ => Program.basis(benchmark, finding),
        }
    }

    fn explain(
        &self,
        explainer: &mut Explainer,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        if !explainer
            .measurements
            .timed_by_call
            .contains(&sides[1].name)
        {
            return Program.explain(explainer, sides, findings);
        }
        // A call whose work on the GPU has grown takes longer for that reason.
        let is_on_gpu = |case: &str| {
            findings
                .iter()
                .any(|(it, basis)| it.id.benchmark == case && *basis == Basis::GpuTime)
        };
        let mut findings = findings.to_vec();
        findings.retain(|(it, basis)| *basis != Basis::Call || !is_on_gpu(&it.id.benchmark));
        explainer.by_traces(sides, &findings)
    }
}

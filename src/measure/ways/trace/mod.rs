//! `format = "gpu"`: a program whose figures come from a trace of its work on the GPU.

use super::{Way, command};
use crate::analysis::explain::Basis;
use crate::formats::trace;
use crate::measure::Measured;
use crate::measure::batch::BatchRun;
use crate::measure::prepared::Purpose;
use crate::model::{Finding, OperationKind};
use crate::plan::{Abort, Benchmark, Traits, Workload};

pub struct Traced;

impl Way for Traced {
    fn formats(&self) -> &'static [&'static str] {
        &["gpu"]
    }

    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String> {
        let Workload { reader, ranges, .. } = &benchmark.workload;
        command::check(&benchmark.workload)?;
        if reader.has_options() || benchmark.per_gpu {
            return Err(
                "is measured by its trace, and so takes no `per_gpu` and no option of reading"
                    .into(),
            );
        }
        Ok(Traits {
            cases: ranges.is_empty().then(|| vec![String::new()]),
            loads_tracer: true,
            times_all_processes: true,
            harmless_delay: command::HARMLESS_AT_START,
            ..Traits::default()
        })
    }

    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        let (printed, window) = command::run_command(
            run,
            run.batch.benchmarks[index],
            &run.prepared.contexts[index],
        )?;
        let measured = printed.map_err(command::NoResults::into_message);
        let tracing = run.prepared.tracing.as_ref();
        let Some(tracing) =
            tracing.filter(|_| measured.is_ok() && run.prepared.purpose == Purpose::Measure)
        else {
            return Ok(measured);
        };
        let ranges = &run.batch.benchmarks[index].workload.ranges;
        let traces = tracing.collect(&trace::Options {
            ranges,
            window,
            keeps_events: false,
        });
        let results = traces.and_then(|traces| trace::results(&traces, ranges));
        Ok(results
            .map_err(|error| format!("its trace {error}"))
            .map(|mut results| {
                // These are the peaks of memory, if it asks for them.
                results
                    .readings
                    .absorb(measured.unwrap_or_default().readings);
                results
            }))
    }

    fn basis(&self, _: &Benchmark, finding: &Finding) -> Option<Basis> {
        Some(match finding.id.metric.as_str() {
            "launches" => Basis::Count(OperationKind::Kernel),
            "copied_bytes" => Basis::Count(OperationKind::Copy),
            "syncs" => Basis::Count(OperationKind::Sync),
            "peak_host_memory" | "peak_gpu_memory" => return None,
            _ => Basis::GpuTime,
        })
    }
}

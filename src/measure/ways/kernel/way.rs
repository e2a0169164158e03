//! How kernels are measured and explained.

use std::time::Duration;

use crate::analysis::explain::{self, Basis, Slowdown};
use crate::measure::batch::BatchRun;
use crate::measure::executor::state::ProcessExecutor;
use crate::measure::prepared::Prepared;
use crate::measure::sides::Sides;
use crate::measure::ways::{Explainer, Way, explainer};
use crate::measure::{Measured, tracing};
use crate::model::{Explanation, Finding, Side, TracedRun};
use crate::plan::{Abort, Batch, Benchmark, Executor, KernelPair, Together, Traits};

use super::kernel_of;

pub struct OwnKernel;

impl Way for OwnKernel {
    fn claims(&self, benchmark: &Benchmark) -> bool {
        benchmark.workload.kernel.is_some()
    }

    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String> {
        let (kernel, reader) = (kernel_of(benchmark), &benchmark.workload.reader);
        if reader.format.is_some()
            || reader.has_options()
            || reader.patterns.len()
                + benchmark.workload.ranges.len()
                + benchmark.workload.timers.len()
                > 0
        {
            return Err(
                "is a kernel, which takes no `format`, `metric` or other option of reading".into(),
            );
        }
        Ok(Traits {
            cases: Some(kernel.launches.iter().map(|it| it.label.clone()).collect()),
            needs_gpu: true,
            shares_worker: true,
            // The GPU times a kernel, which its worker has compiled by then.
            harmless_delay: Duration::MAX,
            ..Traits::default()
        })
    }

    fn prepare(&self, batch: &Batch, _: &Sides, prepared: &mut Prepared) -> Result<(), Abort> {
        let context = &mut prepared.contexts[0];
        context.log = context
            .log
            .replacen(&batch.benchmarks[0].name, "kernels", 1);
        // The worker has no use for the tracer, and leaves the cubin that it compiled in this folder.
        if let Some(it) = &prepared.tracing {
            context
                .variables
                .insert(tracing::FOLDER.into(), it.folder().into());
        }
        Ok(())
    }

    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort> {
        Ok(self.run(run)?.swap_remove(index))
    }

    fn run(&self, run: &mut BatchRun) -> Result<Vec<Measured>, Abort> {
        let mut kernels = Vec::new();
        let mut failures = Vec::new();
        for (index, benchmark) in run.batch.benchmarks.iter().enumerate() {
            match kernel_of(benchmark).on(run.batch.gpus) {
                Ok(kernel) => kernels.push((kernel, benchmark.timeout)),
                Err(cause) => failures.push((index, cause)),
            }
        }
        let mut measured = super::measure(kernels, &run.prepared.contexts[0])?;
        for (index, cause) in failures {
            measured.insert(index, Err(cause));
        }
        run.cost.process_runs += 1;
        for (benchmark, measured) in run.batch.benchmarks.iter().zip(&measured) {
            run.count_run(benchmark, measured);
        }
        if let Some(tracing) = &run.prepared.tracing {
            run.traced = Some(Ok(TracedRun {
                kernels: Vec::from_iter(super::kept_kernel(&tracing.folder())),
                ..TracedRun::default()
            }));
        }
        Ok(measured)
    }

    fn run_together(
        &self,
        executor: &mut ProcessExecutor,
        pair: &KernelPair,
    ) -> Result<Vec<Together>, Abort> {
        executor.run_kernel_pair(pair)
    }

    fn explain(
        &self,
        explainer: &mut Explainer,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        Vec::from_iter(explain_launch(explainer, sides, findings[0].0))
    }
}

fn explain_launch(
    explainer: &mut Explainer,
    sides: [&Benchmark; 2],
    finding: &Finding,
) -> Option<Explanation> {
    if Slowdown::of(finding, Basis::GpuTime).is_none() {
        return Some(Explanation::new(
            finding.id.clone(),
            Vec::new(),
            Some(explainer::NO_SLOWDOWN.into()),
        ));
    }
    // Each side runs only the launch that regressed, and on one card, for the sake of its cubin.
    let only_that_launch = |benchmark: &Benchmark| {
        let kernel = benchmark.workload.kernel.as_ref()?;
        let prefix = benchmark.prefix(explainer.executor.gpus_for(benchmark).ok()?);
        let mut kernel = kernel
            .on(explainer.executor.gpus_for(benchmark).ok()?)
            .ok()?;
        kernel
            .launches
            .retain(|launch| launch.id_under(&prefix) == finding.id.benchmark);
        kernel.parts.clear();
        let (launch, entry) = (kernel.launches.first()?.clone(), kernel.entry.clone());
        let mut narrowed = benchmark.clone();
        (narrowed.workload.kernel, narrowed.gpus) = (Some(kernel), None);
        Some((narrowed, launch, entry))
    };
    let ((base, before, _), (head, after, entry)) =
        (only_that_launch(sides[0])?, only_that_launch(sides[1])?);
    let runs = explainer.trace_pair([&base, &head], &None, [Side::Head, Side::Base], true);
    let [of_base, of_head] = runs.unwrap_or_default().map(|mut run| run.kernels.pop());
    let compiled = of_base.as_ref().zip(of_head.as_ref()).unzip();
    let cause = explain::own_kernel(
        finding,
        &entry,
        [(&before, compiled.0), (&after, compiled.1)],
    );
    let note = compiled
        .0
        .is_none()
        .then(|| "it has no cubin on both sides, so its code was not compared".into());
    Some(Explanation::new(finding.id.clone(), vec![cause], note))
}

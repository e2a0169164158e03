//! The ways to measure a benchmark. Each is a folder with one implementation of [`Way`], and one line of [`WAYS`].

mod client;
mod command;
mod copies;
mod explainer;
pub mod kernel;
pub mod python;
mod trace;

use std::path::Path;

use super::Measured;
use super::batch::BatchRun;
use super::executor::state::ProcessExecutor;
use super::prepared::{Prepared, Purpose};
use super::sides::{Recorders, Sides, Starter};
use crate::analysis::explain::Basis;
use crate::model::{Explain, Explanation, Finding, Format};
use crate::plan::Executor;
use crate::plan::{Abort, Batch, Benchmark, KernelPair, Together, Traits};
pub use explainer::Explainer;

/// The first that claims a benchmark measures it.
const WAYS: &[&dyn Way] = &[
    &client::Client,
    &kernel::OwnKernel,
    &python::Python,
    &trace::Traced,
    &command::Program,
];

/// The way in which a benchmark is measured.
pub fn of(benchmark: &Benchmark) -> &'static dyn Way {
    first_to_claim(WAYS, benchmark)
}

fn first_to_claim(ways: &[&'static dyn Way], benchmark: &Benchmark) -> &'static dyn Way {
    let found = ways.iter().find(|way| way.claims(benchmark));
    *found.expect("the last way claims every benchmark")
}

/// The values of `format` that name a way, and no kind of file.
pub fn formats() -> impl Iterator<Item = &'static str> + Clone {
    WAYS.iter().flat_map(|way| way.formats()).copied()
}

/// The way or the kind of file that has this name, in any letter case.
pub fn format_named(name: &str) -> Option<Format> {
    let of_way = formats()
        .find(|it| it.eq_ignore_ascii_case(name))
        .map(Format);
    of_way.or(crate::formats::named(name).map(|it| it.format()))
}

/// Gets a batch ready to run. `cache` is the folder in which compiled kernels are kept.
pub(super) fn prepare<'r, 'a: 'r>(
    batch: &Batch,
    purpose: Purpose,
    sides: &Sides<'a>,
    starter: Starter<'r>,
    recorders: &'r Recorders,
    cache: &'r Path,
) -> Result<Prepared<'r>, Abort> {
    let mut prepared = Prepared::new(batch, purpose, sides, starter, recorders, cache)?;
    of(batch.benchmarks[0]).prepare(batch, sides, &mut prepared)?;
    Ok(prepared)
}

/// A way to measure. What it does not define is done as for a plain program.
pub trait Way {
    /// The values of `format` that it adds.
    fn formats(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it measures a benchmark.
    fn claims(&self, benchmark: &Benchmark) -> bool {
        let format = benchmark.workload.reader.format;
        format.is_some_and(|it| self.formats().contains(&it.0))
    }

    /// What the rest of perf-gate must know of a benchmark, or what is wrong with its config.
    /// That text follows the benchmark's name.
    fn traits(&self, benchmark: &Benchmark) -> Result<Traits, String>;

    /// Adds what it needs to the variables and the commands of a batch.
    fn prepare(&self, batch: &Batch, sides: &Sides, prepared: &mut Prepared) -> Result<(), Abort> {
        // A run for an explanation gives no figure, and eager loading would hand the tracer every
        // cubin of every library: for PyTorch, 1.2 GB in place of 24 MB.
        if prepared.purpose != Purpose::Measure {
            prepared.load_lazily(batch, sides);
        }
        prepared.inject_tracer();
        Ok(())
    }

    /// One process run of the nth benchmark of a batch.
    fn run_one(&self, run: &mut BatchRun, index: usize) -> Result<Measured, Abort>;

    /// Runs a batch, and gives a result for each of its benchmarks.
    fn run(&self, run: &mut BatchRun) -> Result<Vec<Measured>, Abort> {
        let warmup = if run.is_warm {
            0
        } else {
            run.batch.benchmarks[0].warmup
        };
        run.is_warm = true;
        Ok(vec![self.run_after_warmup(run, 0, warmup)?])
    }

    /// Runs the nth benchmark `warmup` times and once more, and gives the last result or the first failure.
    fn run_after_warmup(
        &self,
        run: &mut BatchRun,
        index: usize,
        warmup: u32,
    ) -> Result<Measured, Abort> {
        let mut left = warmup;
        loop {
            let measured = self.run_one(run, index)?;
            run.cost.process_runs += 1;
            run.count_run(run.batch.benchmarks[index], &measured);
            if left == 0 || measured.is_err() {
                return Ok(measured);
            }
            left -= 1;
        }
    }

    /// Runs both sides in one process, and says what became of each benchmark.
    fn run_together(
        &self,
        _: &mut ProcessExecutor,
        pair: &KernelPair,
    ) -> Result<Vec<Together>, Abort> {
        Ok(vec![Together::Impossible; pair.head.benchmarks.len()])
    }

    /// What a metric measures, unless it is one that a trace says nothing of, such as a size.
    fn basis(&self, _: &Benchmark, finding: &Finding) -> Option<Basis> {
        finding
            .unit
            .as_ref()?
            .is_timed()
            .then_some(Basis::Iteration)
    }

    /// Explains some findings of a benchmark, which is given as the base has it and as the head does.
    fn explain(
        &self,
        explainer: &mut Explainer,
        sides: [&Benchmark; 2],
        findings: &[(&Finding, Basis)],
    ) -> Vec<Explanation> {
        let has_gpu = explainer
            .executor
            .gpus_for(sides[1])
            .is_ok_and(|gpus| gpus > 0);
        if has_gpu || explainer.when == Explain::Always {
            explainer.by_traces(sides, findings)
        } else {
            Vec::new()
        }
    }
}

//! The extra runs that explain a slowdown. They come after the verdict, so no GPU is watched for them.

use std::time::Instant;

use super::state::ProcessExecutor;
use crate::formats::trace;
use crate::measure::batch::BatchRun;
use crate::measure::prepared::Purpose;
use crate::measure::sides::Starter;
use crate::measure::tracing::Tracing;
use crate::measure::ways;
use crate::model::TracedRun;
use crate::plan::{Abort, Batch};

/// Why a side has no trace.
#[derive(Debug, thiserror::Error)]
pub enum Untraced {
    /// The run failed, with this message.
    #[error("its traced run failed: {}", .0.lines().next().unwrap_or_default())]
    Failed(String),
    #[error("its trace {0}")]
    Trace(#[from] trace::Error),
    #[error("its traced run was not finished: {0}")]
    Abort(#[from] Abort),
}

impl ProcessExecutor<'_> {
    /// Runs a batch of one benchmark, traced. One of perf-gate's own kernels gives only its cubin.
    pub fn trace(&mut self, batch: &Batch, keeps_cubins: bool) -> Result<TracedRun, Untraced> {
        let (entry, start) = (&batch.benchmarks[0].entry, Instant::now());
        let runs_before = self.cost.of(entry).process_runs;
        let result = self.run_traced(batch, Purpose::Explain { keeps_cubins });
        let cost = self.cost.of(entry);
        cost.seconds += start.elapsed().as_secs_f64();
        cost.traced_runs += cost.process_runs - runs_before;
        result
    }

    fn run_traced(&mut self, batch: &Batch, purpose: Purpose) -> Result<TracedRun, Untraced> {
        let benchmark = batch.benchmarks[0];
        if Tracing::has_rival() && !benchmark.traits.shares_worker {
            return Err(trace::Error::Rival.into());
        }
        let starter = Starter {
            launcher: &self.launcher,
            gpus: &self.uuids[..batch.gpus],
        };
        if let Some(failure) = self.sides.activate(batch.side, benchmark, starter)? {
            return Err(Untraced::Failed(failure));
        }
        let recorders = self
            .sides
            .recorders(batch.side, benchmark, false)
            .map_err(Abort::from)?;
        let prepared = ways::prepare(
            batch,
            purpose,
            &self.sides,
            starter,
            &recorders,
            self.setup.cache,
        )?;
        let mut run = BatchRun {
            batch,
            prepared: &prepared,
            starter,
            sides: &mut self.sides,
            kept: &mut self.kept,
            cost: &mut self.cost,
            is_warm: true,
            traced: None,
        };
        ways::of(benchmark)
            .run(&mut run)?
            .remove(0)
            .map_err(Untraced::Failed)?;
        Ok(run.traced.unwrap_or(Err(trace::Error::NoCuda))?)
    }
}

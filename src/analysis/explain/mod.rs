//! Why a metric got worse, by the traces of the two sides.

mod causes;
mod loops;
mod matching;
mod occupancy;
pub mod python;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::model::{
    CauseKind, CompiledKernel, Finding, LaunchShape, Operation, OperationKind, SlowdownCause,
    TracedRun, symbol,
};
use crate::plan::Launch;
use causes::Candidate;
use loops::Iteration;

/// A cause is named if it has this share, and if each pair of traces gives it at least this part of what the other does.
const LEAST_SHARE: f64 = 0.05;
const LEAST_AGREEMENT: f64 = 0.4;
const MOST_CAUSES: usize = 8;
/// A change that passed is explained only if it is this large, and its interval lies above zero.
const LEAST_CHANGE: f64 = 0.01;

/// What a metric measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Basis {
    /// An iteration of a harness's loop, or something in proportion to that.
    Iteration,
    /// A whole command, with its set-up.
    WholeProcess,
    /// The GPU's own time, in a range or in a whole command.
    GpuTime,
    /// One call of a Python callable, until its work is done.
    Call,
    /// The launches, copied bytes or waits in a trace.
    Count(OperationKind),
}

/// A metric's change for the worse, as untraced runs measured it.
#[derive(Debug, Clone, Copy)]
pub struct Slowdown<'a> {
    /// What the metric measures.
    pub basis: Basis,
    /// The NVTX range that it is the work of, if it is one's.
    pub range: Option<&'a str>,
    /// Its value on the base, if it is a time.
    pub base_seconds: Option<f64>,
    /// How many times as long the head takes.
    pub ratio: f64,
}

impl Slowdown<'_> {
    /// A finding's change, unless noise could be all there is to it.
    pub fn of(finding: &Finding, basis: Basis) -> Option<Self> {
        let sign = finding.better?.sign();
        let ratio = (1.0 + finding.change?).powf(sign);
        let is_beyond_noise = finding
            .interval
            .is_some_and(|(low, high)| sign * low > 0.0 && sign * high > 0.0);
        let is_real = finding.is_slowdown() || is_beyond_noise && ratio >= 1.0 + LEAST_CHANGE;
        let base_seconds = finding
            .baseline
            .filter(|_| finding.unit.as_ref().is_some_and(|unit| unit.is_time()));
        is_real.then_some(Self {
            basis,
            range: None,
            base_seconds,
            ratio,
        })
    }

    /// The slowdown in seconds for each of these iterations.
    ///
    /// That is the metric's own if it times one of them, or just the part that has changed. Otherwise the
    /// traced period is the best scale that there is.
    fn seconds(&self, base: &Iteration, candidates: &[Candidate]) -> f64 {
        let growth = self.ratio - 1.0;
        let on_gpu: f64 = candidates.iter().map(|it| it.seconds).sum();
        let times_it = |seconds: &f64| {
            let is_the_changed_part = (0.5..2.0).contains(&(on_gpu / (seconds * growth)));
            *seconds <= 1.5 * base.period && (*seconds >= 0.3 * base.period || is_the_changed_part)
        };
        growth * self.base_seconds.filter(times_it).unwrap_or(base.period)
    }
}

/// The causes that stand out in every pair of traces, each of the base and of the head, by their shares.
pub fn causes(slowdown: &Slowdown, pairs: &[[TracedRun; 2]]) -> Vec<SlowdownCause> {
    let Some([first_base, first_head]) = pairs.first() else {
        return Vec::new();
    };
    let compiled = [&first_base.kernels[..], &first_head.kernels];
    let mut by_pair = pairs.iter().map(|[base, head]| {
        let calls = slowdown
            .range
            .and_then(|it| base.calls.get(it).zip(head.calls.get(it)));
        let (base, head) = matching::matched(slowdown, base, head);
        let candidates = causes::candidates(&base, &head, compiled);
        if let Basis::Count(kind) = slowdown.basis {
            return by_count(kind, candidates, &base, &head);
        }
        let total = slowdown.seconds(&base, &candidates);
        let in_functions = calls.map_or(0.0, |(before, after)| {
            after.functions.values().sum::<f64>() - before.functions.values().sum::<f64>()
        });
        let causes = causes::shared_out(candidates, total, in_functions, &base, &head);
        match calls {
            Some((before, after)) => python::in_its_terms(causes, before, after),
            None => causes,
        }
    });

    let mut agreed = by_pair.next().unwrap_or_default();
    for others in by_pair {
        agreed.retain_mut(|cause| {
            let same = others
                .iter()
                .find(|it| (it.kind, &it.name) == (cause.kind, &cause.name));
            let (ours, theirs) = (cause.share, same.map_or(0.0, |it| it.share));
            cause.share = ours.midpoint(theirs);
            ours.min(theirs) >= LEAST_AGREEMENT * ours.max(theirs)
        });
    }
    agreed.retain(|cause| cause.share >= LEAST_SHARE);
    agreed.sort_by(|a, b| b.share.total_cmp(&a.share));
    agreed.truncate(MOST_CAUSES);
    agreed
}

/// Whether whole runs are compared in place of iterations.
pub fn compares_whole_runs(slowdown: &Slowdown, [base, head]: &[TracedRun; 2]) -> bool {
    slowdown.range.is_none() && matching::matched(slowdown, base, head).0.repeats == 1
}

/// Shares the growth of a count among the operations that it counts.
fn by_count(
    kind: OperationKind,
    candidates: Vec<Candidate>,
    base: &Iteration,
    head: &Iteration,
) -> Vec<SlowdownCause> {
    let mut causes: Vec<_> = candidates.into_iter().map(|it| it.cause).collect();
    match kind {
        OperationKind::Kernel => {
            causes.retain(|it| matches!(it.kind, CauseKind::Launches | CauseKind::NewKernel))
        }
        OperationKind::Copy => {
            causes.retain(|it| it.kind == CauseKind::Copy && it.name != "memset")
        }
        _ => {
            causes = Vec::from_iter(
                causes::more_calls(CauseKind::Sync, kind, base, head).map(|(cause, _)| cause),
            )
        }
    }
    let growth = |it: &SlowdownCause| {
        it.bytes
            .or(it.counts)
            .map_or(0.0, |[before, after]| (after - before).max(0.0))
    };
    let total: f64 = causes.iter().map(growth).sum();
    for cause in causes.iter_mut().filter(|_| total > 0.0) {
        cause.share = growth(cause) / total;
    }
    causes
}

/// The cause of a slowdown of one of perf-gate's own kernels, which can only be that kernel.
///
/// Each side has its launch, and its compiled kernel if that came from a cubin.
pub fn own_kernel(
    finding: &Finding,
    entry: &str,
    sides: [(&Launch, Option<&CompiledKernel>); 2],
) -> SlowdownCause {
    let name: Arc<str> = entry.into();
    let compiled = sides.map(|(_, kernel)| {
        Vec::from_iter(kernel.map(|it| CompiledKernel {
            symbol: name.clone(),
            ..it.clone()
        }))
    });
    let [before, after] = sides.map(|(launch, kernel)| Operation {
        kind: OperationKind::Kernel,
        name: name.clone(),
        shape: LaunchShape {
            registers: kernel.map_or(0, |it| it.registers),
            shared: kernel.map_or(0, |it| it.shared) + u64::from(launch.shared_bytes),
            grid: launch.grid,
            block: launch.block,
        },
        bytes: 0,
        is_pageable: false,
    });
    let shown = sides[1]
        .1
        .map_or(entry.into(), |it| symbol::demangled(&it.symbol));
    let (base, head) = (
        finding.baseline.unwrap_or_default(),
        finding.value.unwrap_or_default(),
    );
    SlowdownCause {
        share: 1.0,
        changes: occupancy::changes_of(&before, &after, [&compiled[0], &compiled[1]]),
        ..SlowdownCause::new(CauseKind::Kernel, shown, base, head)
    }
}

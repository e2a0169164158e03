//! Chooses the iteration of each side that a metric measures, and makes the two stand for the same work.
//!
//! A trace can hold the loops of several cases, and loops within loops. The untraced figures tell
//! them apart: the right pair takes about as long as the metric, and slows down about as much.

use super::loops::{self, Iteration, LEAST_COVERAGE};
use super::{Basis, Slowdown};
use crate::model::{OperationKind, TracedRun};

/// Tracing made host-bound steps up to 58% longer on an H100, so a period may exceed its metric by this much.
const TRACED_OVER_UNTRACED: (f64, f64) = (0.9, 1.7);
/// A metric may be for each token or each batch, so a bad fit to it counts no more than this.
const WORST_FIT: f64 = 1.0;
/// The costs below are on the scale of the logarithm of a ratio of times.
const COST_OF_SCALING: f64 = 0.15;
const COST_OF_NO_WAIT: f64 = 0.2;
const COST_OF_NOTHING_SHARED: f64 = 0.5;
const WEIGHT_OF_COVERAGE: f64 = 0.15;

/// The base's iteration, and as much of the head's as does the same work.
pub fn matched(slowdown: &Slowdown, base: &TracedRun, head: &TracedRun) -> (Iteration, Iteration) {
    let [mut of_base, mut of_head] = [base, head].map(|run| candidates(slowdown, run));
    // A call's period is known from the runs that were not traced.
    if let (Basis::Call, Some(seconds)) = (slowdown.basis, slowdown.base_seconds) {
        (of_base[0].period, of_head[0].period) = (seconds, seconds * slowdown.ratio);
    }
    if slowdown.basis != Basis::Iteration {
        return (of_base.remove(0), of_head.remove(0));
    }
    let mut best = (f64::INFINITY, &of_base[0], &of_head[0], 1.0);
    for base in &of_base {
        for head in &of_head {
            let of_pair = cost_alone(base, slowdown.base_seconds)
                + cost_of_coverage(head)
                + COST_OF_NOTHING_SHARED * dissimilarity(base, head);
            for factor in factors(slowdown, base, head) {
                let cost = of_pair
                    + (factor * head.period / base.period / slowdown.ratio)
                        .ln()
                        .abs()
                    + if factor == 1.0 { 0.0 } else { COST_OF_SCALING };
                if cost < best.0 {
                    best = (cost, base, head, factor);
                }
            }
        }
    }
    (best.1.clone(), best.2.times(best.3))
}

/// What a metric could be measuring in one run. There is always something.
fn candidates(slowdown: &Slowdown, run: &TracedRun) -> Vec<Iteration> {
    let mut whole = match slowdown.range {
        Some(name) => Iteration::of_range(run, name),
        None => Iteration::whole(run),
    };
    if slowdown.basis == Basis::GpuTime {
        whole.profile.0.retain(|_, it| {
            it.example.operation.is_on_gpu() && !it.example.operation.crosses_the_bus()
        });
        whole.busy = whole.profile.0.values().map(|usage| usage.seconds).sum();
        whole.period = whole.busy;
        whole.is_timed_on_gpu = true;
    }
    if slowdown.basis != Basis::Iteration {
        return vec![whole];
    }
    let mut all: Vec<_> = run.processes.iter().flat_map(loops::find).collect();
    if all.iter().any(|it| it.is_timed_on_gpu) {
        // Such a harness has other loops too, for its warm-up or its batch measurement.
        all.retain(|it| it.is_timed_on_gpu);
    } else if all.iter().map(|it| it.coverage).sum::<f64>() < LEAST_COVERAGE {
        all = vec![whole];
    }
    all
}

fn cost_of_coverage(iteration: &Iteration) -> f64 {
    let has_wait = iteration.profile.of(OperationKind::Sync).next().is_some();
    // What a host's clock times must end with a wait, so a loop without one is likely to be an inner one.
    let of_wait = if has_wait || iteration.is_timed_on_gpu {
        0.0
    } else {
        COST_OF_NO_WAIT
    };
    of_wait - WEIGHT_OF_COVERAGE * iteration.coverage.ln()
}

fn cost_alone(iteration: &Iteration, metric_seconds: Option<f64>) -> f64 {
    let of_fit = metric_seconds.map_or(0.0, |seconds| {
        let ratio = iteration.period / seconds;
        let (least, most) = TRACED_OVER_UNTRACED;
        let allowed = if iteration.is_timed_on_gpu {
            1.0
        } else {
            ratio.clamp(least, most)
        };
        (ratio / allowed).ln().abs().min(WORST_FIT)
    });
    of_fit + cost_of_coverage(iteration)
}

/// The share of the base's operations that the head's iteration lacks.
fn dissimilarity(base: &Iteration, head: &Iteration) -> f64 {
    let lacking = base
        .profile
        .0
        .keys()
        .filter(|key| !head.profile.0.contains_key(key));
    lacking.count() as f64 / base.profile.0.len().max(1) as f64
}

/// How many of the head's iterations could do the work of one of the base's.
fn factors(slowdown: &Slowdown, base: &Iteration, head: &Iteration) -> Vec<f64> {
    let mut factors = vec![1.0];
    if base.is_timed_on_gpu {
        return factors;
    }
    // A change can split a loop, as by a wait after each launch. The kernels then show by how much.
    for (key, usage) in base
        .profile
        .0
        .iter()
        .filter(|(key, _)| key.0 == OperationKind::Kernel)
    {
        factors.extend(head.profile.0.get(key).map(|it| usage.count / it.count));
    }
    // If the metric spans many iterations that are no slower, there are more of them.
    let is_as_fast = (head.period / base.period).ln().abs() < slowdown.ratio.ln() / 4.0;
    if is_as_fast
        && slowdown
            .base_seconds
            .is_none_or(|seconds| seconds > 2.0 * base.period)
    {
        factors.push(head.repeats as f64 / base.repeats as f64);
    }
    factors.sort_by(f64::total_cmp);
    factors.dedup();
    factors
}

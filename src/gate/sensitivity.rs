//! What a check will be able to catch with a baseline, and at what cost.

use super::Policy;
use super::noise::{CardIdentity, against_baseline};
use crate::model::{Baseline, Better, Budget, Measurements, MetricId, Sensitivity};
use crate::stats::{Sample, SequentialTest};

/// "Can catch" means that it is missed no more often than this.
const MISSES: f64 = 0.05;

/// The reach of a check of `metrics` metrics against `entry`, which `run` has just made.
pub fn sensitivity(
    policy: &Policy,
    run: &Measurements,
    metrics: usize,
    id: &MetricId,
    entry: &Baseline,
) -> Option<Sensitivity> {
    entry.noise?;
    let owner = policy.plan.owner(id);
    let max_runs = owner
        .map_or(Budget::default(), |benchmark| benchmark.budget)
        .max_runs;
    let rule = SequentialTest::new(metrics, max_runs);
    let smallest = |whose, runs| {
        let error = against_baseline(
            &Sample {
                count: 1,
                centre: 0.0,
                spread: None,
            },
            entry,
            whose,
        )
        .error?;
        let estimate = error.with_runs(runs).around(0.0);
        let distance = estimate.margin(rule.last_doubt()) + estimate.margin(MISSES);
        let sign = entry
            .better
            .or(entry.unit.better())
            .map_or(1.0, Better::sign);
        Some((sign * distance).exp_m1().abs())
    };
    let here = run
        .conditions
        .card
        .as_ref()
        .map_or(CardIdentity::Unknown, CardIdentity::Card);
    let (most, threshold) = (
        max_runs as usize,
        policy.threshold(id, Some(entry)).fraction(),
    );
    let slowdown = smallest(here, most)?;
    // No check goes on once it can tell a slowdown of the threshold's size.
    let enough = |runs: &usize| smallest(here, *runs).is_some_and(|found| found <= threshold);
    let runs = (rule.runs_to_convict()..most).find(enough).unwrap_or(most);
    Some(Sensitivity {
        slowdown: smallest(here, runs).unwrap_or(slowdown),
        elsewhere: smallest(CardIdentity::Unseen, most).filter(|_| !entry.cards.is_empty()),
        threshold,
        runs,
        time: owner
            .and_then(|benchmark| run.pace.get(&benchmark.name))
            .map(|pace| *pace * runs as u32),
    })
}

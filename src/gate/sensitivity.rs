//! The smallest slowdown that a check will catch with a baseline, and the runs that this takes.

use super::Policy;
use super::Sensitivity;
use super::constants::PLAUSIBLE;
use super::decision::{Look, Test};
use super::noise::{CardIdentity, Noise};
use crate::model::{Baseline, Better, Measurements, MetricId, Reference};
use crate::plan::Budget;

/// The sensitivity of a check of `metrics` metrics to a baseline that `measurements` have just made.
pub fn sensitivity(
    policy: &Policy,
    measurements: &Measurements,
    metrics: usize,
    id: &MetricId,
    baseline: &Baseline,
) -> Option<Sensitivity> {
    baseline.noise?;
    let benchmark = policy.plan.owner(id);
    let max_runs = benchmark.map_or(Budget::default(), |it| it.budget).max_runs as usize;
    let test = Test {
        max_runs,
        ..policy.test(id, metrics, Default::default())
    };
    let smallest_slowdown = |card, runs| {
        let noise = Noise::against(baseline, card, None, 1).with_runs(runs);
        // A slowdown counts as caught if it is missed in one check of twenty.
        let distance = noise.margin(test.level_at(Look::Last))? + noise.margin(PLAUSIBLE)?;
        let sign = baseline
            .better
            .or(baseline.unit.better())
            .map_or(1.0, Better::sign);
        Some((sign * distance).exp_m1().abs())
    };
    let this_card = measurements
        .conditions
        .card
        .as_ref()
        .map_or(CardIdentity::Unknown, CardIdentity::Card);
    let threshold = policy
        .threshold(id, Some(baseline), baseline.method.as_deref())
        .fraction();
    // A check stops as soon as it can tell a slowdown of the threshold's size.
    let is_enough =
        |runs: &usize| smallest_slowdown(this_card, *runs).is_some_and(|found| found <= threshold);
    let runs = (test.runs_beyond_modes(Reference::Baseline)..max_runs)
        .find(is_enough)
        .unwrap_or(max_runs);
    let elsewhere = if baseline.cards.is_empty() {
        None
    } else {
        smallest_slowdown(CardIdentity::Unseen, max_runs)
    };
    let run_time = benchmark.and_then(|it| measurements.pace.get(&it.name));
    Some(Sensitivity {
        slowdown: smallest_slowdown(this_card, runs)?,
        elsewhere,
        threshold,
        runs,
        time: run_time.map(|time| *time * runs as u32),
    })
}

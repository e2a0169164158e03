//! Passes the unchanged cases of a large suite after two pairs, or after one if their noise is on record.
//!
//! A metric on its own needs three pairs. Among many cases from one process, the others show how
//! noisy this runner is, so a case that is as quiet as they are and has not moved needs no more.
//! Every other case goes on to narrowed runs, and is judged like any metric.

use std::collections::{BTreeMap, BTreeSet};

use super::comparison::Comparison;
use super::reference::Compared;
use crate::model::{Plan, Reference};

/// Fewer timed metrics than this say too little of their suite's noise.
const FEWEST_METRICS: usize = 10;
/// A case has not moved if its change is within this many standard errors, or is this share of its threshold.
const UNMOVED_ERRORS: f64 = 3.5;
const UNMOVED_SHARE: f64 = 0.25;
/// Its threshold must lie this many standard errors beyond its change.
const ERRORS_TO_THRESHOLD: f64 = 3.0;

/// Marks the metrics that need no third pair.
pub fn screen(metrics: &mut [Compared], plan: &Plan) {
    let mut suites: BTreeMap<&str, Vec<&mut Comparison>> = BTreeMap::new();
    for benchmark in plan.benchmarks.iter().filter(|it| it.can_narrow()) {
        suites.insert(&benchmark.name, Vec::new());
    }
    if suites.is_empty() {
        return;
    }
    for metric in metrics {
        if let Ok(comparison) = &mut metric.comparison
            && comparison.is_timed
            && comparison.against == Reference::Base
            // A case that two whole pairs have put in doubt is not given a second such chance.
            && metric.whole.is_none_or(|whole| whole.figures.len() < 2)
            && !metric.is_disputed
            && let Some(name) = metric.id.owners().find(|name| suites.contains_key(name))
            && let Some(suite) = suites.get_mut(name)
        {
            suite.push(comparison);
        }
    }
    for suite in suites.into_values().filter(|it| it.len() >= FEWEST_METRICS) {
        // The upper quartile also covers a suite in which some of the cases have two modes.
        let mut variances: Vec<f64> = suite.iter().map(|it| seen_variance(it)).collect();
        variances.sort_unstable_by(f64::total_cmp);
        let of_suite = variances[variances.len() * 3 / 4];
        for comparison in suite {
            comparison.is_screened = is_unmoved(comparison, of_suite);
        }
    }
}

/// Marks the metrics of benchmarks whose sides run the same bytes. Those within their threshold need no second pair.
pub fn pass_unchanged(metrics: &mut [Compared], unchanged: &BTreeSet<String>) {
    for metric in metrics {
        if let Ok(comparison) = &mut metric.comparison
            && comparison.against == Reference::Base
            && metric.id.owners().any(|name| unchanged.contains(name))
        {
            comparison.is_unchanged = true;
            comparison.is_screened |=
                comparison.evidence.observed.abs() <= comparison.evidence.limit;
        }
    }
}

/// The variance of one run, by a metric's own pairs. With a single pair, all its change counts as noise.
fn seen_variance(comparison: &Comparison) -> f64 {
    match comparison.uncertainty {
        Some(uncertainty) => uncertainty.noise.variance,
        None => comparison.evidence.observed.powi(2) / 2.0,
    }
}

fn is_unmoved(comparison: &Comparison, of_suite: f64) -> bool {
    let own = match (comparison.runs, comparison.earlier_noise) {
        (1, Some(on_record)) => on_record.variance,
        (2, on_record) => seen_variance(comparison).max(on_record.map_or(0.0, |it| it.variance)),
        _ => return false,
    };
    let error = (2.0 * own.max(of_suite) / comparison.runs as f64).sqrt();
    let (change, limit) = (comparison.evidence.observed, comparison.evidence.limit);
    change.abs() <= (UNMOVED_ERRORS * error).max(UNMOVED_SHARE * limit)
        && change + ERRORS_TO_THRESHOLD * error <= limit
}

//! Verdicts of benchmarks that are too slow for more than a few pairs of runs.

use std::collections::HashMap;

use super::scripted::{Scripted, baseline_of_a, config, noisy};
use crate::gate::Policy;
use crate::model::Outcome::{Pass, Regression, Unfit};
use crate::model::{Baseline, Baselines, MetricId, Percent, Report, Side, Unit};
use crate::plan::{OnUnclear, Selection};
use crate::stats::Variance;

/// Times of 100 s with this much noise, except for the head of the benchmark `a`.
fn slowed_to(head: f64, noise: f64) -> impl Fn(&str, Side, usize) -> Option<f64> {
    move |name, side, run| {
        let is_changed = name == "a" && side == Side::Head;
        let time = if is_changed { head } else { 100.0 };
        noisy(time, noise, side, run + usize::from(name.as_bytes()[0]))
    }
}

fn check(names: &str, pairs: u32, head: f64, noise: f64) -> Report {
    Scripted::new(&slowed_to(head, noise)).check(&config(names, pairs), &Baselines::default())
}

#[test]
fn a_large_slowdown_never_passes_and_is_blamed_only_with_evidence() {
    for (names, pairs, head, noise, outcome) in [
        ("a", 1, 100.0, 3.0, Pass),
        ("ab", 1, 107.0, 1.0, Pass),
        ("ab", 1, 200.0, 1.0, Unfit),
        ("abcdefghij", 1, 112.0, 0.1, Unfit),
        ("abcdefgh", 1, 100.0, 4.0, Pass),
        ("abcdefgh", 2, 100.0, 4.0, Pass),
        ("ab", 2, 130.0, 8.0, Unfit),
        ("abcdefgh", 2, 125.0, 1.0, Unfit),
        ("abcdefgh", 3, 100.0, 4.0, Pass),
        ("abcdefgh", 3, 108.0, 0.5, Unfit),
        ("abcdefgh", 4, 120.0, 1.0, Regression),
    ] {
        let report = check(names, pairs, head, noise);
        let case = format!("{pairs} pairs of {names}, at {head} s with {noise}% of noise");
        assert_eq!(report.outcome, outcome, "{case}");
        assert_eq!(report.results[0].blocks, outcome == Unfit, "{case}");
    }
}

#[test]
fn two_pairs_in_different_modes_are_not_blamed() {
    assert_ne!(check("a", 2, 110.0, 0.01).outcome, Regression);
}

#[test]
fn twice_the_time_is_settled_in_five_pairs() {
    let report = check("a", 24, 200.0, 1.0);
    assert_eq!((report.outcome, report.results[0].runs), (Regression, 5));
}

#[test]
fn noise_on_record_never_outweighs_what_the_pairs_show() {
    let baselines = baseline_of_a(Baseline {
        noise: Some(Percent::from_fraction(0.3)),
        runs: Some(20),
        ..Baseline::new(100.0, Unit::seconds())
    });
    for (pairs, head, outcome) in [(1, 130.0, Unfit), (5, 130.0, Regression), (3, 100.0, Pass)] {
        let report = Scripted::new(&slowed_to(head, 0.5)).check(&config("ab", pairs), &baselines);
        assert_eq!(report.outcome, outcome, "{pairs} pairs at {head} s");
    }
}

#[test]
fn the_noise_in_the_history_informs_a_single_pair() {
    let (config, selection) = (config("ab", 1), Selection::default());
    for (sd, head, outcome) in [
        (0.005, 110.0, Unfit),
        (0.05, 110.0, Pass),
        (0.5, 122.0, Unfit),
    ] {
        let noise = Variance {
            variance: sd * sd,
            df: 20.0,
        };
        let recorded = HashMap::from([(MetricId::new("a", "time"), noise)]);
        let policy = Policy {
            recorded_noise: Some(&recorded),
            ..Policy::new(&config, &selection)
        };
        let report = Scripted::new(&slowed_to(head, 0.1)).check_by(policy, &Baselines::default());
        assert_eq!(report.outcome, outcome, "{head} s with an SD of {sd}");
    }
}

#[test]
fn min_runs_outranks_the_time_budget() {
    let mut config = config("a", 24);
    let budget = &mut config.benchmarks[0].budget;
    budget.max_time = std::time::Duration::from_secs(1);
    budget.min_runs = 4;
    let report = Scripted::new(&slowed_to(100.0, 1.0)).check(&config, &Baselines::default());
    assert_eq!(report.results[0].runs, 4);
}

#[test]
fn a_config_can_fail_every_unclear_verdict() {
    let mut config = config("ab", 1);
    config.unclear = OnUnclear::Fail;
    let report = Scripted::new(&slowed_to(107.0, 0.1)).check(&config, &Baselines::default());
    assert_eq!(report.outcome, Unfit);
}

#[test]
fn each_shard_of_a_fleet_needs_more_evidence() {
    let (config, selection) = (config("a", 24), Selection::default());
    let [alone, one_of_many] = [1, 64].map(|jobs| {
        let policy = Policy {
            jobs,
            ..Policy::new(&config, &selection)
        };
        let report = Scripted::new(&slowed_to(110.0, 1.0)).check_by(policy, &Baselines::default());
        assert_eq!(report.outcome, Regression);
        report.results[0].runs
    });
    assert!(alone < one_of_many, "{alone} and {one_of_many} runs");
}

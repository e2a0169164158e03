//! What runs, in which order, and how often.

use std::time::Duration;

use super::scripted::{Scripted, Times, config, noisy};
use crate::gate::schedule::{self, Request, RunCount};
use crate::model::{Baselines, Measurements, Outcome, Side, Verdict};
use crate::plan::{Plan, Selection};

/// The batches of a paired check, with the head's in capitals.
fn batches(config: &Plan, times: Times) -> String {
    let mut executor = Scripted::new(times);
    executor.check(config, &Baselines::default());
    executor.batches.join(" ")
}

fn unchanged(_: &str, side: Side, run: usize) -> Option<f64> {
    noisy(100.0, 0.5, side, run)
}

fn b_is_slower(name: &str, side: Side, run: usize) -> Option<f64> {
    let time = if (name, side) == ("b", Side::Head) {
        108.0
    } else {
        100.0
    };
    noisy(time, 0.5, side, run)
}

#[test]
fn pairs_take_balanced_turns_until_they_are_settled() {
    let head_crashes = |_: &str, side, run| ((side, run) != (Side::Head, 1)).then_some(100.0);
    let cases: [(&str, u32, Times, &str); 6] = [
        ("a", 24, &unchanged, "A a a A a A"),
        ("a", 2, &unchanged, "A a a A"),
        ("ab", 5, &b_is_slower, "A a B b a A b B a A b B B b b B"),
        ("xay", 1, &unchanged, "A a XY xy"),
        ("a", 24, &head_crashes, "A a a A"),
        ("a", 24, &|_, _, _| None, "A"),
    ];
    for (names, max_runs, times, expected) in cases {
        assert_eq!(
            batches(&config(names, max_runs), times),
            expected,
            "{names} in {max_runs} runs"
        );
    }
}

#[test]
fn no_pair_starts_once_the_time_is_spent() {
    for (minutes, expected) in [(1, "B b"), (2, "B b"), (3, "B b b B"), (5, "B b b B b B")] {
        let mut config = config("b", 24);
        config.benchmarks[0].budget.max_time = Duration::from_secs(60 * minutes);
        assert_eq!(
            batches(&config, &b_is_slower),
            expected,
            "{minutes} minutes"
        );
    }
}

#[test]
fn a_fixed_count_runs_every_benchmark_in_every_round() {
    let (plan, selection) = (config("ab", 1), Selection::default());
    let request = Request {
        plan: &plan,
        selection: &selection,
        baselines: None,
        base: None,
    };
    let mut executor = Scripted::new(&unchanged);
    let measurements = schedule::measure(
        request,
        RunCount::Fixed(3),
        &mut executor,
        Measurements::default(),
    );
    assert_eq!(executor.batches.join(" "), "A B A B A B");
    assert_eq!(measurements.pace["b"], Duration::from_secs(60));
}

#[test]
fn a_lost_gpu_ends_the_check_and_blames_no_change() {
    let mut executor = Scripted::new(&b_is_slower);
    executor.lost_after = 6;
    let report = executor.check(&config("b", 24), &Baselines::default());
    assert_eq!(
        (report.outcome, report.results[0].verdict),
        (Outcome::Unfit, Verdict::Unclear)
    );
    assert_eq!(report.conditions.faults, ["the GPU is lost"]);
}

#[test]
fn a_budget_goes_to_the_likeliest_regression_once_everything_has_run() {
    let mut executor = Scripted::new(&b_is_slower);
    executor.budget = Some(21);
    let report = executor.check(&config("abc", 24), &Baselines::default());
    let batches = executor.batches.join("").to_lowercase();
    assert_eq!(batches, format!("aabbcc{}aacc", "b".repeat(10)));
    assert_eq!(report.outcome, Outcome::Regression);
}

//! Verdicts of a change against its base commit.

use super::scripted::{Scripted, baseline_of_a, config, noisy};
use crate::model::Verdict::{Improved, Inherited, Pass, Regressed, Unclear};
use crate::model::{Baseline, Baselines, Report, Side, Unit};

/// A check of one benchmark whose base takes 100 s, at the default threshold of 5%.
fn check(head: f64, noise: f64, max_runs: u32, baselines: &Baselines) -> Report {
    let times = |_: &str, side, run| {
        let time = if side == Side::Head { head } else { 100.0 };
        noisy(time, noise, side, run)
    };
    Scripted::new(&times).check(&config("a", max_runs), baselines)
}

#[test]
fn the_verdict_follows_the_change_and_its_noise() {
    for (head, noise, verdict) in [
        (100.0, 0.0, Pass),
        (100.0, 1.0, Pass),
        (100.0, 5.0, Pass),
        (103.0, 1.0, Pass),
        (108.0, 1.0, Regressed),
        (125.0, 5.0, Regressed),
        (90.0, 1.0, Improved),
        (108.0, 30.0, Unclear),
    ] {
        let report = check(head, noise, 24, &Baselines::default());
        assert_eq!(
            report.results[0].verdict, verdict,
            "{head} s with {noise}% of noise"
        );
    }
}

#[test]
fn the_pair_outranks_a_baseline() {
    for (baseline, head, verdict) in [
        (150.0, 120.0, Regressed),
        (80.0, 100.0, Inherited),
        (80.0, 120.0, Regressed),
        (150.0, 100.0, Pass),
    ] {
        let baselines = baseline_of_a(Baseline::new(baseline, Unit::seconds()));
        let report = check(head, 1.0, 24, &baselines);
        assert_eq!(
            report.results[0].verdict, verdict,
            "{head} s with a baseline of {baseline} s"
        );
    }
}

#[test]
fn a_drift_that_both_sides_share_is_no_regression() {
    let clock = std::cell::Cell::new(100.0);
    let times = |_: &str, side, run| noisy(clock.replace(clock.get() + 4.0), 0.5, side, run);
    let report = Scripted::new(&times).check(&config("a", 24), &Baselines::default());
    assert_eq!(report.results[0].verdict, Pass);
}

#[test]
fn one_cold_run_of_the_head_is_no_regression() {
    let times = |_: &str, side, run| {
        let time = if (side, run) == (Side::Head, 0) {
            300.0
        } else {
            100.0
        };
        noisy(time, 1.0, side, run)
    };
    let report = Scripted::new(&times).check(&config("a", 24), &Baselines::default());
    assert_eq!(report.results[0].verdict, Pass);
}

#[test]
fn a_slowdown_of_two_modes_or_of_some_runs_is_no_pass() {
    let cases: [(&[f64], &[f64], bool); 7] = [
        (
            &[140., 100., 141., 139., 101.],
            &[100., 141., 139., 101., 140.],
            false,
        ),
        (
            &[140., 100., 141., 139., 101., 140., 139.],
            &[157., 112., 113., 111., 158.],
            true,
        ),
        (
            &[140., 100., 141., 139., 101.],
            &[112., 157., 113., 111., 158.],
            true,
        ),
        (
            &[220., 100., 221., 219., 101.],
            &[200., 440., 202., 198., 442.],
            true,
        ),
        (&[100., 101., 99.], &[400., 100., 101.], true),
        (&[100., 101., 99.], &[100., 400., 101.], true),
        (&[100., 101., 99.], &[100., 101., 400.], true),
    ];
    for (base, head, is_slowdown) in cases {
        let times = |name: &str, side, run: usize| {
            let figures = if side == Side::Head { head } else { base };
            Some(if name == "a" {
                figures[run % figures.len()]
            } else {
                10.0
            })
        };
        let report = Scripted::new(&times).check(&config("ab", 24), &Baselines::default());
        assert_eq!(report.results[0].is_slowdown(), is_slowdown, "{head:?}");
    }
}

#[test]
fn a_pass_states_a_bound_that_its_noise_widens() {
    let [steady, noisy] = [0.1, 2.0].map(|noise| {
        check(102.0, noise, 24, &Baselines::default()).results[0]
            .at_most
            .unwrap()
    });
    assert!(
        0.02 < steady && steady < 0.025 && steady < noisy && noisy < 0.1,
        "{steady} {noisy}"
    );
}

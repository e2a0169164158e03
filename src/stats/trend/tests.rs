use super::*;

/// `shape` gives each commit's level in percent, and `setup` its card, which reads 4% above the one before.
fn fit(
    commits: u32,
    noise: f64,
    setup: impl Fn(u32) -> u32,
    shape: impl Fn(u32) -> f64,
) -> TrendFit {
    let mut rng = fastrand::Rng::with_seed(u64::from(commits));
    let mut observe = |at| {
        let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
        let value = (shape(at) + 4.0 * f64::from(setup(at)) + noise * normal) / 100.0 - 9.0;
        Observation {
            at,
            setup: setup(at),
            value,
        }
    };
    TrendFit::of(&(0..commits).map(&mut observe).collect::<Vec<_>>())
}

/// The steps as their first commit and size, and the drift, in whole percent.
fn found(fit: &TrendFit) -> (Vec<(u32, i32)>, Option<i32>) {
    let percent = |size: f64| (100.0 * size).round() as i32;
    (
        fit.steps
            .iter()
            .map(|step| (step.after, percent(step.size)))
            .collect(),
        fit.drift.map(percent),
    )
}

fn from(commit: u32, size: f64) -> impl Fn(u32) -> f64 {
    move |at| if at >= commit { size } else { 0.0 }
}

#[test]
fn shapes_are_told_apart_on_one_card_and_in_a_pool() {
    type Case<'a> = (
        &'a str,
        u32,
        &'a dyn Fn(u32) -> f64,
        &'a [(u32, i32)],
        Option<i32>,
    );
    let cases: [Case; 9] = [
        ("flat", 200, &|_| 0.0, &[], None),
        ("a step", 60, &from(20, 3.0), &[(20, 3)], None),
        (
            "a revert",
            400,
            &|at| from(300, 5.0)(at) - from(308, 5.0)(at),
            &[(300, 5), (308, -5)],
            None,
        ),
        (
            "stairs",
            48,
            &|at| 3.0 * f64::from(at / 12),
            &[(12, 3), (24, 3), (36, 3)],
            None,
        ),
        ("a drift", 41, &|at| 0.3 * f64::from(at), &[], Some(12)),
        (
            "a late drift",
            531,
            &|at| 0.3 * f64::from(at.saturating_sub(500)),
            &[],
            Some(9),
        ),
        (
            "both",
            61,
            &|at| from(25, -6.0)(at) + 0.2 * f64::from(at),
            &[(25, -6)],
            Some(12),
        ),
        (
            "a spike",
            60,
            &|at| if at == 30 { 80.0 } else { 0.0 },
            &[],
            None,
        ),
        (
            "a step by a spike",
            60,
            &|at| from(33, 3.0)(at) + if at == 30 { 80.0 } else { 0.0 },
            &[(33, 3)],
            None,
        ),
    ];
    for (name, commits, shape, steps, drift) in cases {
        for (cards, noise) in [(1, 0.0), (1, 0.1), (2, 0.05)] {
            let fit = fit(commits, noise, |at| at % cards, shape);
            assert_eq!(
                found(&fit),
                (steps.into(), drift),
                "{name} on {cards} cards, noise {noise}"
            );
        }
    }
}

#[test]
fn a_new_card_is_neither_step_nor_drift_and_hides_no_drift() {
    let replaced = |at| u32::from(at >= 15);
    let flat = fit(31, 0.1, replaced, |_| 0.0);
    assert_eq!(
        (found(&flat), (100.0 * flat.offsets[1]).round()),
        ((vec![], None), 4.0)
    );
    assert_eq!(
        found(&fit(31, 0.1, replaced, |at| 0.3 * f64::from(at))),
        (vec![], Some(9))
    );
}

#[test]
fn a_step_while_another_card_stood_in_gets_a_range() {
    let Step { before, after, .. } = fit(40, 0.1, |at| u32::from(at == 20), from(20, 5.0)).steps[0];
    assert_eq!((before, after), (19, 21));
}

#[test]
fn a_few_runs_in_a_common_second_mode_are_no_step() {
    let slow = |at| {
        if at % 11 == 0 || (150..154).contains(&at) {
            20.0
        } else {
            0.0
        }
    };
    assert_eq!(found(&fit(300, 0.1, |_| 0, slow)), (vec![], None));
}

#[test]
fn a_step_counts_from_its_second_commit() {
    assert_eq!(found(&fit(31, 0.1, |_| 0, from(30, 5.0))), (vec![], None));
    assert_eq!(
        found(&fit(32, 0.1, |_| 0, from(30, 5.0))),
        (vec![(30, 5)], None)
    );
}

#[test]
fn any_series_gives_finite_figures() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (mut at, mut setups, mut level, churn) = (0, 0, 0.0, rng.f64());
        let observe = |index| {
            at += u32::from(index > 0 && rng.f64() < 0.8);
            let setup = if setups == 0 || rng.f64() < churn * churn {
                setups
            } else {
                rng.u32(..setups)
            };
            setups = setups.max(setup + 1);
            level += if rng.f64() < 0.1 {
                rng.f64() - 0.5
            } else {
                0.0
            };
            Observation {
                at,
                setup,
                value: level + 0.001 * rng.f64(),
            }
        };
        let fit = TrendFit::of(
            &(0..1 + (churn * 1e6) as usize % 80)
                .map(observe)
                .collect::<Vec<_>>(),
        );
        let sizes = fit.steps.iter().map(|step| step.size);
        assert!(
            sizes
                .chain(fit.drift)
                .chain(fit.offsets.clone())
                .all(f64::is_finite),
            "{fit:?}"
        );
        assert!(
            fit.steps.iter().all(|step| step.before < step.after),
            "{fit:?}"
        );
    }
}

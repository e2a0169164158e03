//! Verdicts against stored baselines.

use crate::gate::*;
use crate::model::{Baseline, BaselineSet, Better, CardId, Clocks, Figure, Outcome, Readings};
use crate::model::{Percent, Reading, Series, Verdict};
use crate::plan::{Plan, Selection};

fn id() -> MetricId {
    MetricId::new("llm/decode", "latency")
}

fn entry(value: f64, unit: &str) -> Baseline {
    Baseline::new(value, unit.parse().unwrap())
}

fn percent(text: &str) -> Option<Percent> {
    Some(text.parse().unwrap())
}

fn baselines(sets: &[(Option<&str>, Baseline)]) -> Baselines {
    let mut all = Baselines::default();
    for (subtype, entry) in sets {
        let subtype = subtype.map(|key| key.parse().unwrap());
        all.add(BaselineSet {
            subtype,
            entries: [(id(), entry.clone())].into(),
            ..BaselineSet::default()
        });
    }
    all
}

fn run(values: &[f64], unit: &str) -> Measurements {
    let unit: crate::model::Unit = unit.parse().unwrap();
    let figures = values
        .iter()
        .map(|value| Figure::single(unit.to_base(*value)))
        .collect();
    let series = Series::new(&unit, unit.better().unwrap(), figures);
    let readings = [(id(), Reading::Measured(series))].into_iter().collect();
    Measurements {
        subtype: Some("H100_PCIe".parse().unwrap()),
        readings,
        ..Measurements::default()
    }
}

fn judge_with(
    run: &Measurements,
    baselines: &Baselines,
    threshold: Option<Percent>,
    strict: bool,
) -> Report {
    let (plan, selection) = (Plan::empty(".".into()), Selection::default());
    let policy = Policy {
        threshold,
        strict,
        fixed_runs: true,
        ..Policy::new(&plan, &selection)
    };
    Gate::new(baselines, policy).report(run)
}

fn judge(run: &Measurements, entry: Baseline) -> Report {
    judge_with(run, &baselines(&[(None, entry)]), None, false)
}

fn verdict(run: &Measurements, entry: Baseline) -> Verdict {
    judge(run, entry).results[0].verdict
}

#[test]
fn without_noise_the_threshold_decides_in_both_directions() {
    for (value, unit, expected) in [
        (105.0, "ms", Verdict::Pass),
        (105.1, "ms", Verdict::Regressed),
        (90.0, "ms", Verdict::Improved),
        (95.0, "GB/s", Verdict::Pass),
        (94.9, "GB/s", Verdict::Regressed),
        (110.0, "GB/s", Verdict::Improved),
    ] {
        assert_eq!(
            verdict(&run(&[value], unit), entry(100.0, unit)),
            expected,
            "{value} {unit}"
        );
    }
}

#[test]
fn the_exact_subtype_wins_then_null_and_never_another() {
    let (exact, null, other) = (Some("H100_PCIe"), None, Some("H100"));
    let used = |keys: &[Option<&str>]| {
        let sets: Vec<_> = keys.iter().map(|key| (*key, entry(1.0, "s"))).collect();
        let report = judge_with(&run(&[1.0], "s"), &baselines(&sets), None, false);
        assert_eq!(report.results.len(), 1);
        (
            report.outcome,
            report.results[0]
                .baseline_subtype
                .as_ref()
                .map(|key| key.to_string()),
        )
    };
    assert_eq!(
        used(&[null, other, exact]),
        (Outcome::Pass, Some("H100_PCIe".into()))
    );
    assert_eq!(used(&[other, null]), (Outcome::Pass, None));
    assert_eq!(used(&[other]), (Outcome::Broken, None));
}

#[test]
fn units_convert_but_kinds_do_not() {
    let report = judge(&run(&[1.1], "us"), entry(990.0, "ns"));
    assert!((report.results[0].change.unwrap() - 1.0 / 9.0).abs() < 1e-12);
    let report = judge(&run(&[1.0], "s"), entry(1.0, "B"));
    assert_eq!(
        (report.outcome, report.results[0].verdict),
        (Outcome::Broken, Verdict::Failed)
    );
}

#[test]
fn a_change_must_exceed_the_absolute_threshold_too() {
    let floor = Baseline {
        absolute_threshold: Some(20.0),
        ..entry(100.0, "ms")
    };
    assert_eq!(verdict(&run(&[0.119], "s"), floor.clone()), Verdict::Pass);
    assert_eq!(verdict(&run(&[0.121], "s"), floor), Verdict::Regressed);
    let unreachable = Baseline {
        absolute_threshold: Some(500.0),
        ..entry(100.0, "GB/s")
    };
    assert_eq!(
        verdict(&run(&[1.0, 1.1], "GB/s"), unreachable),
        Verdict::Pass
    );
}

#[test]
fn the_flag_outranks_the_entrys_threshold() {
    let stored = baselines(&[(
        None,
        Baseline {
            threshold: percent("20%"),
            ..entry(1.0, "s")
        },
    )]);
    assert_eq!(
        judge_with(&run(&[1.1], "s"), &stored, None, false).outcome,
        Outcome::Pass
    );
    assert_eq!(
        judge_with(&run(&[1.1], "s"), &stored, percent("3%"), false).outcome,
        Outcome::Regression
    );
}

#[test]
fn a_direction_set_in_the_baseline_holds() {
    let cache = Baseline {
        better: Some(Better::Higher),
        ..entry(50.0, "GB")
    };
    assert_eq!(verdict(&run(&[40.0], "GB"), cache), Verdict::Regressed);
}

#[test]
fn noise_that_can_explain_a_change_leaves_it_unclear() {
    let noisy = |noise| Baseline {
        noise: percent(noise),
        runs: Some(5),
        ..entry(1.0, "s")
    };
    assert_eq!(
        verdict(&run(&[1.1], "s"), noisy("0.2%")),
        Verdict::Regressed
    );
    assert_eq!(
        judge(&run(&[1.1], "s"), noisy("8%")).outcome,
        Outcome::Unfit
    );
    let report = judge(&run(&[0.9, 1.1, 1.4], "s"), entry(1.0, "s"));
    assert!(
        report.results[0]
            .note
            .as_ref()
            .unwrap()
            .contains("would settle it")
    );
}

#[test]
fn unlike_clocks_are_unfit_whatever_the_figure() {
    let mut unlocked = run(&[2.0], "s");
    unlocked.conditions.clocks = Clocks::Unlocked;
    let locked = Baseline {
        clocks: Clocks::Locked(Some(1590)),
        ..entry(1.0, "s")
    };
    let report = judge(&unlocked, locked.clone());
    assert_eq!(
        (report.outcome, report.results[0].change),
        (Outcome::Unfit, None)
    );
    assert_eq!(
        judge(&run(&[2.0], "s"), locked).outcome,
        Outcome::Regression
    );
}

#[test]
fn a_pooled_card_is_held_to_its_own_figure() {
    let cards =
        [("fast", 100.0), ("middle", 110.0), ("slow", 120.0)].map(|(id, x)| (CardId::of(id), x));
    let pool = Baseline {
        cards: cards.into(),
        noise: percent("0.1%"),
        ..entry(110.0, "ms")
    };
    let on = |card, value, pool: &Baseline| {
        let mut run = run(&[value], "ms");
        run.conditions.card = Some(CardId::of(card));
        verdict(&run, pool.clone())
    };
    assert_eq!(on("slow", 120.0, &pool), Verdict::Pass);
    assert_eq!(on("fast", 110.0, &pool), Verdict::Regressed);
    assert_eq!(on("unseen", 120.0, &pool), Verdict::Unclear);
    assert_eq!(
        on(
            "fast",
            200.0,
            &Baseline {
                value: 220.0,
                ..pool
            }
        ),
        Verdict::Pass
    );
}

#[test]
fn outcomes_rank_regression_over_unfit_over_broken() {
    let outcome = |value, unfit: bool| {
        let mut run = run(&[value], "s");
        run.readings.absorb(Readings::whole(
            "other",
            Reading::Failed("exit code 1".into()),
        ));
        run.conditions
            .faults
            .extend(unfit.then(|| "too hot".into()));
        judge(&run, entry(1.0, "s")).outcome
    };
    assert_eq!(outcome(2.0, true), Outcome::Regression);
    assert_eq!(outcome(1.0, true), Outcome::Unfit);
    assert_eq!(outcome(1.0, false), Outcome::Broken);
}

#[test]
fn a_baseline_without_a_result_is_missing_unless_its_benchmark_says_why() {
    let verdicts = |readings| {
        let report = judge(
            &Measurements {
                readings,
                ..Measurements::default()
            },
            entry(1.0, "s"),
        );
        assert_eq!(report.outcome, Outcome::Broken);
        report
            .results
            .iter()
            .map(|finding| finding.verdict)
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts(Readings::default()), [Verdict::Missing]);
    assert_eq!(
        verdicts(Readings::whole("llm", Reading::Skipped("no GPU".into()))),
        [Verdict::Skipped]
    );
    assert_eq!(
        verdicts(Readings::whole("llm", Reading::Failed("signal".into()))),
        [Verdict::Failed]
    );
}

#[test]
fn a_huge_change_is_caught_however_few_the_runs_or_cards() {
    assert_eq!(
        verdict(&run(&[200.0, 206.0], "ms"), entry(100.0, "ms")),
        Verdict::Regressed
    );
    for (second, slow) in [(103.0, 125.0), (115.0, 500.0)] {
        let cards = [(CardId::of("a"), 100.0), (CardId::of("b"), second)].into();
        let pool = Baseline {
            cards,
            noise: percent("0.1%"),
            ..entry(f64::midpoint(100.0, second), "ms")
        };
        assert_eq!(verdict(&run(&[slow], "ms"), pool), Verdict::Regressed);
    }
}

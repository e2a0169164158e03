//! Verdicts, exit codes and reports.

use serde_json::json;

use crate::sandbox::{H100, Sandbox};

#[test]
fn init_rebaseline_check_work_with_and_without_a_gpu() {
    for (sandbox, triad) in [
        (Some(Sandbox::new()), "pass triad/n=67108864"),
        (Sandbox::without_driver(), "skipped triad"),
    ] {
        let Some(sandbox) = sandbox else { continue };
        sandbox.run("check").exits(2).says("perf-gate init");
        sandbox.run("init").exits(0);
        sandbox.run("init").exits(2).says("exists already");
        sandbox.run("rebaseline --runs 2").exits(0);
        // So wide that a busy machine cannot fail the example's wall time.
        let verdicts = sandbox.check("--threshold 5000%").exits(0).verdicts();
        assert!(
            verdicts.contains(&triad.into()) && verdicts.contains(&"pass example".into()),
            "{verdicts:?}"
        );
    }
}

#[test]
fn a_regression_exits_1_with_the_documented_report() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "baselines/x.yml",
        "subtype: H100_PCIe\nbenchmarks: {llm/decode: {latency: {value: 12.5, unit: ms}}}",
    );
    sandbox.write(
        "r.json",
        r#"{"benchmark": "llm/decode", "metric": "latency", "unit": "us", "samples": [90000, 13900, 13800]}"#,
    );
    let ran = sandbox
        .check("--results r.json --subtype H100_PCIe")
        .exits(1);
    let (report, result) = (ran.json(), ran.first());
    assert_eq!(
        [&report["version"], &report["outcome"], &report["subtype"]],
        [&json!(1), &json!("regression"), &json!("H100_PCIe")]
    );
    let expected = json!({"benchmark": "llm/decode", "metric": "latency", "verdict": "regressed", "unit": "s", "better": "lower",
        "value": 0.0139, "baseline": 0.0125, "baseline_subtype": "H100_PCIe", "runs": 1});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&result[key], value, "{key}");
    }
    for (key, value) in [
        ("change", 0.112),
        ("mean", 0.039_233_3),
        ("sd", 0.043_965_3),
    ] {
        assert!(
            (result[key].as_f64().unwrap() - value).abs() < 1e-6,
            "{key}: {result}"
        );
    }
}

#[test]
fn the_terminal_report_is_worst_first_and_ends_with_the_next_step() {
    let sandbox = Sandbox::new();
    sandbox.results(
        "old.json",
        &[
            ("copy", 0.1844),
            ("gone", 3.0),
            ("it's slow", 12.5),
            ("tuned", 2000.0),
        ],
    );
    sandbox.results(
        "new.json",
        &[
            ("copy", 0.1849),
            ("fresh\u{1b}[2J\n", 1.0),
            ("it's slow", 13.9),
            ("tuned", 1500.0),
        ],
    );
    sandbox.run("rebaseline --results old.json").exits(0);
    insta::assert_snapshot!(sandbox.run("check --results new.json").exits(1).stdout);
}

#[test]
fn only_suspects_are_run_again() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").run("rebaseline").exits(0);
    assert_eq!(sandbox.check("").exits(0).first()["runs"], 1);
    let runs = sandbox.ms(120.0).check("").exits(1).first()["runs"]
        .as_u64()
        .unwrap();
    assert!((2..24).contains(&runs), "{runs}");
}

#[test]
fn one_slow_run_does_not_fail_a_check() {
    let sandbox = Sandbox::new();
    sandbox
        .bench(
            "",
            "if [ -e warm ]; then echo 100 >ms; else echo 300 >ms; touch warm; fi",
        )
        .baseline();
    let result = sandbox.check("").exits(0).first();
    assert_eq!(
        (&result["value"], &result["figures"][0]["median"]),
        (&json!(0.1), &json!(0.3))
    );
}

#[test]
fn what_the_budget_cannot_settle_is_unclear() {
    let sandbox = Sandbox::new();
    let wild = "echo $((200 - $(cat ms))) >next; mv next ms";
    sandbox.bench("max_runs = 3", wild).baseline().ms(60.0);
    let ran = sandbox.check("").exits(4).says("would settle it");
    assert_eq!(
        (ran.verdicts(), &ran.first()["runs"]),
        (vec!["unclear bench".into()], &json!(3))
    );
    assert_eq!(
        sandbox
            .bench("max_time = '1ns'", "")
            .check("")
            .exits(0)
            .first()["runs"],
        1
    );
}

#[test]
fn strict_turns_one_unclear_into_unfit() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "baselines/any.yaml",
        "benchmarks: {a: {time: {value: 1, unit: ms}}, b: {time: {value: 1, unit: ms, noise: 30%}}}",
    );
    sandbox.results("r.json", &[("a", 1.0), ("b", 1.1)]);
    assert_eq!(
        sandbox.check("--results r.json").exits(0).verdicts(),
        ["unclear b", "pass a"]
    );
    sandbox
        .check("--results r.json --strict")
        .exits(4)
        .says("--strict");
}

#[test]
fn thresholds_come_from_the_flag_the_entry_the_benchmark_then_the_config() {
    let sandbox = Sandbox::new();
    let threshold = |args| sandbox.check(args).first()["threshold"].as_f64().unwrap();
    sandbox.bench("", "").baseline();
    assert_eq!(threshold(""), 0.05);
    sandbox.bench("threshold = '4%'", "");
    assert_eq!(threshold(""), 0.04);
    sandbox.config(&(sandbox.read("perf-gate.toml") + "threshold = '3%'"));
    assert_eq!(threshold(""), 0.03);
    sandbox.write(
        "baselines/any.yaml",
        "benchmarks: {bench: {time: {value: 100, unit: ms, threshold: 2%}}}",
    );
    assert_eq!((threshold(""), threshold("--threshold 1%")), (0.02, 0.01));
}

#[test]
fn nothing_compared_never_passes() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .bench("", "")
            .check("")
            .exits(3)
            .says("perf-gate rebaseline")
            .verdicts(),
        ["new bench"]
    );
    sandbox
        .baseline()
        .check("--filter nothing*")
        .exits(3)
        .says("no benchmark was selected");
    sandbox.check("--tag nothing").exits(3);
    sandbox.config("").check("").exits(3).says("missing");
}

#[test]
fn a_filter_narrows_the_results_and_the_baselines_expected() {
    let sandbox = Sandbox::new();
    sandbox.config("[[benchmark]]\nname = 'suite'\ncommand = 'cat r.json'\n[[benchmark]]\nname = 'other'\ncommand = 'exit 1'");
    sandbox
        .results("r.json", &[("a", 1.0), ("b[x]", 1.0), ("c", 1.0)])
        .run("rebaseline --filter suite")
        .exits(0);
    sandbox.results("r.json", &[("a", 2.0), ("b[x]", 1.0)]);
    assert_eq!(
        sandbox.check("--filter suite/b[x]").exits(0).verdicts(),
        ["pass suite/b[x]"]
    );
    assert_eq!(
        sandbox.check("").exits(1).verdicts(),
        [
            "regressed suite/a",
            "failed other",
            "missing suite/c",
            "pass suite/b[x]"
        ]
    );
}

#[test]
fn a_saved_report_is_a_result_with_its_own_subtype() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .run("check --json out/saved.json")
        .exits(3);
    sandbox
        .fake
        .set(&fake_nvidia::State::with([fake_nvidia::Gpu::h200(0)]));
    sandbox.run("rebaseline --results out/saved.json").exits(0);
    assert!(
        sandbox
            .read(&format!("baselines/{H100}.yaml"))
            .contains("clocks: unlocked")
    );
    assert_eq!(
        sandbox.check("--results out/saved.json").exits(0).json()["subtype"],
        H100
    );
    sandbox.run("check --json other.json").exits(3);
    sandbox
        .check("--results out/saved.json other.json")
        .exits(2)
        .says("cannot be runs of one measurement");
}

#[test]
fn a_closed_stdout_or_a_lost_report_never_hides_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.bench("", "").baseline();
    sandbox
        .run("check --json /dev/full")
        .exits(3)
        .says("cannot write");
    sandbox.ms(200.0).run("check --json /dev/full").exits(1);
    let mut running = sandbox.spawn("check --json -");
    drop((running.0.stdout.take(), running.0.stderr.take()));
    running.wait().exits(1);
    sandbox
        .bench("", "touch ran")
        .run("check --json bench.sh/report.json")
        .exits(2)
        .says("cannot write");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn flags_limit_the_runs_whatever_the_config_says() {
    let sandbox = Sandbox::new();
    sandbox.bench("min_runs = 5", "").baseline();
    assert_eq!(sandbox.check("--max-runs 2").exits(0).first()["runs"], 2);
    sandbox.bench("", "").commit();
    sandbox.ms(200.0);
    assert_eq!(
        sandbox
            .check("--against HEAD --max-time 1us")
            .exits(4)
            .first()["runs"],
        1
    );
    sandbox.check("--max-runs 0").exits(2);
}

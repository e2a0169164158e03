//! Results of different workloads are never compared, and large inputs stay cheap.

use crate::sandbox::Sandbox;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/fixtures/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

const NCCL_RANK: &str = "#  Rank  1 Group  0";

#[test]
fn another_workload_fails_with_its_cause_until_it_is_rebaselined() {
    let nccl = fixture("nccl.log").replace("104.86      3", "104.86      0");
    let trtllm =
        "Model: m\nTP Size: 2\n= PERFORMANCE OVERVIEW\nToken Throughput (tokens/sec): 30.5\n";
    let nvbench = r#"{"meta": {}, "devices": [], "benchmarks": [{"name": "a", "states": [{"summaries": [
        {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "1"}]},
        {"tag": "nv/cold/time/gpu/min", "data": [{"name": "value", "value": "1"}]}]}]}]}"#;
    for (file, from, to, cause) in [
        (
            &*fixture("sglang.jsonl"),
            r#""completed": 40"#,
            r#""completed": 39"#,
            "requests 39 against 40",
        ),
        (
            &fixture("aiperf.csv"),
            "(tokens),64.00",
            "(tokens),16.00",
            "mean_output_tokens 16 against 64",
        ),
        (
            &fixture("llama-bench.md"),
            " 99 ",
            " 20 ",
            "n_gpu_layers 20 against 99",
        ),
        (
            &fixture("nccl.json").replace(r#""ngpus""#, r#""aggregated_iterations": 1, "ngpus""#),
            r#""aggregated_iterations": 1"#,
            r#""aggregated_iterations": 16"#,
            "aggregated 16 against 1",
        ),
        (
            &fixture("genai-perf.json"),
            "small",
            "tiny",
            "model tiny against small",
        ),
        (&nccl, " time ", " cputime ", "timer cpu against gpu"),
        (
            &nccl,
            NCCL_RANK,
            "#  Rank  1 Group  1",
            "groups 2 against 1",
        ),
        (trtllm, "Size: 2", "Size: 4", "tp 4 against 2"),
        (
            nvbench,
            "gpu/min",
            "gpu/median",
            "statistic median against mean",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .write("old", file)
            .write("new", file.replace(from, to));
        sandbox.run("rebaseline --subtype X --results old").exits(0);
        sandbox.check("--subtype X --results old").exits(0);
        sandbox
            .check("--subtype X --results new")
            .exits(3)
            .says(cause);
        sandbox
            .run("compare old new")
            .exits(3)
            .says("different workloads");
        sandbox.run("rebaseline --subtype X --results new").exits(0);
        sandbox.check("--subtype X --results new").exits(0);
    }
}

#[test]
fn a_baseline_with_no_workload_matches_and_then_learns_it() {
    let sandbox = Sandbox::new();
    let baseline =
        "benchmarks:\n  default:\n    tokens_per_second: {value: 2500, unit: tokens/s}\n";
    sandbox
        .write("baselines/any.yaml", baseline)
        .write("run.json", fixture("vllm-throughput.json"));
    sandbox.check("--results run.json").exits(0);
    sandbox
        .run("rebaseline --any-subtype --results run.json")
        .exits(0);
    assert!(
        sandbox
            .read("baselines/any.yaml")
            .contains(r#"workload: "requests=100, total_tokens=50000""#)
    );
}

#[test]
fn such_a_baseline_does_not_excuse_a_pair_that_differs() {
    let sandbox = Sandbox::new();
    let (config, run) = (
        "[[benchmark]]\nname = 'a'\ncommand = 'cat run.json'",
        fixture("vllm-throughput.json"),
    );
    sandbox
        .config(config)
        .write("run.json", run.replace(": 100", ": 60"));
    sandbox
        .write("base/perf-gate.toml", config)
        .write("base/run.json", run);
    for side in ["", "base/"] {
        let baseline = "benchmarks:\n  a:\n    tokens_per_second: {value: 2500, unit: tokens/s}\n";
        sandbox.write(&format!("{side}baselines/any.yaml"), baseline);
    }
    sandbox
        .check("--against-dir base")
        .exits(3)
        .says("requests 60 against 100");
}

#[test]
fn an_unknown_spread_is_not_shown_as_zero() {
    let sandbox = Sandbox::new();
    sandbox.write("run.json", fixture("sglang.jsonl"));
    let report = sandbox.check("--results run.json").json();
    for result in report["results"].as_array().unwrap() {
        assert_eq!(
            result["sd"].is_null(),
            result["metric"] != "median_ttft",
            "{result}"
        );
    }
}

#[test]
fn each_of_many_files_keeps_its_own_baselines() {
    let sandbox = Sandbox::new();
    let file = |n| format!("subtype: X\nbenchmarks:\n  b{n}:\n    time: {{value: 1, unit: ms}}\n");
    for n in 0..300 {
        sandbox.write(&format!("baselines/{n}.yaml"), file(n));
    }
    sandbox.results("run.json", &[("b7", 2.0)]);
    sandbox
        .run("rebaseline --subtype X --results run.json")
        .exits(0);
    assert!(sandbox.read("baselines/7.yaml").contains("value: 2"));
    assert_eq!(sandbox.read("baselines/8.yaml"), file(8));
}

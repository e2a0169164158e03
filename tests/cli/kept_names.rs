//! A case keeps its baseline, and its pair, when its path changes or its sweep is widened.

use crate::sandbox::Sandbox;

fn llama(flash_attn: u8, rate: u32) -> String {
    format!(
        r#"{{"model_type": "m", "flash_attn": {flash_attn}, "n_prompt": 8, "n_gen": 0, "avg_ts": {rate}}}"#
    )
}

#[test]
fn a_baseline_under_a_path_or_a_resolved_backend_still_judges() {
    for (stored, metric, results) in [
        (
            "/ci/7/small",
            "latency",
            r#"{"model_id": "/ci/8/small", "avg_latency": 1, "latencies": [@e-3]}"#,
        ),
        (
            "a/backend=auto,resolved_backend=fa3",
            "median_time",
            "routine,median_time,tb_per_sec,backend,resolved_backend\na,@.5,1.5,auto,fa2\n",
        ),
    ] {
        let sandbox = Sandbox::new();
        let baseline =
            format!("benchmarks:\n  '{stored}':\n    {metric}: {{value: 100, unit: ms}}\n");
        sandbox.write("baselines/any.yaml", baseline);
        for (ms, code, verdict) in [("100", 0, "pass"), ("200", 1, "regressed")] {
            sandbox.write("results", results.replace('@', ms));
            assert_eq!(
                sandbox.check("--results results").exits(code).verdicts(),
                [format!("{verdict} {stored}")]
            );
        }
    }
}

#[test]
fn a_wider_sweep_keeps_the_rows_that_it_had() {
    let sandbox = Sandbox::new();
    sandbox
        .config("[[benchmark]]\nname = 'b'\ncommand = 'cat out'\n")
        .write("out", llama(1, 400))
        .commit();
    sandbox.write("out", llama(0, 300) + &llama(1, 200));
    let paired = sandbox.against_head().exits(1).verdicts();
    assert_eq!(
        paired,
        ["regressed b/m/pp8/flash_attn=1", "new b/m/pp8/flash_attn=0"]
    );

    sandbox
        .write("out", llama(1, 400))
        .run("rebaseline")
        .exits(0);
    sandbox.write("out", llama(0, 300) + &llama(1, 200));
    assert_eq!(
        sandbox.check("").exits(1).verdicts(),
        ["regressed b/m/pp8", "new b/m/pp8/flash_attn=0"]
    );
    sandbox.write("out", llama(0, 400));
    sandbox.check("").exits(3).says("flash_attn 0 against 1");
    sandbox
        .check("--ignore-workload flash_attn")
        .exits(2)
        .says("has a key for it");
    sandbox.config(
        "[[benchmark]]\nname = 'b'\ncommand = 'cat out'\nignore_workload = ['flash_attn']\n",
    );
    assert_eq!(sandbox.check("").exits(0).verdicts(), ["pass b/m/pp8"]);
}

//! Benchmarks and stages that are for some subtypes only.

use crate::sandbox::Sandbox;

fn with_second_benchmark(subtypes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let second = "[[benchmark]]\nname = 'fp8'\nbuild = 'touch built'\ncommand = 'exit 1'";
    sandbox.bench(&format!("{second}\nsubtypes = {subtypes}"), "");
    sandbox.write(
        "baselines/any.yaml",
        "benchmarks:\n  bench:\n    time: {value: 100, unit: ms}\n  fp8/a:\n    time: {value: 1, unit: ms}\n",
    );
    sandbox
}

#[test]
fn a_benchmark_for_other_cards_is_skipped_and_not_built() {
    let sandbox = with_second_benchmark("['B200', 'H200*']");
    let ran = sandbox.check("").exits(0);
    assert_eq!(ran.verdicts(), ["pass bench", "skipped fp8/a"]);
    ran.says("it runs only on B200, H200*");
    assert!(!sandbox.path("built").exists());
    sandbox.check("--subtype H200_NVL").exits(3);

    sandbox.results("results.json", &[("bench", 100.0)]);
    sandbox.check("--results results.json").exits(0);
}

#[test]
fn a_change_cannot_take_its_benchmark_off_a_card() {
    let sandbox = with_second_benchmark("['H100*']");
    sandbox.commit();
    sandbox.config(&sandbox.read("perf-gate.toml").replace("H100*", "B200"));
    let ran = sandbox.check("--thresholds-from HEAD").exits(3);
    assert_eq!(ran.json()["changes"][0]["setting"], "subtypes of fp8");
}

#[test]
fn a_stage_refuses_a_card_outside_its_subtypes_and_warns_of_another_type() {
    let sandbox = Sandbox::new();
    let check = |keys: &str| {
        let stage = format!("[[stage]]\nname = 's'\nruns_on = ['gpu']\n{keys}");
        sandbox.bench(&stage, "touch ran").baseline();
        sandbox.check("--stage s")
    };
    let refused = check("subtypes = ['H200']").exits(4);
    refused.says("stage s is for H200, but this job got H100_80GB_HBM3");
    assert!(!sandbox.path("ran").exists());
    check("subtypes = ['H100*']").exits(0);
    check("gpu_type = 'H100_PCIe'")
        .exits(0)
        .says("has the gpu_type H100_PCIe");
    assert_eq!(
        check("gpu_type = 'H100'").json()["warnings"],
        serde_json::json!([])
    );
    check("subtypes = []").exits(2).says("leave the key out");
}

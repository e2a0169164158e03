//! Benchmarks on several GPUs at once, against the fake driver.

use fake_nvidia::{Gpu, State};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// The second card takes three times as long as the first.
fn uneven_pair() -> Sandbox {
    Sandbox::on(&State::with([
        Gpu::h100(0),
        Gpu {
            ns_per_thread: 0.012,
            ..Gpu::h100(1)
        },
    ]))
}

fn near(value: &Value, wanted: f64) -> bool {
    (value.as_f64().unwrap() / wanted - 1.0).abs() < 1e-3
}

fn kernel(gpus: &str, settings: &str) -> String {
    format!(
        "[[benchmark]]\nname = 'k'\ngpus = {gpus}\n[benchmark.kernel]\nfile = 'k.ptx'\nentry = 'work'\n\
         axes = {{ n = [100000] }}\ngrid = 'n'\nblock = 250\nbytes = '8 * n'\n{settings}"
    )
}

#[test]
fn a_kernel_is_replicated_or_split_and_the_slowest_card_counts() {
    for (gpus, settings, seconds, bytes) in [
        ("2", "", 300e-6, 16e5),
        ("'all'", "split = 'n'", 150e-6, 8e5),
    ] {
        let sandbox = uneven_pair();
        let result = sandbox
            .write("k.ptx", ".entry work() {}")
            .config(&kernel(gpus, settings))
            .check("")
            .first();
        assert_eq!(result["benchmark"], "k/gpus=2/n=100000");
        assert!(
            near(&result["value"], seconds) && near(&result["bytes"], bytes),
            "{result}"
        );
        assert!(
            near(&result["shares"][0], 0.75) && near(&result["shares"][1], 0.25),
            "{result}"
        );
    }
}

#[test]
fn too_few_mixed_or_indivisible_cards_are_refused() {
    let three = State::with((0..3).map(Gpu::h100));
    for (state, gpus, settings, code, cause) in [
        (&State::one_h100(), "2", "", 4, "needs 2 GPUs"),
        (
            &State::with([Gpu::h100(0), Gpu::h200(1)]),
            "'all'",
            "",
            4,
            "mixed subtypes (H100_80GB_HBM3, H200)",
        ),
        (&three, "3", "split = 'n'", 2, "cannot be split evenly"),
        (&three, "'all'", "split = 'n'", 3, "cannot be split evenly"),
    ] {
        let sandbox = Sandbox::on(state);
        sandbox
            .write("k.ptx", ".entry work() {}")
            .config(&kernel(gpus, settings))
            .check("")
            .exits(code)
            .says(cause);
    }
}

#[test]
fn baselines_of_another_count_are_neither_compared_nor_missed() {
    let sandbox = uneven_pair();
    sandbox
        .write("k.ptx", ".entry work() {}")
        .config(&kernel("'all'", ""))
        .run("rebaseline --runs 2")
        .exits(0);
    sandbox.check("").exits(0);
    let sandbox = sandbox.env("CUDA_VISIBLE_DEVICES", "0");
    assert_eq!(
        sandbox.check("").exits(3).verdicts(),
        ["new k/gpus=1/n=100000"]
    );
}

#[test]
fn a_command_sees_all_cards_or_runs_once_on_each_at_the_same_time() {
    let (sandbox, uuids) = (uneven_pair(), [0, 1].map(|n| Gpu::h100(n).uuid));
    sandbox
        .bench("", "echo $CUDA_VISIBLE_DEVICES >seen")
        .config(&(sandbox.read("perf-gate.toml") + "gpus = 2"));
    assert_eq!(sandbox.check("").verdicts(), ["new bench/gpus=2"]);
    assert_eq!(sandbox.read("seen").trim(), uuids.join(","));

    let script = r#"touch at-$CUDA_VISIBLE_DEVICES; until [ $(ls at-* | wc -l) = 2 ]; do sleep 0.01; done
        case $CUDA_VISIBLE_DEVICES in GPU-ab000000*) ms=1 rate=30 ;; *) ms=3 rate=10 ;; esac
        echo '{"unit": "ms", "value": '$ms'} {"metric": "rate", "unit": "B/s", "value": '$rate'}'"#;
    sandbox
        .write("bench.sh", script)
        .config(&(sandbox.read("perf-gate.toml") + "\nper_gpu = true\ntimeout = '60s'"));
    let report = sandbox.check("").json();
    for (result, value) in report["results"]
        .as_array()
        .unwrap()
        .iter()
        .zip([40.0, 3e-3])
    {
        assert!(
            near(&result["value"], value) && near(&result["shares"][0], 0.75),
            "{result}"
        );
    }
    assert_eq!(report["results"].as_array().unwrap().len(), 2);
}

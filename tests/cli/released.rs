//! Files that a release read or wrote. They must open whole in every later one, and are never made anew.
//!
//! Those in `tests/released/0.1.0` were written by commit 43d2395, and those in `0.2.0` by ccf755a, against the fake NVML.

use fake_nvidia::{Gpu, State};
use serde_json::Value;

use crate::sandbox::Sandbox;

fn project_on(gpu: Gpu) -> Sandbox {
    project_of("0.1.0", gpu)
}

fn project_of(release: &str, gpu: Gpu) -> Sandbox {
    let sandbox = Sandbox::on(&State::with([gpu]));
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
    sandbox
        .shell(&format!("cp -r '{fixtures}/{release}/.' ."))
        .exits(0);
    sandbox
}

/// Asserts that `now` has every field of `stored`, with the same value. It may have more.
#[track_caller]
fn assert_keeps(stored: &Value, now: &Value, path: &str) {
    match (stored, now) {
        (Value::Object(stored), Value::Object(now)) => {
            for (key, value) in stored {
                let kept = now
                    .get(key)
                    .unwrap_or_else(|| panic!("{path}.{key} is lost"));
                assert_keeps(value, kept, &format!("{path}.{key}"));
            }
        }
        (Value::Array(stored), Value::Array(now)) if stored.len() == now.len() => {
            for (index, (stored, now)) in stored.iter().zip(now).enumerate() {
                assert_keeps(stored, now, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(stored, now, "{path}"),
    }
}

fn stored(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&sandbox.read(name)).unwrap()
}

#[test]
fn the_config_runs_and_each_card_is_held_to_its_pooled_figure() {
    let sandbox = project_on(Gpu::h200(1));
    assert_eq!(
        sandbox
            .ms(101.0)
            .check("")
            .exits(0)
            .verdicts()
            .iter()
            .filter(|it| it.starts_with("pass"))
            .count(),
        5
    );
    assert_eq!(sandbox.read("built"), "${HOME} {root} {cases}\n");
    let slower = sandbox.ms(110.0).check("").exits(1).first();
    assert_eq!(
        (slower["baseline"].as_f64(), slower["threshold"].as_f64()),
        (Some(0.1012), Some(0.03))
    );
    assert_eq!(
        sandbox.run("matrix --post-merge").exits(0).json()["include"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn locked_baselines_judge_only_a_locked_run() {
    let sandbox = project_on(Gpu::h100(0));
    sandbox
        .ms(100.0)
        .check("")
        .exits(4)
        .says("locked at 1590 MHz");
    sandbox
        .check("--results filtered.json --filter decode")
        .exits(0);
    assert_eq!(
        sandbox
            .check("--results regression.json")
            .exits(1)
            .verdicts()[0],
        "regressed decode"
    );
}

#[test]
fn reports_keep_every_field() {
    let sandbox = project_on(Gpu::h100(0));
    for name in ["regression.json", "filtered.json"] {
        let merged = sandbox
            .run(&format!("merge --no-stages {name} --json -"))
            .json();
        assert_keeps(&stored(&sandbox, name), &merged["reports"][0], name);
    }
    let merged = sandbox
        .run("merge --no-stages merged.json --json -")
        .exits(1)
        .json();
    assert_keeps(&stored(&sandbox, "merged.json"), &merged, "merged.json");
}

#[test]
fn a_filtered_report_still_cannot_stand_for_its_stage() {
    project_on(Gpu::h100(0))
        .run("merge filtered.json")
        .exits(3)
        .says("under --filter");
}

#[test]
fn the_second_release_keeps_its_config_baselines_and_reports() {
    let sandbox = project_of("0.2.0", Gpu::h100(0));
    let verdicts = sandbox.ms(100.0).check("").exits(0).verdicts();
    assert_eq!(
        verdicts.iter().filter(|it| it.starts_with("pass")).count(),
        6,
        "{verdicts:?}"
    );
    sandbox.ms(120.0).check("").exits(1);
    for name in ["pass.json", "regression.json"] {
        let merged = sandbox
            .run(&format!("merge --no-stages {name} --json -"))
            .json();
        assert_keeps(&stored(&sandbox, name), &merged["reports"][0], name);
    }
    let merged = sandbox
        .run("merge --no-stages merged.json --json -")
        .exits(1)
        .json();
    assert_keeps(&stored(&sandbox, "merged.json"), &merged, "merged.json");
}

/// `history.csv` is that release's own export of its history.
#[cfg(feature = "history")]
#[test]
fn the_second_release_keeps_every_cell_of_its_history() {
    let sandbox = project_of("0.2.0", Gpu::h100(0));
    let exported = sandbox
        .run("history export --history history")
        .exits(0)
        .stdout;
    let rows = |text: &str| -> Value {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers().unwrap().clone();
        let row = |cells: csv::StringRecord| Value::from_iter(header.iter().zip(&cells));
        reader.records().map(|it| row(it.unwrap())).collect()
    };
    assert_keeps(
        &rows(&sandbox.read("history.csv")),
        &rows(&exported),
        "history",
    );
}

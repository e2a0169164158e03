//! Damaged configs, baselines and results. The parsers' own tests have the full lists of mistakes.

use crate::sandbox::Sandbox;

#[test]
fn a_bad_config_exits_2_with_file_line_and_cause() {
    let sandbox = Sandbox::new();
    sandbox.bench("\nmax_rnus = 3", "touch ran");
    for command in ["check", "rebaseline"] {
        sandbox
            .run(command)
            .exits(2)
            .says("perf-gate.toml:2: unknown key `max_rnus`; did you mean `max_runs`?");
    }
    sandbox
        .bench("", "touch ran")
        .run("check --threshold 5")
        .exits(2)
        .says("2.5%");
    sandbox.run("check --filter [").exits(3).says("--filter");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_bad_baseline_stops_both_commands_and_is_left_as_it_is() {
    let good = "benchmarks:\n  bench:\n    time: {value: 100, unit: ms}\n";
    for (text, message) in [
        (String::new(), "bad.yaml:1: the file is empty"),
        (good[..40].into(), "bad.yaml:3: not valid YAML"),
        (
            format!("<<<<<<< HEAD\n{good}"),
            "bad.yaml:1: a merge conflict",
        ),
        (
            good.replace("100", "0"),
            "bad.yaml:3: bench time: `value` is 0",
        ),
        (
            good.into(),
            "bad.yaml:3: duplicate baseline: baselines/any.yaml",
        ),
        (
            format!("version: 9\n{good}"),
            "bad.yaml:1: version: 9 is newer",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .bench("", "touch ran")
            .baseline()
            .write("baselines/bad.yaml", &text);
        sandbox.run("check").exits(2).says(message);
        sandbox.run("rebaseline").exits(2).says(message);
        assert_eq!(
            (
                sandbox.read("baselines/bad.yaml"),
                sandbox.path("ran").exists()
            ),
            (text, false)
        );
    }
}

#[test]
fn each_bad_result_is_named_and_exits_3() {
    let record = |rest: &str| format!(r#"{{"benchmark": "bench", {rest}}}"#);
    let fine = record(r#""unit": "ms", "value": 100"#);
    for (text, message) in [
        (
            record(r#""unit": "ms", "value": NaN"#),
            "bench time: it reported NaN",
        ),
        (
            record(r#""unit": "ms", "value": -Infinity"#),
            "bench time: it reported -inf",
        ),
        (
            record(r#""unit": "ms", "value": -1"#),
            "bench time: it reported -1 ms",
        ),
        (
            record(r#""unit": "ms", "value": 0"#),
            "bench time: it reported zero",
        ),
        (
            record(r#""unit": "GB/s", "value": 100"#),
            "bench time: the result is in B/s, but its baseline is in ms",
        ),
        (
            record(r#""metric": "other", "unit": "ms", "value": 1"#),
            "bench time: it has a baseline, but no result",
        ),
        (fine.repeat(2), "bench time: it appears twice"),
        (format!("{fine}\n{{\"unit\""), "r.json: line 2: EOF"),
        ("[]".into(), "r.json: it holds no results"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.baseline().write("r.json", text);
        assert_eq!(
            sandbox
                .check("--results r.json")
                .exits(3)
                .says(message)
                .json()["outcome"],
            "broken"
        );
    }
}

#[test]
fn one_unreadable_file_breaks_a_check_and_stops_a_rebaseline() {
    let sandbox = Sandbox::new();
    sandbox.baseline().results("r.json", &[("bench", 100.0)]);
    sandbox
        .check("--results r.json absent.json")
        .exits(3)
        .says("absent.json");
    sandbox
        .run("rebaseline --results r.json absent.json")
        .exits(3);
    sandbox
        .run("check --results r.json absent.json --json saved.json")
        .exits(3);
    sandbox
        .check("--results saved.json")
        .exits(3)
        .says("absent.json");
    sandbox
        .run("check --results r.json --json ./r.json")
        .exits(2)
        .says("is an input");
    assert_eq!(sandbox.list("baselines"), ["any.yaml"]);
}

#[test]
fn files_saved_on_windows_read_like_any_other() {
    let sandbox = Sandbox::new();
    sandbox
        .bench("", "")
        .baseline()
        .results("r.json", &[("bench", 120.0)]);
    for file in ["perf-gate.toml", "baselines/any.yaml", "r.json"] {
        let text = format!("\u{FEFF}{}", sandbox.read(file).replace('\n', "\r\n"));
        sandbox.write(
            file,
            text.encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>(),
        );
    }
    sandbox.check("").exits(0);
    sandbox.check("--results r.json").exits(1);
}
